// Package slice picks the part of a long table that the quick targets play.
package slice

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
)

// Seed returns the variable SEED, which make takes from the commit's hash, or else 1.
func Seed() uint64 {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("SEED"), "1"), 10, 64)
	if err != nil {
		panic(fmt.Sprintf("SEED must be a whole number of 0 or more: %v", err))
	}
	return seed
}

// Random returns the random numbers of the seed.
func Random() *rand.Rand { return rand.New(rand.NewPCG(Seed(), 0)) }

// Third returns a table whole, or with -short a third of its cases, and at least one.
func Third[Name cmp.Ordered, Case any](cases map[Name]Case) map[Name]Case {
	if !testing.Short() {
		return cases
	}
	names, some := slices.Sorted(maps.Keys(cases)), map[Name]Case{}
	for _, i := range Random().Perm(len(names))[:(len(names)+2)/3] {
		some[names[i]] = cases[names[i]]
	}
	return some
}
