package recreate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/cause"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// The gate checks what it can read of the way back. It cannot read a registry, an admission policy or a database. So a Recreate
// first starts one more pod of the old revision, as an undo would, and leaves the old pods alone if that pod fails.

// planPreflight returns the preflight for a verdict. It returns nil if a person has approved in spite of the way back, or of earlier failures.
func (r recreate) planPreflight(v gate.Verdict) *v1alpha1.Preflight {
	fallback, waived := r.Deployment().Set(r.State.Fallback), r.Remedy.Waived
	if fallback == nil || slices.Contains(waived, v1alpha1.VetoNoWayBack) || slices.Contains(waived, v1alpha1.VetoAttemptsExhausted) {
		return nil
	}
	// Only a lock keeps a second pod from doing the holder's work.
	waitsForLock := v.Lock != nil && !slices.Contains(waived, v1alpha1.VetoLockWaitUnproven)
	return &v1alpha1.Preflight{
		ReplicaSet: rollout.PreflightName(r.Deployment().Name, r.Remedy.FindingID),
		Runs:       waitsForLock && canRunBesideItsHolder(rollout.TemplatePod(fallback)),
	}
}

// tryFallback runs the preflight. It returns nil once the preflight is over and its pod is gone.
func (r recreate) tryFallback() *step.Result {
	const poll = 500 * time.Millisecond // No watch wakes the guard for a pod that is not its workload's.
	preflight, set := r.State.Preflight, r.Preflight.Set
	if preflight == nil || preflight.Over && set == nil {
		return nil
	}
	r.Clock.WakeAt(r.Clock.Now().Add(poll))
	switch halted := r.Halted(); {
	case len(halted) > 0:
		return new(r.halt(halted[0].Reason))
	case preflight.Over && r.TimedOutOrDenied():
		return new(r.conclude(v1alpha1.OutcomeFailed, fmt.Sprintf(
			"The old pods were left alone, because ReplicaSet %s, with which the guardian tried the old revision, could not be removed. Delete it.", set.Name)))
	case preflight.Over:
		// The pod could take the lock until it is gone, and it counts against PodDisruptionBudgets and quotas.
		return new(r.Apply(RemovePreflight(set)))
	case set == nil:
		return r.createPreflight()
	}
	switch failure, over := r.judgePreflight(); {
	case failure != "":
		return new(r.preflightFailed(failure))
	case over:
		return r.endPreflight()
	default:
		return new(r.Wait())
	}
}

func (r recreate) createPreflight() *step.Result {
	fallback, refusal := r.Deployment().Set(r.State.Fallback), r.Remedy.LastError
	switch {
	case fallback == nil:
		return new(r.preflightFailed("its ReplicaSet is gone"))
	case r.Remedy.Denied && (strings.Contains(refusal, `cannot create resource "replicasets"`) || strings.Contains(refusal, "exceeded quota")):
		return r.endPreflight() // Neither refusal is about the old revision, so the gate's checks have to do.
	case r.Remedy.Denied:
		return new(r.preflightFailed(fmt.Sprintf("the API server refuses a copy of its ReplicaSet (%.600s)", cause.Masked(refusal))))
	}
	if halt := r.AskGateAgain(r.conclude); halt != nil {
		return halt
	}
	return new(r.Apply(effects.CreateReplicaSet{ReplicaSet: preflightSet(*r.State.Preflight, fallback, r.Remedy.Intent)}))
}

func (r recreate) endPreflight() *step.Result {
	r.State.Preflight.Over = true
	r.Enter(v1alpha1.StepRehearse, r.rehearsalTimeout())
	return r.tryFallback()
}

func (r recreate) preflightFailed(reason string) step.Result {
	return r.conclude(v1alpha1.OutcomeFailed, fmt.Sprintf("The old pods were left alone, because revision %s might not start again if the new revision failed: %s. "+
		"Remove the cause, or approve once the guardian has stopped trying.", r.State.Fallback, reason))
}

// judgePreflight says why the old revision could not come back, or else whether the preflight can show nothing more.
func (r recreate) judgePreflight() (failure string, over bool) {
	set := r.Preflight.Set
	i := slices.IndexFunc(r.Preflight.Pods, rollout.Pod.Active)
	switch {
	case i >= 0 && r.State.Preflight.Runs:
		return r.judgePreflightPod(r.Preflight.Pods[i])
	case i >= 0:
		return "", true
	case rollout.CreationRefusal(set) != "":
		return fmt.Sprintf("the API server refuses its pods (%.600s)", cause.Masked(rollout.CreationRefusal(set))), false
	case rollout.CreationFailure(set) != nil:
		return "", true // A quota is the last check of admission, and has room again once the old pod has gone.
	case r.TimedOut():
		return "no pod of it was created in time", false
	default:
		return "", false
	}
}

func (r recreate) judgePreflightPod(pod rollout.Pod) (failure string, over bool) {
	const subject = "one more pod of it was started as a test, and "
	health := r.Clock.Health(pod)
	container, code, exited := pod.OwnExit(r.Clock)
	crashed := exited && !r.waitersExitWith(code)
	switch {
	case crashed && pod.Exits() > 1: // Many programs exit once, because a sidecar is not up yet.
		return fmt.Sprintf(subject+"container %s kept exiting with code %d", container, code), false
	case r.cannotStart(pod) && !pod.Launched():
		return subject + health.Describe(), false
	case health.State == rollout.Unschedulable: // The old pod's place is free for an undo.
		return "", true
	case pod.Launched() && !crashed && (pod.Exits() > 0 || r.Clock.Reached(pod.SteadySince().Add(r.preflightLength()))):
		return "", true
	case r.TimedOut():
		return subject + "did not get as far as its program in time", false
	default:
		return "", false
	}
}

// waitersExitWith reports whether the new pods exit with a code while the lock is taken. Some programs wait that way.
func (r recreate) waitersExitWith(code int32) bool {
	return slices.ContainsFunc(r.TargetPods(), func(waiter rollout.Pod) bool {
		_, waitersCode, exited := waiter.OwnExit(r.Clock)
		return exited && waitersCode == code
	})
}

// preflightLength is how long the preflight's program must run. That is as long as the holder took to become Ready, within limits.
func (r recreate) preflightLength() time.Duration {
	const shortest, longest = 3 * time.Second, 20 * time.Second
	holder, present := r.PodWithUID(r.Remedy.PodUID)
	if !present {
		return shortest
	}
	return min(max(holder.ReadinessSince().Sub(holder.StartedAt()), shortest), longest)
}

// RemovePreflight returns the write that deletes a preflight's ReplicaSet, or nil if it is gone or going. The ReplicaSet stays until its pod is gone.
func RemovePreflight(set *appsv1.ReplicaSet) effects.Effect {
	if set == nil || set.DeletionTimestamp != nil {
		return nil
	}
	return effects.DeleteReplicaSet{ReplicaSet: effects.Pin(set), PodsFirst: true}
}

// removeLeftoverPreflight removes a preflight that was cut short. After a denial the remedy goes on, and the sweep of marked ReplicaSets tries again.
func (r recreate) removeLeftoverPreflight() effects.Effect {
	if r.Remedy.Step == v1alpha1.StepRehearse || r.Remedy.LastError != "" {
		return nil
	}
	return RemovePreflight(r.Preflight.Set)
}
