package sim_test

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/test/sim"
)

// worseFile caps the schedules that end worse than with no guard, in the full run and in each slice of it. Update it when
// the guardian gets better. Before you let a count rise, read the new schedules and show that the guardian could not have known.
const worseFile = "testdata/worse.json"

// worse has the exceptions of a run, by the seed of their schedule.
type worse struct {
	Schedules int
	Ends      map[uint64]sim.Exception
}

func readWorse(t *testing.T) (known worse) {
	t.Helper()
	text, err := os.ReadFile(worseFile)
	NewWithT(t).Expect(errors.Join(err, json.Unmarshal(text, &known))).To(Succeed())
	return known
}

func (w worse) write(t *testing.T) {
	t.Helper()
	text, err := json.MarshalIndent(w, "", "  ")
	NewWithT(t).Expect(errors.Join(err, os.WriteFile(worseFile, append(text, '\n'), 0o600))).To(Succeed())
}

// count counts each exception among the seeds from one up to, but without, another.
func (w worse) count(from, to uint64) map[sim.Exception]int {
	counts := map[sim.Exception]int{}
	for seed, exception := range w.Ends {
		if from <= seed && seed < to {
			counts[exception]++
		}
	}
	return counts
}
