package plan

import (
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Busy reports whether a guard has something under way that its controller must not leave behind.
func Busy(guard *v1alpha1.RolloutGuard) bool {
	status := &guard.Status
	return status.Remedy != nil || status.FencedPods != nil || status.Hold != nil || status.Pruning != nil ||
		slices.Contains(guard.Finalizers, v1alpha1.FinalizerRemedy)
}

// Abandon is for a guard whose controller is gone. It returns the next change that gives the
// Deployment back to its owner, or, once there is none, the records that close all that was open.
func Abandon(guard *v1alpha1.RolloutGuard, snapshot rollout.Snapshot, now time.Time) (Effect, []v1alpha1.RemedyRecord) {
	p, status := planner{Input: Input{Guard: guard, Snapshot: snapshot, Now: now}}, &guard.Status
	if remedy := status.Remedy; remedy != nil && remedy.Handover != nil && snapshot.Deployment != nil && snapshot.Deployment.UID == remedy.TargetUID {
		if effect := firstEffect(p.giveBack(remedy.Handover.Borrowed), p.disown()); effect != nil {
			return effect, nil
		}
	}
	var m Measures
	const message = "It was dropped because the guardian was removed. Check the workload."
	for _, remedy := range []*v1alpha1.Remedy{status.Remedy, status.Pruning} {
		if remedy != nil {
			p.close(&m, remedy.Intent, v1alpha1.OutcomeCancelled, message)
		}
	}
	for i := range status.FencedPods {
		p.close(&m, status.FencedPods[i].Intent, v1alpha1.OutcomeCancelled, message)
	}
	if status.Hold != nil {
		p.close(&m, status.Hold.Intent, v1alpha1.OutcomeCancelled, message)
	}
	return nil, m.Ended
}
