package handover

import (
	"fmt"
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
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
	released := !present && (!held || lock.Owner != h.Remedy.PodUID && !abandoned)
	switch {
	case released && h.leaseAwaitsLeader() && !h.TimedOutOrDenied():
		return h.Wait()
	case released:
		return h.conclude(v1alpha1.OutcomeSucceeded, fmt.Sprintf("Pod %s is gone and no longer holds %s.", h.Remedy.Pod, h.Remedy.Evidence.Held))
	case h.TimedOutOrDenied():
		return h.conclude(v1alpha1.OutcomeFailed, fmt.Sprintf(
			"Pod %s was deleted, but still holds %s. Check the finalizers of both.", h.Remedy.Pod, h.Remedy.Evidence.Held))
	default:
		return h.unblock(h.target())
	}
}

// leaseAwaitsLeader reports whether the lock is a Lease that no Ready pod holds yet. A waiter can take it
// just as its liveness probe kills it, and it must then be freed again.
func (h handover) leaseAwaitsLeader() bool {
	_, hasWaiter := h.FindPod(rollout.Pod.Active)
	holder, held := h.lockHolder()
	return h.state.Lock != nil && h.state.Lock.Kind == v1alpha1.LockLease && hasWaiter && (!held || !holder.Ready())
}

// removeEndedHolder deletes a pod that has ended with a leader-for-life lock in the middle of a handover,
// as in an eviction by the kubelet. Its ReplicaSet would leave it there, and no revision could lead.
func (h handover) removeEndedHolder() effects.Effect {
	lock, held := h.Lock(h.state.Lock)
	if !held || !lock.ForLife() || h.Remedy.Preparing() {
		return nil
	}
	return h.removeEndedPod(func(pod rollout.Pod) bool { return pod.UID == lock.Owner })
}

// removeEndedPod deletes a matching pod that has ended. A step goes on without that if it is denied.
func (h handover) removeEndedPod(matches func(rollout.Pod) bool) effects.Effect {
	pod, found := h.FindPod(func(pod rollout.Pod) bool {
		return matches(pod) && pod.Finished() && !pod.Terminating() && !pod.NodeUnreachable && !gate.Protected(pod)
	})
	if !found || h.TimedOutOrDenied() {
		return nil
	}
	return effects.DeletePod{Pod: effects.Pin(pod)}
}
