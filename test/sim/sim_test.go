package sim_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/test/sim"
)

//nolint:gochecknoglobals // Flags of a test have no other place.
var (
	faults   = flag.Int("faults", 10_000, "how many faults TestRandomSchedules plays")
	seed     = flag.Uint64("seed", 1, "the seed of its first schedule")
	depth    = flag.Int("depth", 0, "how many faults TestEveryInterleaving puts into one handover")
	shrink   = flag.Bool("shrink", true, "look for the shortest form of a schedule that fails")
	schedule = flag.String("schedule", "", "a schedule that a failure printed, for TestSchedule to play and trace")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // Almost nothing outlives a run.
	os.Exit(m.Run())
}

// tally adds up runs, and keeps the first that failed.
type tally struct {
	simulator *sim.Simulator

	schedules, faults, remedies, writes, rounds int
	exceptions                                  map[sim.Exception]int

	failed    sim.Schedule
	violation *sim.Violation
}

func newTally() *tally { return &tally{simulator: sim.New(), exceptions: map[sim.Exception]int{}} }

// run plays schedules on every core. What it counts does not depend on how many there are.
func (t *tally) run(schedules []sim.Schedule) []sim.Outcome {
	outcomes, next := make([]sim.Outcome, len(schedules)), make(chan int)
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := range next {
				outcomes[i] = t.simulator.Run(schedules[i])
			}
		})
	}
	for i := range schedules {
		next <- i
	}
	close(next)
	workers.Wait()
	for i, o := range outcomes {
		t.schedules, t.faults, t.remedies, t.writes, t.rounds = t.schedules+1, t.faults+o.Faults, t.remedies+o.Remedies, t.writes+o.Writes, t.rounds+o.Rounds
		if o.Exception != "" {
			t.exceptions[o.Exception]++
		}
		if o.Violation != nil && t.violation == nil {
			t.failed, t.violation = schedules[i], o.Violation
		}
	}
	return outcomes
}

// report fails the test with the shortest form of the schedule that failed, if one did.
func (t *tally) report(tb testing.TB) {
	tb.Helper()
	tb.Logf("%d schedules, %d faults, %d remedies, %d writes, %d rounds; worse off under an exception: %v",
		t.schedules, t.faults, t.remedies, t.writes, t.rounds, t.exceptions)
	if t.violation == nil {
		return
	}
	short := t.failed
	if *shrink {
		short = t.simulator.Shrink(t.failed, t.violation.Invariant)
	}
	outcome, trace := t.simulator.Trace(short)
	tb.Fatalf("%s\n\nViolated %v\nIt shrinks from %d faults to %d. To play that again, run\n  go test ./test/sim -v -run TestSchedule -schedule '%s'",
		strings.Join(trace, "\n"), outcome.Violation, len(t.failed.Faults), len(short.Faults), short)
}

func TestRandomSchedules(t *testing.T) {
	t.Parallel()
	total := newTally()
	for next := *seed; total.faults < *faults && total.violation == nil; {
		batch := make([]sim.Schedule, 32)
		for i := range batch {
			batch[i], next = sim.Generate(next), next+1
		}
		total.run(batch)
	}
	if total.violation != nil {
		t.Logf("The schedule of seed %d failed.", total.failed.Races)
	}
	total.report(t)
	NewWithT(t).Expect(total.remedies).To(BeNumerically(">", total.schedules/2), "a run in which the guardian does nothing proves little")
	if limits, capped := exceptionLimits()[[2]int{int(*seed), *faults}]; capped {
		for exception, count := range total.exceptions {
			NewWithT(t).Expect(count).To(BeNumerically("<=", limits[exception]), "more schedules than before end worse under %s", exception)
		}
	}
}

// exceptionLimits caps the schedules that end worse than with no guard, by the first seed and the number of faults. Lower a
// limit when the guardian gets better. Before you raise one, read the new schedules and show that it could not have known.
func exceptionLimits() map[[2]int]map[sim.Exception]int {
	return map[[2]int]map[sim.Exception]int{
		{1, 10_000}:  {sim.RolloutResumed: 4, sim.UntriedFix: 2, sim.WayBackLost: 7},
		{1, 100_000}: {sim.RolloutResumed: 36, sim.UntriedFix: 17, sim.WayBackLost: 79},
	}
}

func TestEveryInterleaving(t *testing.T) {
	t.Parallel()
	total, schedules := newTally(), sim.Handovers()
	outcomes := total.run(schedules)
	for i, outcome := range outcomes {
		NewWithT(t).Expect(outcome).To(And(HaveField("Remedies", 1), HaveField("Serving", HaveLen(1))), "%s", schedules[i])
	}
	for level := 1; level <= *depth && total.violation == nil; level++ {
		var longer []sim.Schedule
		for i := range schedules {
			longer = append(longer, sim.Extensions(schedules[i], outcomes[i])...)
		}
		schedules, outcomes = longer, total.run(longer)
		t.Logf("Depth %d has %d schedules.", level, len(schedules))
	}
	total.report(t)
}

// TestSchedule plays the schedules that once violated an invariant, or else the one of the flag.
func TestSchedule(t *testing.T) {
	t.Parallel()
	g, lines := NewWithT(t), *schedule
	if lines == "" {
		found, err := os.ReadFile("testdata/found.jsonl")
		g.Expect(err).NotTo(HaveOccurred())
		lines = string(found)
	}
	for line := range strings.Lines(lines) {
		var one sim.Schedule
		decoder := json.NewDecoder(strings.NewReader(line))
		decoder.DisallowUnknownFields()
		g.Expect(decoder.Decode(&one)).To(Succeed(), "this is not a schedule: %s", line)
		outcome, trace := sim.New().Trace(one)
		if *schedule != "" {
			fmt.Println(strings.Join(trace, "\n"))
		}
		g.Expect(outcome.Violation).To(Succeed(), line)
	}
}

func TestRunDependsOnlyOnItsSchedule(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		_, first := sim.New().Trace(sim.Generate(seed))
		_, second := sim.New().Trace(sim.Generate(seed))
		NewWithT(t).Expect(second).To(And(Not(BeEmpty()), Equal(first)))
	}
}
