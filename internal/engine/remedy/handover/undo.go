package handover

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/cause"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// The undo of a Recreate puts the rollout back where it was stuck: the old ReplicaSet at the size
// that the Deployment keeps anyway, and a new pod waiting. It never writes to the Deployment, so no
// owner can revert it and it is in no owner's way. No policy holds it back.

// rescaleLimit ends a fight with something that keeps scaling a ReplicaSet back.
const rescaleLimit = 100

// undo runs the steps of an undo. It checks the ReplicaSets at each, since an autoscaler or the owner can change them at any time.
func (h handover) undo() step.Result {
	h.noteFailedHolder()
	if h.undoHasWorked() {
		return h.concludeUndo()
	}
	if obstacle := h.undoObstacle(); obstacle != "" {
		return h.abandonUndo(obstacle)
	}
	if pod, busy := h.initializingPod(h.target()); busy && pod.Revision == h.Workload.TargetRevision() {
		return h.awaitInit(pod)
	}
	if effect := h.nextUndoWrite(); effect != nil {
		if h.refusedForGood() {
			return h.abandonUndo("a write was refused")
		}
		if lost := h.lostWayBack(effect); lost != "" {
			return h.abandonUndo(lost)
		}
		return h.ApplyAndExtend(effect, max(h.shutdownTimeout(), h.undoVerifyTimeout()))
	}
	switch outOfTime := h.TimedOut(); {
	case h.Remedy.Step == v1alpha1.StepUndoRestartWaiters:
		return h.restartWaiters(v1alpha1.StepUndoVerify)
	case h.Remedy.Step != v1alpha1.StepUndoVerify && (outOfTime || h.failedPodsAreGone()):
		return h.beginRestart(h.state.Fallback, v1alpha1.StepUndoRestartWaiters)
	case h.Remedy.Step != v1alpha1.StepUndoVerify:
		return h.Wait()
	case h.freeLease() != nil && !h.refusedForGood():
		return h.ApplyAndExtend(h.freeLease(), h.undoVerifyTimeout())
	default:
		return h.verifyFallback()
	}
}

func (h handover) noteFailedHolder() {
	if holder, held := h.lockHolder(); held && holder.Revision == h.target() {
		h.state.FailedHolder = cmp.Or(h.state.FailedHolder, holder.UID)
	}
}

// concludeUndo ends an undo that has worked, once the old revision has stayed Ready and Kubernetes has counted its pods.
func (h handover) concludeUndo() step.Result {
	if !h.fallbackHasSettled() || !h.countsAreCurrent(h.state.Fallback) && !h.Clock.Reached(h.Remedy.Deadline.Add(h.Deployment().MinReady())) {
		return h.Wait()
	}
	message := fmt.Sprintf("%s Revision %s was brought back.", h.state.UndoReason, h.state.Fallback)
	if h.Workload.TargetRevision() != h.state.Fallback {
		message += " Fix or revert the template."
	}
	return h.conclude(v1alpha1.OutcomeUndone, message)
}

// verifyFallback waits for the old revision's pods, and gives up on them once they have had their time.
func (h handover) verifyFallback() step.Result {
	fallback := h.state.Fallback
	switch pod, busy := h.initializingPod(fallback); {
	case busy && h.TimedOut():
		return h.awaitInit(pod)
	case h.fallbackKeepsFailing():
		return h.abandonUndo("its pods keep failing")
	case h.TimedOut() && !h.awaitsAdmission() && !h.startedLately(fallback):
		return h.abandonUndo("its pods did not become Ready in time")
	default:
		if refusal := rollout.CreationFailure(h.Deployment().Set(fallback)); refusal != nil && h.TimedOut() {
			h.state.Setback = h.undoFailure("the API server refuses its pods: " + cause.Quote(refusal.Message))
		}
		return h.unblock(fallback)
	}
}

// fallbackHasSettled reports whether a pod of the old revision has stayed Ready. One that cannot read what the successor
// wrote may be Ready for a moment, so it is watched for longer after a successor that served.
func (h handover) fallbackHasSettled() bool {
	return h.Draining || slices.ContainsFunc(h.ActivePodsOf(h.state.Fallback), func(pod rollout.Pod) bool {
		settle := pod.SettleTime(0)
		if h.state.Relapses > 0 {
			settle = max(settle, min(failingLimit, h.Policy.VerifyTimeout))
		}
		return pod.SteadyFor(settle, time.Time{}, h.Clock)
	})
}

