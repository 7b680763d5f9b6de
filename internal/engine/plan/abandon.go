package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/handover"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// Busy reports whether a guard has something under way that its controller must not leave behind.
func Busy(guard *v1alpha1.RolloutGuard) bool {
	status := &guard.Status
	return status.Remedy != nil || status.FencedPods != nil || status.Hold != nil || status.Pruning != nil ||
		slices.Contains(guard.Finalizers, v1alpha1.FinalizerRemedy)
}

// Recreating reports whether a guard has a Recreate or its undo under way.
func Recreating(guard *v1alpha1.RolloutGuard) bool {
	remedy := guard.Status.Remedy
	return remedy != nil && remedy.Handover != nil && remedy.Action == v1alpha1.ActionRecreate
}

// CutShort is for a guard whose controller is about to go. It returns its next status, in which a Recreate
// whose successor does not work yet has moved to its undo.
func CutShort(guard *v1alpha1.RolloutGuard, snapshot rollout.Snapshot, now time.Time) v1alpha1.RolloutGuardStatus {
	status := *guard.Status.DeepCopy()
	if g, recreating := recreateGate(guard, snapshot, now); recreating && handover.CutShort(g, status.Remedy) {
		return status
	}
	return guard.Status
}

// Resume is for a guard whose controller is gone. It returns its next status, with the Recreate that its Deployment's marks stand for.
func Resume(guard *v1alpha1.RolloutGuard, snapshot rollout.Snapshot, now time.Time) v1alpha1.RolloutGuardStatus {
	status := *guard.Status.DeepCopy()
	status.Remedy = cmp.Or(status.Remedy, handover.Resume(lastGate(guard, snapshot, now)))
	return status
}

// UndoStep is for a guard whose controller is gone. It takes an undo one step further, and returns the status
// to store and then the change to make, if any. Without an undo to go on with, it reports false.
func UndoStep(
	guard *v1alpha1.RolloutGuard, snapshot rollout.Snapshot, now time.Time,
) (status v1alpha1.RolloutGuardStatus, effect effects.Effect, undoing bool) {
	g, recreating := recreateGate(guard, snapshot, now)
	if !recreating {
		return guard.Status, nil, false
	}
	status = *guard.Status.DeepCopy()
	remedy := status.Remedy
	next, undoing := handover.HurryUndo(g, remedy)
	if !undoing {
		return guard.Status, nil, false
	}
	next = checked(g, next)
	if status.Remedy = next.Remedy; next.Ended != nil {
		status.Attempts, status.Undone = attemptsAfter(status.Attempts, remedy, next.Ended.Outcome), undoneAfter(g, remedy, next.Ended.Outcome)
		status.History = slices.Insert(status.History[:min(len(status.History), v1alpha1.MaxHistory-1)], 0, *next.Ended)
	}
	if g.MissingInputs(next.Effect) != 0 {
		return status, nil, true
	}
	return status, next.Effect, true
}

// recreateGate returns the gate for a guard's Recreate, if its Deployment is still there.
func recreateGate(guard *v1alpha1.RolloutGuard, snapshot rollout.Snapshot, now time.Time) (g gate.Gate, recreating bool) {
	deployment := snapshot.Deployment()
	if !Recreating(guard) || deployment == nil || deployment.UID != guard.Status.Remedy.TargetUID || deployment.DeletionTimestamp != nil {
		return g, false
	}
	return lastGate(guard, snapshot, now), true
}

// lastGate returns the gate of a guardian that is being removed. The installation's defaults are left out, since no
// policy holds an undo back.
func lastGate(guard *v1alpha1.RolloutGuard, snapshot rollout.Snapshot, now time.Time) gate.Gate {
	resolved := policy.Config{}.Resolve(guard, nil, policy.OptIn{})
	return gate.Gate{
		Input:  diagnose.Input{Snapshot: snapshot, Guard: guard, Policy: resolved.Policy, Clock: rollout.NewClock(now)},
		Brakes: gate.Brakes{Draining: true}, Attempts: guard.Status.Attempts, Undone: guard.Status.Undone,
	}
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
