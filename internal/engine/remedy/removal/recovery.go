package removal

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// awaitRecovery ends the removal of an outdated pod once its replacement works or fails. No other pod goes until then.
func (r removal) awaitRecovery() step.Result {
	const failingLimit = 30 * time.Second
	remedy := r.Remedy
	pod, replaced := r.replacement()
	switch {
	case r.Workload.TargetRevision() != remedy.Evidence.TargetRevision:
		return r.End(v1alpha1.OutcomeCancelled, fmt.Sprintf("Pod %s was removed, and the template has since changed.", remedy.Pod))
	case !replaced && r.TimedOut() && r.Workload.Gap(r.Pods).Missing == 0:
		return r.End(v1alpha1.OutcomeCancelled, fmt.Sprintf("Pod %s was removed, and the workload no longer wants a replacement.", remedy.Pod))
	case !replaced && r.TimedOut():
		return r.End(v1alpha1.OutcomeFailed, fmt.Sprintf("Pod %s was removed, but no replacement appeared. Read the workload's Events.", remedy.Pod))
	case !replaced:
		return r.Wait()
	case r.Proven(pod, time.Time{}, r.Clock) && r.changeHasLasted():
		return r.End(v1alpha1.OutcomeSucceeded, fmt.Sprintf("Pod %s was replaced, and the new pod %s is Ready.", remedy.Pod, pod.Name))
	}
	health := r.Clock.Health(pod)
	allowed := max(r.Policy.VerifyTimeout, rollout.StartAllowance(&pod.Spec)) + pod.InitTime()
	if health.Broken() && r.Clock.Reached(health.Since.Add(min(failingLimit, allowed))) ||
		health.State != rollout.Working && r.Clock.Reached(pod.CreationTimestamp.Add(allowed)) {
		return r.End(v1alpha1.OutcomeFailed, fmt.Sprintf(
			"Pod %s was replaced, and the new pod %s %s, so the change has not helped. Read the finding's cause.", remedy.Pod, pod.Name, health.Describe()))
	}
	return r.Wait()
}

// changeHasLasted reports whether a pod that was made after the change has stayed Ready for verifyTimeout. A few
// seconds of readiness prove little, because a pod often fails only once it gets work.
func (r removal) changeHasLasted() bool {
	changedAt := ptr.Deref(r.Remedy.Evidence.ChangedAt, r.Remedy.StartedAt)
	return slices.ContainsFunc(r.TargetPods(), func(pod rollout.Pod) bool {
		return !pod.CreationTimestamp.Before(&changedAt) && pod.SteadyFor(r.Policy.VerifyTimeout, time.Time{}, r.Clock)
	})
}

// replacement returns the pod that has taken the removed pod's place.
func (r removal) replacement() (rollout.Pod, bool) {
	const rounding = 2 * time.Second
	newer := slices.DeleteFunc(r.TargetPods(), func(pod rollout.Pod) bool {
		if r.StatefulSet() != nil {
			return pod.Name != r.Remedy.Pod || pod.UID == r.Remedy.PodUID
		}
		return pod.UID == r.Remedy.PodUID || pod.CreationTimestamp.Add(rounding).Before(r.Remedy.StartedAt.Time)
	})
	if len(newer) == 0 {
		return rollout.Pod{}, false
	}
	return slices.MaxFunc(newer, func(a, b rollout.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }), true
}
