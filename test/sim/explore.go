package sim

import "slices"

// Handovers are the schedules that Explore starts from: for each thing that can be handed over, a Recreate that
// succeeds and one that is undone.
func Handovers() (schedules []Schedule) {
	for _, setup := range []Setup{
		{Workload: LeaderForLife, Replicas: 1}, {Workload: Lease, Replicas: 1, NoHistory: true, NarrowRole: true}, {Workload: OnePerNode, Replicas: 1},
	} {
		for _, behaviour := range []Behaviour{Works, NeverReady} {
			schedules = append(schedules, Schedule{Setup: setup, Faults: []Fault{{Kind: Apply, Release: behaviour}}})
		}
	}
	return schedules
}

// interferences are the faults that Explore tries at each point.
func interferences() []Fault {
	const seconds = 10
	return []Fault{
		{Kind: Apply, Release: Works},
		{Kind: Revert},
		{Kind: Restart},
		{Kind: Scale, N: 2},
		{Kind: Drain, Seconds: seconds},
		{Kind: RefusePods, Seconds: seconds},
		{Kind: RefuseWrites, Seconds: seconds},
		{Kind: StaleCache, Seconds: seconds},
		{Kind: LoseReply},
		{Kind: KillGuardian, Seconds: seconds},
	}
}

// Extensions returns a schedule with each interference added at each point that its run has after its last fault.
// Applied depth times over, it gives every sequence of that many.
func Extensions(schedule Schedule, outcome Outcome) (longer []Schedule) {
	const beyondEveryPoint = 3_600_000
	for point := range outcome.PointsAfterLastFault {
		for _, fault := range interferences() {
			next := schedule
			fault.AtPoint, fault.AfterMillis = point+1, beyondEveryPoint
			next.Faults = append(slices.Clip(schedule.Faults), fault)
			longer = append(longer, next)
		}
	}
	return longer
}
