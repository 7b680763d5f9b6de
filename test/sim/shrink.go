package sim

import "slices"

// Shrink returns a schedule that violates the same invariant, and from which nothing more can be taken.
func (s *Simulator) Shrink(schedule Schedule, invariant Invariant) Schedule {
	return s.shrink(schedule, func(outcome Outcome) bool {
		return outcome.Violation != nil && outcome.Violation.Invariant == invariant
	})
}

// ShrinkException is Shrink for a schedule that ends worse under an exception.
func (s *Simulator) ShrinkException(schedule Schedule, exception Exception) Schedule {
	return s.shrink(schedule, func(outcome Outcome) bool { return outcome.Exception == exception })
}

func (s *Simulator) shrink(schedule Schedule, stillShows func(Outcome) bool) Schedule {
	for from := 0; ; {
		candidates := simpler(schedule)
		from = min(from, len(candidates))
		i := slices.IndexFunc(candidates[from:], func(candidate Schedule) bool { return stillShows(s.Run(candidate)) })
		switch {
		case i >= 0: // Those before it would most likely fail again, so they come last.
			schedule, from = candidates[from+i], from+i
		case from > 0:
			from = 0
		default:
			return schedule
		}
	}
}

// simpler returns the schedules that have fewer faults, a plainer set-up or a plainer fault, in that order.
func simpler(schedule Schedule) (candidates []Schedule) {
	add := func(change func(*Schedule)) {
		candidate := schedule
		candidate.Faults = slices.Clone(schedule.Faults)
		if change(&candidate); candidate.Setup != schedule.Setup || !slices.Equal(candidate.Faults, schedule.Faults) {
			candidates = append(candidates, candidate)
		}
	}
	for count := len(schedule.Faults); count > 0; count /= 2 {
		add(func(c *Schedule) { c.Faults = c.Faults[count:] })
		add(func(c *Schedule) { c.Faults = c.Faults[:len(c.Faults)-count] })
	}
	for i, fault := range schedule.Faults[:max(0, len(schedule.Faults)-1)] {
		add(func(c *Schedule) { c.Faults = slices.Delete(c.Faults, i, i+1) })
		add(func(c *Schedule) { // The next fault keeps its place.
			c.Faults = slices.Delete(c.Faults, i, i+1)
			c.Faults[i].AfterMillis += fault.AfterMillis
			c.Faults[i].AtPoint += fault.AtPoint
		})
	}
	for i := range schedule.options() {
		add(func(c *Schedule) { *c.options()[i] = false })
	}
	add(func(c *Schedule) { c.Replicas = max(1, c.Replicas-1) })
	for i, fault := range schedule.Faults {
		add(func(c *Schedule) { c.Faults[i].Seconds /= 4 })
		if fault.AtPoint == 0 {
			add(func(c *Schedule) { c.Faults[i].AfterMillis -= fault.AfterMillis % 1000 })
		}
	}
	return candidates
}

func (s *Setup) options() []*bool {
	return []*bool{
		&s.Parallel, &s.ClaimsGoWhenScaled, &s.NoHistory, &s.OneUnavailable, &s.MinReady, &s.Budget, &s.Liveness, &s.NarrowRole,
		&s.SlowStart, &s.SlowStop, &s.Patient, &s.Exporter, &s.Scratch, &s.Data, &s.Secret, &s.Quota,
	}
}
