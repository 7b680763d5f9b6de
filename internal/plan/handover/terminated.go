package handover

import (
	"fmt"
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/plan/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/plan/step"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// removeTerminatedHolder deletes a pod that has ended and still holds a lock. The garbage collector
// then removes a leader-for-life lock, and freeLease frees a Lease.
func (h handover) removeTerminatedHolder() step.Result {
	pod, present := h.PodWithUID(h.Remedy.PodUID)
	if present && !pod.Terminating() {
		if halt := h.recheck(); halt != nil {
			return *halt
		}
		return h.Apply(effects.DeletePod{Pod: effects.Pin(pod)})
	}
	lock, held := h.Lock(h.state.Lock)
	abandoned := slices.ContainsFunc(h.abandonedLeases(), func(l rollout.Lock) bool { return l.UID == lock.UID })
	switch {
	case !present && (!held || lock.Owner != h.Remedy.PodUID && !abandoned):
		return h.conclude(v1alpha1.OutcomeSucceeded, fmt.Sprintf("Pod %s is gone and no longer holds %s.", h.Remedy.Pod, h.Remedy.Evidence.Held))
	case h.TimedOutOrDenied():
		return h.conclude(v1alpha1.OutcomeFailed, fmt.Sprintf(
			"Pod %s was deleted, but still holds %s. Check the finalizers of both.", h.Remedy.Pod, h.Remedy.Evidence.Held))
	default:
		return h.unblock(h.target())
	}
}
