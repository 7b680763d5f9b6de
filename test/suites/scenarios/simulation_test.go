package scenarios

import (
	"flag"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
	"github.com/rollout-guardian/rollout-guardian/test/sim"
)

var replays = flag.Int("replays", 0, "how many sampled schedules of the simulation to play") //nolint:gochecknoglobals // It is a flag.

// TestSimulationAgreesWithTheCluster keeps the model of test/sim honest.
func TestSimulationAgreesWithTheCluster(t *testing.T) {
	t.Parallel()
	simulator := sim.New()
	compare := func(t *testing.T, s *stage.Stage, schedule sim.Schedule, simulated sim.End) {
		t.Helper()
		t.Logf("%s\nends in the simulation with %+v", schedule, simulated)
		state := s.Play(schedule)
		s.Eventually(state).Should(Equal(simulated))
		if *replays > 0 { // A remedy that the simulation does not have would start within this time.
			s.Consistently(state).WithTimeout(20 * time.Second).Should(Equal(simulated))
		}
	}
	t.Run("a handover", func(t *testing.T) { // No delay changes how this one ends, so it suits a busy machine.
		schedule := sim.Schedule{Setup: sim.Setup{Workload: sim.Lease, Replicas: 2, NoHistory: true}, Faults: []sim.Fault{{Kind: sim.Apply, Release: sim.Works}}}
		compare(t, newStage(t), schedule, simulator.Run(schedule).End)
	})
	for seed := range *replays {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := newStage(t)
			schedule, simulated := simulator.Sample(uint64(seed))
			compare(t, s, schedule, simulated)
		})
	}
}
