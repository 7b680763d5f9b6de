package handover

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file waits until the retired pods have let go, and helps their successors to take over.

// awaitRelease waits until the retired pods are gone, and with them their hold.
func (h handover) awaitRelease() step.Result {
	target := h.target()
	switch {
	case h.released(target) && h.Remedy.Action == v1alpha1.ActionRecreate:
		return h.beginRestart(target, v1alpha1.StepRestartWaiters)
	case h.released(target):
		return h.proceed(v1alpha1.StepVerify, h.takeoverTimeout(target))
	case h.TimedOut():
		return h.fail(fmt.Sprintf("The old pods did not release %s in time. Check their finalizers and their nodes.", h.Remedy.Evidence.Held))
	default:
		return h.Wait()
	}
}

// released reports whether nothing keeps the pods of a revision waiting any more.
func (h handover) released(revision string) bool {
	inOneGo := h.state.Lock != nil
	if _, lingering := h.FindPod(func(pod rollout.Pod) bool {
		return pod.Revision != revision && (pod.Terminating() && !pod.NodeUnreachable || inOneGo && !pod.Finished() && !gate.Protected(pod))
	}); lingering {
		return false
	}
	if turn := h.state.Turn; turn != nil && len(h.ActivePodsOf(turn.ReplicaSet)) > int(turn.Replicas) {
		return false
	}
	return h.lockIsFree(revision)
}

// lockIsFree reports whether the lock, if there is one, belongs to a pod of the revision or can now be taken.
func (h handover) lockIsFree(revision string) bool {
	lock, held := h.Lock(h.state.Lock)
	if _, inherited := h.Leader(h.state.Lock, revision); held && lock.ForLife() && !inherited {
		return false // The garbage collector has yet to remove it.
	}
	return !slices.ContainsFunc(h.abandonedLeases(), func(lock rollout.Lock) bool { return !h.missedRenewal(lock) })
}

// beginRestart picks the waiters to restart. Left alone, they would ask for the lock again only
// after their polling interval, or a crash back-off of up to five minutes.
func (h handover) beginRestart(revision string, next v1alpha1.RemedyStep) step.Result {
	replaceable := h.replaceable(revision)
	for i := range h.state.Pods {
		pod, present := h.PodWithUID(h.state.Pods[i].UID)
		waited := h.waitersRun() && present && pod.Revision == revision && pod.Launched()
		// One that runs may just have got a port or file lock, and after a single exit its back-off is short.
		onItsWay := waited && h.state.Lock == nil && pod.Running() && pod.Exits() <= 1
		if h.state.Pods[i].Restart = replaceable && waited && !onItsWay; waited && h.state.Lock == nil {
			h.state.Pods[i].ExitsAtTakeover = new(pod.Exits())
		}
	}
	return h.proceed(next, step.Timeout)
}

// replaceable reports whether a revision's pods would come back. What refuses the pods of a template that came
// later may refuse a successor's too. An undo goes ahead in spite of that, since it has nothing else to try.
func (h handover) replaceable(revision string) bool {
	deployment := h.Deployment()
	if deployment == nil {
		return true
	}
	return h.AdmissionRefusal(deployment.Set(revision)) == "" && (h.state.UndoReason != "" || h.AdmissionRefusal(deployment.New) == "")
}

// restartWaiters deletes the waiters that beginRestart picked. It comes before a Lease is freed, or a
// waiter could be deleted just after taking it.
func (h handover) restartWaiters(next v1alpha1.RemedyStep) step.Result {
	for _, watched := range h.state.Pods {
		pod, present := h.PodWithUID(watched.UID)
		if !watched.Restart || !present || !pod.Active() || pod.Ready() || pod.NodeUnreachable || gate.Protected(pod) || h.TimedOutOrDenied() {
			continue
		}
		if _, leads := h.Leader(h.state.Lock, pod.Revision); !leads {
			return h.Apply(effects.DeletePod{Pod: effects.Pin(pod)})
		}
	}
	if next == v1alpha1.StepUndoVerify {
		return h.proceed(next, h.undoVerifyTimeout())
	}
	return h.proceed(next, h.takeoverTimeout(h.target()))
}

// unblock removes what could still keep a revision from taking over. A denial is no reason to
// give up, since it may pass, or they may get there by themselves.
func (h handover) unblock(revision string) step.Result {
	if effect := effects.First(h.freeLease(), h.retryCreation(revision)); effect != nil {
		return h.Apply(effect)
	}
	return h.Wait()
}

// retryCreation cuts short the back-off of a ReplicaSet that a quota has been refusing, which
// grows to a quarter of an hour.
func (h handover) retryCreation(revision string) effects.Effect {
	if h.Deployment() == nil {
		return nil
	}
	set := h.Deployment().Set(revision)
	if set == nil || rollout.CreationFailure(set) == nil {
		return nil
	}
	interval := step.RetryInterval
	if h.state.Setback != "" {
		interval = gate.LookAgain // This may go on for long.
	}
	last, err := time.Parse(time.RFC3339, set.Annotations[v1alpha1.AnnotationRetry])
	if err == nil && !last.After(h.Clock.Now()) && !h.Clock.Reached(last.Add(interval)) {
		return nil
	}
	return effects.RetryCreation{ReplicaSet: effects.Pin(set), Stamp: h.Clock.Stamp()}
}

// awaitsAdmission reports whether to wait for the last revision that worked past the deadline, because its pods
// are refused or were a moment ago. Its ReplicaSet would otherwise try again only after up to a quarter of an hour.
func (h handover) awaitsAdmission() bool {
	if h.Deployment() == nil || h.Deployment().Set(h.state.Fallback) == nil {
		return false
	}
	retried, err := time.Parse(time.RFC3339, h.Deployment().Set(h.state.Fallback).Annotations[v1alpha1.AnnotationRetry])
	return err == nil && !h.Clock.Reached(retried.Add(h.undoVerifyTimeout())) && !h.Clock.Reached(h.Remedy.Deadline.Add(refusalPatience))
}

// removeRetryStamp returns the next write that removes what retryCreation left on a ReplicaSet, or nil.
// kubectl rollout undo would copy that annotation to the Deployment.
func (h handover) removeRetryStamp() effects.Effect {
	if h.Deployment() == nil {
		return nil
	}
	for _, set := range h.Deployment().Sets() {
		if set.Annotations[v1alpha1.AnnotationRetry] != "" {
			return effects.RetryCreation{ReplicaSet: effects.Pin(set)}
		}
	}
	return nil
}
