package recreate

import (
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file waits until the retired pods have released their lock or resource, and helps their successors to take over.

// awaitRelease waits until the retired pods are gone, and the lock or resource is free.
func (r recreate) awaitRelease() step.Result {
	target := r.Target()
	switch {
	case r.held().FreeFor(target):
		return r.beginRestart(target, v1alpha1.StepRestartWaiters)
	case r.TimedOut():
		return r.fail(r.NotReleased())
	default:
		for _, pod := range r.PodsWhere(rollout.Pod.Terminating) {
			r.Clock.WakeAt(pod.DeletedAt().Add(gate.LongestShutdown)) // The guard needs attention from then on.
		}
		return r.Wait()
	}
}

// beginRestart picks the waiters to restart. Left alone, they would ask for the lock again only
// after their polling interval, or a crash back-off of up to five minutes.
func (r recreate) beginRestart(revision string, next v1alpha1.RemedyStep) step.Result {
	replaceable := r.replaceable(revision)
	for i := range r.State.Pods {
		pod, present := r.PodWithUID(r.State.Pods[i].UID)
		waited := r.held().WaitersRun() && present && pod.Revision == revision && pod.Launched()
		// Do not restart a running pod with at most one exit. It may just have got the port or file lock, and its back-off is still short.
		onItsWay := waited && r.held().podByPod() && pod.Running() && pod.Exits() <= 1
		if r.State.Pods[i].Restart = replaceable && waited && !onItsWay; waited && r.held().podByPod() {
			r.State.Pods[i].ExitsAtTakeover = new(pod.Exits())
		}
	}
	return r.proceed(next, step.Timeout)
}

// replaceable reports whether admission would let a revision's pods be recreated. If admission refuses a later
// template's pods, it may refuse the successor's pods too. An undo ignores that risk, since it has nothing else to try.
func (r recreate) replaceable(revision string) bool {
	deployment := r.Deployment()
	return r.AdmissionRefusal(deployment.Set(revision)) == "" && (r.State.UndoReason != "" || r.AdmissionRefusal(deployment.New) == "")
}

// restartWaiters deletes the waiters that beginRestart picked. It runs before a Lease is freed, or a
// waiter could be deleted just after taking the Lease.
func (r recreate) restartWaiters(next v1alpha1.RemedyStep) step.Result {
	for _, watched := range r.State.Pods {
		pod, present := r.PodWithUID(watched.UID)
		if !watched.Restart || !present || !pod.Active() || pod.Ready() || pod.NodeUnreachable || gate.Protected(pod) || r.TimedOutOrDenied() {
			continue
		}
		if _, leads := r.Leader(r.State.Lock, pod.Revision); !leads {
			return r.Apply(effects.DeletePod{Pod: effects.Pin(pod)})
		}
	}
	if next == v1alpha1.StepUndoVerify {
		return r.proceed(next, r.undoVerifyTimeout())
	}
	return r.proceed(next, r.takeoverTimeout(r.Target()))
}

// unblock removes what could still keep a revision from taking over. It does not give up after a
// denial, since the denial may be temporary, or the pods may take over by themselves.
func (r recreate) unblock(revision string) step.Result {
	if effect := effects.First(r.FreeLease(), r.retryCreation(revision)); effect != nil {
		return r.Apply(effect)
	}
	return r.Wait()
}

// retryCreation makes a ReplicaSet whose pods were refused, as by a quota, try again at once. The
// ReplicaSet's own back-off grows to a quarter of an hour.
func (r recreate) retryCreation(revision string) effects.Effect {
	set := r.Deployment().Set(revision)
	if set == nil || rollout.CreationFailure(set) == nil {
		return nil
	}
	interval := step.RetryInterval
	if r.State.Setback != "" {
		interval = gate.LookAgain // This may go on for long.
	}
	last, err := time.Parse(time.RFC3339, set.Annotations[v1alpha1.AnnotationRetry])
	if err == nil && !last.After(r.Clock.Now()) && !r.Clock.Reached(last.Add(interval)) {
		return nil
	}
	return effects.RetryCreation{ReplicaSet: effects.Pin(set), Stamp: r.Clock.Stamp()}
}

// awaitsAdmission reports whether to keep waiting for the fallback past the deadline, because its pods are refused
// or were a moment ago. If the remedy ended, the ReplicaSet might not try again for a quarter of an hour.
func (r recreate) awaitsAdmission() bool {
	if r.Deployment().Set(r.State.Fallback) == nil {
		return false
	}
	retried, err := time.Parse(time.RFC3339, r.Deployment().Set(r.State.Fallback).Annotations[v1alpha1.AnnotationRetry])
	return err == nil && !r.Clock.Reached(retried.Add(r.undoVerifyTimeout())) && !r.Clock.Reached(r.Remedy.Deadline.Add(refusalPatience))
}

// removeRetryStamp returns the next write that removes what retryCreation left on a ReplicaSet, or nil.
// kubectl rollout undo would copy that annotation to the Deployment.
func (r recreate) removeRetryStamp() effects.Effect {
	for _, set := range r.Deployment().Sets() {
		if set.Annotations[v1alpha1.AnnotationRetry] != "" {
			return effects.RetryCreation{ReplicaSet: effects.Pin(set)}
		}
	}
	return nil
}
