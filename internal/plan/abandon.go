package plan

import (
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/plan/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/plan/handover"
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
func Abandon(guard *v1alpha1.RolloutGuard, snapshot rollout.Snapshot, now time.Time) (effect effects.Effect, records []v1alpha1.RemedyRecord) {
	status, deployment := &guard.Status, snapshot.Deployment()
	if remedy := status.Remedy; remedy != nil && remedy.Handover != nil && deployment != nil && deployment.UID == remedy.TargetUID {
		if effect := handover.RestoreDeployment(deployment, remedy.Handover); effect != nil {
			return effect, nil
		}
	}
	drop := func(intent v1alpha1.Intent) {
		records = append(records, v1alpha1.RemedyRecord{
			Intent: intent, FinishedAt: rollout.NewClock(now).After(0), Outcome: v1alpha1.OutcomeCancelled,
			Message: "The remedy was dropped because the guardian was removed. Check the workload.",
		})
	}
	for _, remedy := range []*v1alpha1.Remedy{status.Remedy, status.Pruning} {
		if remedy != nil {
			drop(remedy.Intent)
		}
	}
	for i := range status.FencedPods {
		drop(status.FencedPods[i].Intent)
	}
	if status.Hold != nil {
		drop(status.Hold.Intent)
	}
	return nil, records
}
