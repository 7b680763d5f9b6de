package sim_test

import (
	"cmp"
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

	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/sim"
)

//nolint:gochecknoglobals // Flags of a test have no other place.
var (
	faults   = flag.Int("faults", 4_000, "how many faults TestRandomSchedules plays")
	first    = flag.Uint64("first", 0, "the seed of its first schedule; by default, SEED picks one of those in "+worseFile)
	update   = flag.Bool("update", false, "rewrite "+worseFile+" from this run, which must begin at 1")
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
	const batchSize, fewestFaultsInASchedule = 32, 10
	g, total, known := NewWithT(t), newTally(), readWorse(t)
	from := cmp.Or(*first, 1+slice.Seed()%uint64(max(1, known.Schedules-*faults/fewestFaultsInASchedule)))
	played := worse{Ends: map[uint64]sim.Exception{}}
	for next := from; total.faults < *faults && total.violation == nil; next += batchSize {
		batch := make([]sim.Schedule, batchSize)
		for i := range batch {
			batch[i] = sim.Generate(next + uint64(i))
		}
		for i, outcome := range total.run(batch) {
			if outcome.Exception != "" {
				played.Ends[next+uint64(i)] = outcome.Exception
			}
		}
	}
	played.Schedules = total.schedules
	if t.Logf("The first schedule has the seed %d.", from); total.violation != nil {
		t.Logf("The schedule of seed %d failed.", total.failed.Races)
	}
	total.report(t)
	g.Expect(total.remedies).To(BeNumerically(">", total.schedules/2), "a run in which the guardian does nothing proves little")

	if *update && from == 1 {
		played.write(t)
		return
	}
	to := min(from+uint64(played.Schedules), uint64(known.Schedules)+1)
	for exception, count := range played.count(from, to) {
		g.Expect(count).To(BeNumerically("<=", known.count(from, to)[exception]), "more schedules than before end worse under %s: %v", exception, played.Ends)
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
