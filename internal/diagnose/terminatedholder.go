package diagnose

import (
	"fmt"
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// terminatedLockHolder finds a lock that still belongs to a pod which has ended. Its replacement
// may well be Ready and doing nothing, so no rollout need be in progress.
func (e examination) terminatedLockHolder() []Finding {
	if !slices.ContainsFunc(e.Pods, rollout.Pod.Active) {
		return nil // Nobody is waiting.
	}
	for _, lock := range e.consideredLocks() {
		holder, found := e.Holder(lock)
		if !found || !holder.Finished() || holder.Terminating() || lock.Namespace != holder.Namespace {
			continue
		}
		since := holder.SteadySince()
		if !lock.ForLife() && !e.starvedOf(lock) || !e.clock.Reached(since.Add(e.policy.StuckAfter)) {
			continue
		}
		return []Finding{{
			Type:    v1alpha1.FindingTerminatedLockHolder,
			Pod:     holder,
			Health:  rollout.Health{Reason: fmt.Sprintf("%.64s", holder.EndReason())},
			Since:   since,
			Held:    lock.String(),
			Lock:    &lock,
			Summary: fmt.Sprintf("Pod %s has ended (%.64s) but still holds %s, so no other pod can lead.", holder.Name, holder.EndReason(), lock),
		}}
	}
	return nil
}

// starvedOf reports whether a Lease will not pass on by itself. It does once a waiter has watched
// it for its whole duration, which one that is killed sooner never does.
func (e examination) starvedOf(lock rollout.Lock) bool {
	return lock.Kind == v1alpha1.LockLease && !slices.ContainsFunc(e.Pods, func(pod rollout.Pod) bool {
		return pod.Active() && (pod.Ready() || pod.CanWait(lock.Duration))
	})
}
