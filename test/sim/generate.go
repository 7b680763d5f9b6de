package sim

import (
	"math/rand/v2"
	"slices"
)

type generator struct{ *rand.Rand }

func pick[T any](g generator, values ...T) T { return values[g.IntN(len(values))] }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// Generate returns the schedule of a seed. It begins with an incident, and aims half of the faults after
// that at the points of a remedy, since faults at random times mostly miss one.
func Generate(seed uint64) Schedule {
	g := generator{rand.New(rand.NewPCG(seed, 0))}
	schedule := Schedule{Setup: g.setup(), Races: seed}
	schedule.Faults = g.incident(schedule.Setup)
	for range 1 + g.IntN(pick(g, 6, 24, 60)) {
		schedule.Faults = append(schedule.Faults, g.timed(g.fault(schedule.Setup)))
	}
	return schedule
}

func (g generator) setup() Setup {
	s := Setup{
		Workload: pick(g, Members, Members, LeaderForLife, LeaderForLife, Lease, Lease, OnePerNode, FullQuota), Replicas: pick[int32](g, 1, 1, 2, 3),
		MinReady: g.oneIn(5), Budget: g.oneIn(6), SlowStart: g.oneIn(4), SlowStop: g.oneIn(3), Patient: g.oneIn(4),
		Exporter: g.oneIn(4), Scratch: g.oneIn(4), Data: g.oneIn(12), Secret: g.oneIn(16),
	}
	if s.Workload == Members {
		s.Replicas, s.Parallel, s.ClaimsGoWhenScaled = pick[int32](g, 1, 2, 3, 3), g.oneIn(4), g.oneIn(2)
		return s
	}
	s.NoHistory, s.OneUnavailable = g.oneIn(3), s.Replicas > 1 && g.oneIn(3)
	s.Liveness, s.NarrowRole = s.hasLock() && g.oneIn(4), s.Workload == Lease && g.oneIn(3)
	s.Quota = s.hasLock() && g.oneIn(6)
	return s
}

func (g generator) behaviour(s Setup) Behaviour {
	behaviour := pick(g, Works, Works, Works, Works, BadImage, Crashes, NeverReady, NeverReady, CrashesSoon, CrashesLater, HangsLater)
	if behaviour != Works || !g.oneIn(3) {
		return behaviour
	}
	if s.hasLock() { // Elsewhere two releases run side by side, so one that migrates would break its own rollout.
		return pick(g, Migrates, Migrates, LongInit, LongStart)
	}
	return pick(g, LongInit, LongStart)
}

func (g generator) incident(s Setup) []Fault {
	if s.Workload != Members {
		return []Fault{{Kind: Apply, Release: g.behaviour(s)}}
	}
	sick := func() Fault { return Fault{Kind: Sicken, N: g.Int32N(s.Replicas), Seconds: pick(g, 60, 300)} }
	faults := []Fault{{Kind: Apply, Release: pick(g, BadImage, Crashes, NeverReady, BadImage, Crashes, NeverReady, LongInit, LongStart)}}
	switch g.IntN(3) {
	case 0:
		faults = append(faults, g.timed(sick()))
	case 1: // A scale-down that is called off.
		faults = []Fault{sick(), sick(), g.timed(Fault{Kind: Scale, N: 1}), g.timed(Fault{Kind: Scale, N: s.Replicas})}
	}
	return append(faults, g.timed(pick(g, Fault{Kind: Revert}, Fault{Kind: Apply, Release: g.behaviour(s)})))
}

func (g generator) fault(s Setup) Fault {
	kinds := []Kind{
		Apply, Apply, Apply, Apply, Revert, Revert, Restart, Scale, Scale, Prune, Cordon, Drain, Evict, Sicken, EndPod, RefusePods, Restrict,
		StallControllers, RefuseWrites, StaleCache, StaleCache, LoseRequest, LoseReply, LoseReply, KillGuardian, KillGuardian, Suspend,
		DependencyAway, pick(g, BreakConfig, EditConfig, RelabelConfig, RelabelConfig),
	}
	for _, option := range []struct {
		applies bool
		kinds   []Kind
	}{
		{s.Workload != Members, []Kind{Pause, Reapply}},
		{s.Exporter, []Kind{SickenExporter, SickenExporter}},
		{s.Secret, []Kind{DeleteSecret, DeleteSecret}},
		{s.hasQuota(), []Kind{Rival, Rival}},
	} {
		if option.applies {
			kinds = append(kinds, option.kinds...)
		}
	}
	f := Fault{Kind: pick(g, kinds...)}
	if g.oneIn(60) { // Nothing much happens after it.
		f.Kind = pick(g, DeleteGuard, ForceDeleteGuard)
	}
	switch f.Kind {
	case Apply:
		f.Release = g.behaviour(s)
	case Scale:
		f.N = pick[int32](g, 0, 1, 1, 2, 2, 3, 3, 4)
	case StaleCache:
		f.N = g.Int32N(int32(len(watchedKinds())) + 1)
	case Cordon, Drain, Evict, Sicken, SickenExporter, EndPod:
		if f.N = g.Int32N(2); s.Workload == Members {
			f.N = g.Int32N(s.Replicas)
		}
	default:
	}
	if !slices.Contains([]Kind{
		Apply, Revert, Restart, Scale, Prune, Evict, EndPod, LoseRequest, LoseReply, DeleteGuard, ForceDeleteGuard,
		BreakConfig, EditConfig, RelabelConfig, DeleteSecret, Reapply, Rival,
	}, f.Kind) {
		f.Seconds = pick(g, 2, 10, 10, 40, 40, 200)
	}
	return f
}

func (g generator) timed(f Fault) Fault {
	if f.AfterMillis = g.IntN(pick(g, 200, 200, 3_000, 3_000, 15_000, 60_000)); g.oneIn(2) {
		f.AfterMillis, f.AtPoint = pick(g, 15_000, 15_000, 70_000), 1+g.IntN(pick(g, 1, 2, 4, 12))
	}
	return f
}
