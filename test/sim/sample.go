package sim

import (
	"math/rand/v2"
	"reflect"
	"slices"
)

// Sample returns a schedule that test/harness/stage can play, with faults only at fixed times, and how it ends. A real
// cluster has delays of its own, so it passes over those whose end depends on a race or on a few seconds.
func (s *Simulator) Sample(seed uint64) (Schedule, End) {
	g := generator{rand.New(rand.NewPCG(seed, 1))}
	for {
		schedule := g.playable([]Workload{Members, LeaderForLife, Lease, OnePerNode}[seed%4])
		if end := s.Run(schedule).End; len(end.History) > 0 && s.alwaysEnds(g, schedule, end) {
			return schedule, end
		}
	}
}

func (g generator) playable(workload Workload) Schedule {
	setup := Setup{Workload: workload, Replicas: pick[int32](g, 1, 2), MinReady: g.oneIn(5), NoHistory: workload != Members && g.oneIn(3)}
	setup.Liveness = setup.hasLock() && g.oneIn(4)
	behaviours := []Behaviour{Works, Works, Works, BadImage, Crashes, NeverReady, CrashesSoon}
	schedule := Schedule{Setup: setup, Faults: []Fault{{Kind: Apply, Release: pick(g, behaviours...)}}}
	for range 1 + g.IntN(3) {
		fault := Fault{Kind: pick(g, Apply, Apply, Revert, Restart, Scale), AfterMillis: 1000 * (5 + g.IntN(45))}
		switch fault.Kind {
		case Apply:
			fault.Release = pick(g, behaviours...)
		case Scale:
			fault.N = 1 + g.Int32N(3)
		default:
		}
		schedule.Faults = append(schedule.Faults, fault)
	}
	return schedule
}

func (s *Simulator) alwaysEnds(g generator, schedule Schedule, end End) bool {
	const tries, slackMillis = 24, 5000
	for range tries {
		shaken := schedule
		shaken.Races, shaken.Faults = g.Uint64(), slices.Clone(schedule.Faults)
		for i := range shaken.Faults[1:] {
			shaken.Faults[i+1].AfterMillis += g.IntN(2*slackMillis) - slackMillis
		}
		if !reflect.DeepEqual(s.Run(shaken).End, end) {
			return false
		}
	}
	return true
}
