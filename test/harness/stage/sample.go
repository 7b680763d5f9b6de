package stage

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

// Sample returns a long table whole, or with -short the same n of its cases each time.
func Sample[Case any](n int, cases map[string]Case) map[string]Case {
	if !testing.Short() {
		return cases
	}
	names, sample := slices.Sorted(maps.Keys(cases)), map[string]Case{}
	for _, i := range rand.New(rand.NewPCG(1, 0)).Perm(len(names))[:n] {
		sample[names[i]] = cases[names[i]]
	}
	return sample
}
