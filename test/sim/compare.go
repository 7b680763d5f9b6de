package sim

import (
	"time"
)

// otherRaces is how many times a run without the guardian is repeated with other delays.
const otherRaces = 15

// service is how many of the pods that the spec asks for work at the end.
func (w *world) service() int { return min(len(w.judge.outcome.Serving), int(w.owner.replicas)) }

// compare checks that a run ended no worse than the same faults, at the same times, do without a guard.
//
// An exception does not excuse a whole run. It only moves the start of the comparison: the guardian is then
// taken away just after it took that risk, so it still answers for all that it did later.
func (s *Simulator) compare(schedule Schedule, guarded *world) {
	if guarded.judge.outcome.Writes == 0 {
		return // Any difference is luck.
	}
	if got := guarded.service(); got == int(guarded.owner.replicas) || guarded.hasLock() && got == 1 {
		return
	}
	better := s.betterWithoutGuardian(schedule, guarded, 0)
	if better == nil {
		return
	}
	for _, risk := range guarded.cameTrue() {
		if s.betterWithoutGuardian(schedule, guarded, risk.at) == nil {
			guarded.judge.outcome.Exception = risk.exception
			return
		}
	}
	guarded.violate(NoWorse, "the pods that serve at the end are %v, and without a guard %v", guarded.judge.outcome.Serving, better.Serving)
}

// betterWithoutGuardian returns how a run ends whose guardian stops at a time, or for 0 never starts. Who gets a
// free lock or node is a matter of luck, so it returns nil unless that run does better however its races go.
func (s *Simulator) betterWithoutGuardian(schedule Schedule, guarded *world, from time.Duration) (better *Outcome) {
	for i := range uint64(1 + otherRaces) {
		w := s.warmWorld(schedule, from > 0, nil)
		if w.beginInterference(schedule.Faults); from > 0 {
			w.runUntil(from)
			w.guardian.stop()
		}
		w.races, w.guardian, w.judge.off = w.races+i<<32, nil, true
		w.interference.queue, w.interference.timer.due = nil, never
		for _, fault := range guarded.interference.played[len(w.interference.played):] {
			w.runUntil(fault.at)
			w.play(fault.Fault)
		}
		if w.settle(); w.service() <= guarded.service() {
			return nil
		}
		better = &w.judge.outcome
	}
	return better
}
