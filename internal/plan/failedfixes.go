package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Replacing a stale pod succeeds once the replacement exists, even if that is broken too. Each new
// template also resets the count of failures. So templates that are all bad need a count of their own.

// templateSettleTime is how long a template must stay, once maxAttempts before it have been bad.
const templateSettleTime = 30 * time.Second

// failedFixesAtTarget keeps the count until a pod of the present template works.
func (p planner) failedFixesAtTarget() *v1alpha1.FailedFixes {
	fixes, set := p.Guard.Status.FailedFixes.DeepCopy(), p.Snapshot.StatefulSet
	switch {
	case fixes == nil || set == nil || p.targetWorks():
		return nil
	case set.StatusIsCurrent() && set.TargetRevision() != fixes.Target:
		fixes.Target, fixes.TargetSince, fixes.TargetCounted = set.TargetRevision(), p.now(), false
	}
	return fixes
}

func (p planner) targetWorks() bool {
	return slices.ContainsFunc(p.Snapshot.TargetPods(), func(pod rollout.Pod) bool { return p.Snapshot.Proven(pod, time.Time{}, p.clock) })
}

// failedFixesAfter counts the template for which a remedy removed a stale pod.
func (p planner) failedFixesAfter(remedy *v1alpha1.Remedy) *v1alpha1.FailedFixes {
	fixes := p.failedFixes
	if remedy.Step != v1alpha1.StepAwaitReplacement || p.Snapshot.StatefulSet == nil || p.targetWorks() {
		return fixes
	}
	if fixes == nil {
		fixes = &v1alpha1.FailedFixes{Target: p.Snapshot.StatefulSet.TargetRevision(), TargetSince: p.now()}
	}
	stillTarget := fixes.Target == remedy.Evidence.TargetRevision
	if !stillTarget || !fixes.TargetCounted {
		fixes.Count++
	}
	fixes.TargetCounted = stillTarget
	if broken := remedy.Evidence.PodRevision; !slices.Contains(fixes.Broken, broken) {
		fixes.Broken = slices.Insert(fixes.Broken[:min(len(fixes.Broken), v1alpha1.MaxBrokenRevisions-1)], 0, broken)
	}
	return fixes
}

// fixesKeepFailing stops at maxAttempts bad templates. A revert still goes ahead at once, and a
// template that has not been seen to fail does once it has stayed for a while.
func (p planner) fixesKeepFailing(v Verdict) *Veto {
	fixes := p.failedFixes
	if v.Type != v1alpha1.FindingStaleRevision || fixes == nil || fixes.Count < p.Policy.MaxAttempts || fixes.TargetCounted {
		return nil
	}
	veto := &Veto{Reason: v1alpha1.BlockAttemptsExhausted, Waivable: true}
	advice := fmt.Sprintf("Pods were replaced for at least %d templates in a row, and none of those worked. ", p.Policy.MaxAttempts)
	switch {
	case slices.Contains(fixes.Broken, fixes.Target):
		veto.Advice, veto.Next = advice+"A pod has already failed on the present one. Fix it, and stop whatever keeps changing it.", "Fix the template"
	case fixes.Target != p.Snapshot.StatefulSet.CurrentRevision() && !p.clock.Reached(fixes.TargetSince.Add(max(templateSettleTime, p.Policy.StuckAfter))):
		veto.Advice, veto.Next, veto.Passing = advice+"The present one is tried once it has stayed for a while.", "Wait for the template to settle", true
	default:
		return nil
	}
	return veto
}
