package sim

// Exception is a way of ending worse off that docs/safety.md names.
type Exception string

// otherRaces is how many times the run without a guard is repeated with other delays.
const otherRaces = 24

// service is how many of the pods that the spec asks for work at the end.
func (w *world) service() int { return min(len(w.judge.outcome.Serving), int(w.owner.replicas)) }

// compare plays the same faults at the same times without a guard. Who gets a free lock or node is a matter of
// luck, so the guarded workload is worse off only if the other does better however its races go.
func (s *Simulator) compare(schedule Schedule, guarded *world) {
	if got := guarded.service(); got == int(guarded.owner.replicas) || guarded.hasLock() && got == 1 {
		return
	}
	var unguarded *world
	for i := range uint64(1 + otherRaces) {
		other := schedule
		other.Races += i << 32
		if unguarded = s.unguarded(other, guarded.interference.played); unguarded.service() <= guarded.service() {
			return
		}
	}
	guarded.violate(NoWorse, "the pods that serve at the end are %v, and without a guard %v", guarded.judge.outcome.Serving, unguarded.judge.outcome.Serving)
}

func (s *Simulator) unguarded(schedule Schedule, faults []playedFault) *world {
	w := s.warmWorld(schedule, false, nil)
	w.beginInterference(nil)
	for _, fault := range faults {
		w.runUntil(fault.at)
		w.play(fault.Fault)
	}
	w.settle()
	return w
}
