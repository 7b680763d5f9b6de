package handover

import (
	"github.com/rollout-guardian/rollout-guardian/internal/plan/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/plan/gate"
)

// DryRuns returns the writes of a verdict's Recreate and its undo. The controller sends each as a dry
// run before the remedy starts, because a refusal halfway would mean an outage.
func DryRuns(g gate.Gate, v gate.Verdict) []effects.Effect {
	h, deployment := handover{Gate: g}, g.Deployment()
	holder, fallback := deployment.Set(v.Pod.Revision), deployment.Set(g.Fallback(v.Pod.Revision))
	writes := []effects.Effect{
		effects.ScaleDown{ReplicaSet: effects.Pin(holder)},
		effects.Rescale{ReplicaSet: effects.Pin(fallback), Replicas: toInt32(deployment.MinAvailable()), Desired: toInt32(deployment.Replicas())},
		effects.LabelFallback{ReplicaSet: effects.Pin(fallback), Value: labelForResource},
		addUndoFinalizer(deployment.New),
		effects.DeleteReplicaSet{ReplicaSet: effects.Pin(deployment.New)},
	}
	if detach := h.detach(fallback.Name); detach != nil {
		writes = append(writes, detach)
	}
	if waiter, found := h.waiter(v); found {
		writes = append(writes, effects.DeletePod{Pod: effects.Pin(waiter)})
	}
	if v.Lock != nil && v.Lock.CanBeFreedAfter(v.Pod) {
		writes = append(writes, effects.FreeLease{Lease: effects.PinLock(*v.Lock)})
	}
	return writes
}