// undoHasWorked reports whether the old revision serves again.
func (h handover) undoHasWorked() bool {
	if h.state.Lock != nil {
		leader, leads := h.Leader(h.state.Lock, h.state.Fallback)
		// After a new template, the Deployment may have scaled that pod's set to zero a moment ago.
		return leads && leader.Ready() && !h.scaledToZero(leader)
	}
	return len(h.removablePods()) == 0 && h.ReadyPodsOf(h.state.Fallback) > 0 && h.readyPods() >= h.Deployment().MinAvailable()
}

// countsAreCurrent reports whether the ReplicaSets' status counts every Ready pod of the fallback as
// available, and no pod that has gone. The Deployment controller goes by those counts, so until then
// it may still scale the fallback down.
func (h handover) countsAreCurrent(fallback string) bool {
	return !slices.ContainsFunc(h.Deployment().Sets(), func(set *appsv1.ReplicaSet) bool {
		counted, ready := int(set.Status.AvailableReplicas), h.ReadyPodsOf(set.Name)
		return counted > ready || set.Name == fallback && counted < ready
	})
}

// undoObstacle completes "could not be brought back, because ...", or returns "".
func (h handover) undoObstacle() string {
	deployment := h.Deployment()
	holder, held := h.lockHolder()
	switch fallback := deployment.Set(h.state.Fallback); {
	case fallback == nil || fallback.DeletionTimestamp != nil:
		return "its ReplicaSet no longer exists"
	case deployment.MinAvailable() == 0 && !deployment.Spec.Paused && !stillBorrowed(deployment, h.state.Borrowed).strategy:
		return "the Deployment's strategy now keeps no old pod"
	case held && holder.Revision != h.state.Fallback && holder.Active() && gate.Protected(holder):
		return fmt.Sprintf("pod %s holds the lock and has opted out or owns a claim", holder.Name)
	case h.state.Rescales > rescaleLimit:
		return "something keeps changing the size of the ReplicaSets"
	default:
		return ""
	}
}

// lostWayBack says why the old revision could no longer replace what a write takes away, or returns "".
// The way back can be lost after it was checked. A successor that works at times is then better than none.
func (h handover) lostWayBack(effect effects.Effect) string {
	fallback, resource := h.Deployment().Set(h.state.Fallback), h.state.Lock == nil
	oldPods := h.ActivePodsOf(fallback.Name)
	oldPodRuns := slices.ContainsFunc(oldPods, rollout.Pod.Launched)
	removed := effect.Removes(h.Snapshot)
	if _, freezes := effect.(effects.SetFinalizers); freezes && !resource {
		removed = h.ActivePodsOf(h.target()) // They go with the next write.
	}
	serving := slices.DeleteFunc(removed, func(pod rollout.Pod) bool { return !pod.Ready() })
	switch {
	case !h.Read.Has(rollout.InputPrerequisites):
		return ""
	case len(serving) > 0 && (resource || !oldPodRuns):
		return h.WhyNoPod(fallback, serving, resource)
	case oldPodRuns || h.freeze(h.Deployment().Set(h.target())) == nil:
		return ""
	case len(oldPods) > 0:
		return h.MissingReference(fallback)
	default:
		return cmp.Or(h.AdmissionRefusal(fallback), h.MissingReference(fallback))
	}
}

// nextUndoWrite returns the next change to the ReplicaSets and pods, or nil. It removes the failed pods
// before it grows the old ReplicaSet, because the Deployment would shrink that again for each failed
// pod that is Ready for a moment.
func (h handover) nextUndoWrite() effects.Effect {
	deployment := h.Deployment()
	if !deployment.Spec.Paused && stillBorrowed(deployment, h.state.Borrowed).strategy {
		return restoreBorrowed(deployment, h.state.Borrowed) // Under the borrowed strategy, the Deployment would remove every old pod.
	}
	var detach effects.Effect
	if h.overtaken() {
		detach = h.keepLastOfFallback(h.state.Fallback)
	}
	return effects.First(h.labelFallback(h.state.Fallback), detach, h.freeze(deployment.Set(h.target())), h.removeFailedPod(), h.restoreSizes())
}

// overtaken reports whether a third template has come since the failed one. Its ReplicaSet is not frozen, so one
// pod that is Ready for a moment can complete the rollout, and the fallback is at risk as it was in the Recreate.
func (h handover) overtaken() bool {
	deployment := h.Deployment()
	return deployment.New != nil && deployment.New.Name != h.target() && !deployment.IsTarget(deployment.Set(h.state.Fallback)) && !deployment.Spec.Paused
}

