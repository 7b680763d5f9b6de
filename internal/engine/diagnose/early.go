package diagnose

import (
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/cause"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/change"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file decides how long to wait before a failing release is reported: seconds for an error that the release's change
// explains, stuckAfter for any other error, and unreadyAfter for a pod that may only be slow.

// Suspicion asks for the evidence about a rollout that has no finding yet. The zero value asks for none.
type Suspicion struct {
	// Since is when the trouble began.
	Since time.Time
	// Pod is the pod to look at. It is empty if a pod is missing.
	Pod rollout.Pod
}

// Interval returns how often to read the evidence. It is shortest in the first half minute, when an early verdict is possible.
func (s Suspicion) Interval(now time.Time) time.Duration {
	const soonest, early, partOfAge = 2 * time.Second, 30 * time.Second, 2
	return max(soonest, (now.Sub(s.Since)-early)/partOfAge)
}

// suspicion picks a single pod to examine, because the pods of a revision fail for the same reason.
func (in Input) suspicion() Suspicion {
	if in.Guard.Status.Remedy != nil || in.Workload.GetDeletionTimestamp() != nil || !in.hasAnEarlierTemplate() ||
		slices.ContainsFunc(in.Findings, func(f Finding) bool { return f.AboutRollout }) {
		return Suspicion{}
	}
	awaited := slices.DeleteFunc(in.Workload.AwaitedPods(in.Pods, in.Clock), func(pod rollout.Pod) bool { return !in.isSuspect(pod) })
	if len(awaited) > 0 {
		pod := awaited[max(0, slices.IndexFunc(awaited, func(pod rollout.Pod) bool { return in.Clock.Health(pod).Broken() }))]
		return Suspicion{Since: pod.CreationTimestamp.Time, Pod: pod}
	}
	if hasty, allowed := in.inAHurry(); allowed && in.Workload.Gap(in.Pods).Missing > 0 && hasty.isStalled() {
		return Suspicion{Since: in.short.Since.Time}
	}
	return Suspicion{}
}

// hasAnEarlierTemplate is false for a first install. No change explains an install's failures, and its dependencies are often still starting.
func (in Input) hasAnEarlierTemplate() bool {
	switch {
	case in.Deployment() != nil:
		return len(in.Deployment().Old) > 0
	case in.StatefulSet() != nil:
		return in.Workload.CurrentRevision() != in.Workload.TargetRevision()
	default:
		return in.Workload.GetGeneration() > 1
	}
}

// isSuspect reports whether a new pod has failed for long enough that the evidence could show it to be hopeless.
func (in Input) isSuspect(pod rollout.Pod) bool {
	health := in.Clock.Health(pod)
	switch {
	case pod.Revision != in.Workload.TargetRevision() || !pod.Active() || pod.Spec.NodeName == "" || health.State == rollout.Working:
		return false
	case pod.WasEverReady() && pod.HasWorked(in.Clock.Now()):
		return false
	case !in.Policy.EarlyVerdicts && !in.stuckFor(pod):
		return false
	default:
		return health.Broken() || in.Clock.Reached(pod.CreationTimestamp.Add(cause.Grace))
	}
}

// failsEarly reports whether a pod can be declared failed without more waiting. A stored verdict holds between crashes, and when the evidence was not read.
func (in Input) failsEarly(pod rollout.Pod) bool {
	if !in.hasAnEarlierTemplate() || !in.isSuspect(pod) {
		return false
	}
	stored := slices.ContainsFunc(in.Guard.Status.Findings, func(f v1alpha1.Finding) bool {
		return f.Type == v1alpha1.FindingFailingRevision && f.Pod == pod.Name && f.MayBeSlowUntil == nil && !f.Since.Before(&pod.CreationTimestamp)
	})
	if !in.Read.Has(rollout.InputEvidence | rollout.InputWholeObjects) {
		return stored
	}
	if stored && in.Clock.Health(pod).BetweenCrashes {
		return true
	}
	working, known := change.LastWorking(in.Snapshot, in.Clock.Now())
	return known && in.hopeless(pod, cause.OfPod(in.Snapshot, pod, in.Clock.Now()), working)
}

func (in Input) hopeless(pod rollout.Pod, why *v1alpha1.Cause, working rollout.Revision) bool {
	return in.isSuspect(pod) && cause.Hopeless(cause.NewCase(in.Snapshot, pod, in.Clock.Now()), why, working, in.usualStart(), in.Clock)
}

// inAHurry returns the input with the shortest stuckAfter, and whether the policy allows that.
func (in Input) inAHurry() (hasty Input, allowed bool) {
	allowed = in.Policy.EarlyVerdicts && in.Policy.StuckAfter > cause.Grace
	in.Policy = in.Policy.WithStuckAfter(cause.Grace)
	return in, allowed
}

// refusedEarly finds a pod that admission refuses because of the latest change.
func (in Input) refusedEarly() []Finding {
	hasty, allowed := in.inAHurry()
	if !allowed || !in.Read.Has(rollout.InputEvidence|rollout.InputWholeObjects) {
		return nil
	}
	working, known := change.LastWorking(in.Snapshot, in.Clock.Now())
	found := slices.DeleteFunc(hasty.podRefused(), func(f Finding) bool {
		return !known || f.Cause == nil || !cause.RefusedForGood(f.Cause, working, in.Workload)
	})
	for i := range found {
		found[i].Early = true
	}
	return found
}

// timed sets MayBeSlowUntil on a finding that may only be a slow start. Such a finding is reported at once, but does not fail a pipeline yet.
func (in Input) timed(finding Finding) Finding {
	if remedy := in.Guard.Status.Remedy; remedy.IsRecreate() && (remedy.Handover.UndoReason != "" || remedy.Handover.Returns > 0) {
		return finding // The revision has already had its time to start.
	}
	slow := (finding.BlamesTarget || finding.LastResort) && !finding.Health.Broken() && (finding.Cause == nil || finding.Cause.MayBeSlow)
	if until := finding.Since.Add(in.Policy.UnreadyAfter).Truncate(time.Second); slow && !in.Clock.Reached(until) {
		finding.MayBeSlowUntil = until
	}
	return finding
}