// removeFailedPod deletes the next pod of the failed revision. The holder of a lock goes last, or a standby
// would inherit it. With a resource some pods may still serve, and those go one at a time.
func (h handover) removeFailedPod() effects.Effect {
	pods := h.removablePods()
	holder, held := h.lockHolder()
	if i := slices.IndexFunc(pods, func(pod rollout.Pod) bool { return !pod.Ready() && (!held || !pod.Is(holder)) }); i >= 0 {
		return effects.DeletePod{Pod: effects.Pin(pods[i])}
	}
	if len(pods) == 0 || h.state.Lock == nil && h.readyPods() < h.Deployment().MinAvailable() {
		return nil
	}
	return effects.DeletePod{Pod: effects.Pin(pods[0])}
}

// removablePods are those of the revision that is being undone, and of any that an earlier undo froze.
func (h handover) removablePods() []rollout.Pod {
	return h.PodsWhere(func(pod rollout.Pod) bool {
		failed := h.Deployment().PodIsFrozen(pod)
		if pod.Revision == h.target() {
			failed = h.state.UndoReason != ""
		}
		return failed && pod.Active() && !pod.NodeUnreachable && !gate.Protected(pod)
	})
}

// podsAreGoing reports whether the garbage collector is deleting the pods of a revision.
func (h handover) podsAreGoing(revision string) bool {
	set := h.Deployment().Set(revision)
	return set != nil && slices.Contains(set.Finalizers, metav1.FinalizerDeleteDependents)
}

func (h handover) readyPods() int {
	return len(h.PodsWhere(func(pod rollout.Pod) bool { return pod.Active() && pod.Ready() }))
}

// restoreSizes returns the next write that gives the fallback's ReplicaSet as many pods as the
// Deployment controller lets it keep.
func (h handover) restoreSizes() effects.Effect {
	deployment := h.Deployment()
	fallback, failed := deployment.Set(h.state.Fallback), deployment.Set(h.target())
	grow := effects.Rescale{ReplicaSet: effects.Pin(fallback), Desired: toInt32(deployment.Replicas())}
	if rollout.Detached(fallback) {
		grow.Owners = ownersWith(fallback, true)
	}
	if deployment.Spec.Paused {
		// A paused Deployment shares its replicas among the sets that have any, so leave only this one.
		if grow.Replicas = max(1, rollout.WantedPods(fallback)); rollout.WantedPods(fallback) == 0 || grow.Owners != nil {
			return grow
		}
		if rollout.WantedPods(failed) > 0 {
			return effects.Rescale{ReplicaSet: effects.Pin(failed), Desired: grow.Desired}
		}
		return nil
	}
	if effect := h.shrinkOthers(fallback.Name, fallback.Name); effect != nil {
		return effect
	}
	size := toInt32(deployment.MinAvailable())
	for _, set := range deployment.Sets() {
		switch set {
		case fallback:
		case deployment.New:
			size -= set.Status.AvailableReplicas
		default:
			size -= rollout.WantedPods(set)
		}
	}
	if grow.Replicas = max(size, rollout.WantedPods(fallback)); grow.Replicas <= 1 && h.overtaken() {
		grow.Owners = nil
	}
	if size > rollout.WantedPods(fallback) || size > 0 && grow.Owners != nil {
		return grow
	}
	return nil
}

// failedPodsAreGone reports whether the old pods could take over now.
func (h handover) failedPodsAreGone() bool {
	_, lingering := h.FindPod(func(pod rollout.Pod) bool {
		return pod.Revision == h.target() && pod.Terminating() && !pod.NodeUnreachable
	})
	return !lingering && rollout.WantedPods(h.Deployment().Set(h.state.Fallback)) > 0 && h.lockIsFree(h.state.Fallback)
}

// undoVerifyTimeout is how long the old revision has to come back. It has a floor, because a short
// verifyTimeout is meant for new revisions.
func (h handover) undoVerifyTimeout() time.Duration {
	timeout := max(step.Timeout, h.takeoverTimeout(h.state.Fallback))
	if fallback := h.Deployment().Set(h.state.Fallback); fallback != nil {
		timeout = max(timeout, rollout.StartAllowance(&fallback.Spec.Template.Spec)+time.Duration(h.state.InitSeconds)*time.Second)
	}
	return timeout
}
