package handover

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// Once the old pods are retired, a Recreate must end with a revision that works. If the owner
// applies another template meanwhile, the remedy therefore carries on with that one.

// retargetLimit stops a template that keeps changing from putting off the undo for ever.
const retargetLimit = 3

// templateChanged decides what a new template does to a handover. With decided false, the present
// step goes on.
func (h handover) templateChanged() (next step.Result, decided bool) {
	deployment := h.Deployment()
	switch {
	case h.Remedy.Action != v1alpha1.ActionRecreate || h.Remedy.Preparing():
		return h.conclude(v1alpha1.OutcomeCancelled, "A new template was applied, and Kubernetes now rolls that out."), true
	case deployment.New == nil:
		return step.Result{}, false // Its ReplicaSet is still to come, or the Deployment is paused.
	case h.state.UndoReason != "":
		if h.undoHasWorked() || !h.targetHasTakenOver() {
			return step.Result{}, false
		}
	case rollout.WantedPods(deployment.New) > 0 && len(h.TargetPods()) == 0 && len(h.ActivePodsOf(h.target())) > 0 && h.state.Setback == "":
		return step.Result{}, false // Its pods may be refused, and the present successor may yet work.
	case h.successors().enough(h.mayStillServe):
		// The successor serves, so it stays on probation until the next Recreate is due.
		if !slices.ContainsFunc(h.verdicts, func(v gate.Verdict) bool { return v.Action == v1alpha1.ActionRecreate && v.Due() }) {
			return step.Result{}, false
		}
		return h.conclude(v1alpha1.OutcomeCancelled, "A new template was applied, and the guardian now repairs the rollout of that one."), true
	}
	return h.retarget(), true
}

// mayStillServe reports whether a successor is Ready, or was a moment ago and has not crashed. A dependency or a sidecar
// that fails briefly is no reason to give it up for a template that has yet to work.
func (h handover) mayStillServe(pod rollout.Pod) bool {
	intact := pod.Exits() == 0 || len(pod.ServingContainers(h.Clock.Now())) > 0
	return pod.Ready() || pod.WasEverReady() && intact && !h.Clock.Reached(pod.ReadinessSince().Add(failingLimit))
}

// targetHasTakenOver reports whether an undo must yield to a template that came after the failed one.
func (h handover) targetHasTakenOver() bool {
	deployment := h.Deployment()
	if deployment.IsTarget(deployment.Set(h.state.Fallback)) || h.ReadyPodsOf(deployment.TargetRevision()) > 0 {
		return true
	}
	if h.state.Lock != nil {
		_, leads := h.Leader(h.state.Lock, deployment.TargetRevision())
		return leads
	}
	outOfTime := h.TimedOut()
	return slices.ContainsFunc(h.TargetPods(), func(pod rollout.Pod) bool { return pod.Placed(h.Clock) || outOfTime && pod.Spec.NodeName != "" })
}

// retarget ends the remedy and starts another for the latest template and with the same fallback.
func (h handover) retarget() step.Result {
	deployment := h.Deployment()
	next := h.End(v1alpha1.OutcomeCancelled, fmt.Sprintf(
		"A new template was applied before the previous one was verified. The guardian carries on with revision %s.", deployment.TargetRevision()))
	previous := h.target()
	_, worked := h.FindPod(func(pod rollout.Pod) bool { return pod.Revision == previous && pod.HasWorked(h.Clock.Now()) })
	h = h.continueWith(deployment.TargetRevision())
	if worked && h.state.UndoReason == "" && previous != h.state.Fallback {
		h.state.OtherFallback = previous
	}
	next.Remedy, h.Remedy.StartedAt = h.Remedy, h.Clock.After(0)
	h.state.UndoReason, h.state.Crashes, h.state.Relapses, h.state.Rescales = "", 0, 0, 0
	for i := range h.state.Pods {
		h.state.Pods[i].ExitsAtTakeover = nil
	}
	if deployment.IsTarget(deployment.Set(h.state.Fallback)) {
		h.state.Fallback = deployment.TargetRevision()
	}
	h.beginRetiringFailed()
	serves := h.ReadyPodsOf(deployment.TargetRevision()) > 0
	if h.state.Retargets++; h.state.Retargets > retargetLimit && h.state.Fallback != deployment.TargetRevision() && !serves {
		h.state.UndoReason = fmt.Sprintf("The template changed %d times while no revision served.", h.state.Retargets)
		h.Enter(v1alpha1.StepUndoRescale, h.shutdownTimeout())
	}
	return next
}

// continueWith returns a copy of the handover, for another target revision.
func (h handover) continueWith(revision string) handover {
	remedy := h.Remedy.DeepCopy()
	remedy.Evidence.TargetRevision = revision
	return newHandover(h.Gate, remedy, nil)
}

func (h handover) beginRetiringFailed() {
	h.state.FailedHolder = ""
	if h.state.Lock == nil {
		// The target takes one more place, and those of the pods that an undo was yet to remove.
		taken := h.PodsWhere(func(pod rollout.Pod) bool {
			return pod.Active() && pod.Ready() && (pod.Revision == h.target() || h.Deployment().PodIsFrozen(pod))
		})
		h.state.Turn = &v1alpha1.Turn{Successors: toInt32(len(taken) + 1)}
	}
	h.Enter(v1alpha1.StepRetireFailed, step.Timeout)
}

// retireFailed removes the pods of other revisions that do not serve, since they would compete with
// the target's. No policy holds it back: the outage has begun, and this is what ends it.
func (h handover) retireFailed() step.Result {
	target := h.target()
	if holder, held := h.lockHolder(); held && holder.Revision != target && h.keepsServing(holder) {
		return h.spareHolder(holder)
	}
	unneeded := func(set metav1.Object) bool {
		return rollout.Frozen(set) && (set.GetName() == target || h.ReadyPodsOf(set.GetName()) == 0)
	}
	effect := effects.First(restoreBorrowed(h.Deployment(), h.state.Borrowed), h.unmarkWhere(unneeded), h.removeFailedPod(),
		h.shrinkOthers(target, h.state.Fallback))
	switch {
	case effect == nil:
		return h.proceed(v1alpha1.StepAwaitRelease, h.shutdownTimeout())
	case h.refusedForGood() || h.state.Rescales > rescaleLimit:
		return h.fail(fmt.Sprintf("The pods that block revision %s could not be removed.", target))
	default:
		return h.Apply(effect)
	}
}

// keepsServing reports whether a pod is Ready and will stay. One whose ReplicaSet was just scaled to zero
// is still Ready until that set deletes it, which a frozen set never does.
func (h handover) keepsServing(pod rollout.Pod) bool {
	return pod.Active() && pod.Ready() && (!h.scaledToZero(pod) || h.Deployment().PodIsFrozen(pod))
}

// spareHolder leaves a pod that has become Ready just before it was to be retired. If it is a
// successor that has not proved itself, the next remedy goes back to verifying it.
func (h handover) spareHolder(holder rollout.Pod) step.Result {
	message := fmt.Sprintf("Pod %s is the Ready leader, so it was left alone.", holder.Name)
	if holder.Revision == h.state.Fallback {
		return h.conclude(v1alpha1.OutcomeCancelled, message)
	}
	return h.resumeProbation(holder, v1alpha1.OutcomeCancelled, message)
}

// holderOnProbation returns the holder that a remedy has yet to retire, if its own probation was cut short for that remedy.
func (h handover) holderOnProbation() (rollout.Pod, bool) {
	holder, held := h.lockHolder()
	return holder, held && h.Remedy.Preparing() && holder.Revision == h.state.OtherFallback && holder.Active() && !h.scaledToZero(holder) && !h.Draining
}

// resumeProbation ends the remedy, and starts another that verifies a holder.
func (h handover) resumeProbation(holder rollout.Pod, outcome v1alpha1.Outcome, message string) step.Result {
	next := h.End(outcome, message)
	h = h.continueWith(holder.Revision)
	if h.state.Rehearsal = nil; h.state.OtherFallback == holder.Revision {
		h.state.OtherFallback = ""
	}
	h.Enter(v1alpha1.StepVerify, h.takeoverTimeout(holder.Revision))
	next.Remedy = h.Remedy
	return next
}

func (h handover) lockHolder() (rollout.Pod, bool) {
	lock, _ := h.Lock(h.state.Lock)
	return h.Holder(lock)
}

// shrinkOthers returns the next write that leaves each old ReplicaSet, but for one, only its Ready pods.
func (h handover) shrinkOthers(except, fallback string) effects.Effect {
	deployment := h.Deployment()
	for _, set := range deployment.Old {
		ready := toInt32(len(h.PodsWhere(func(pod rollout.Pod) bool {
			// A pod that is Ready between crashes would keep the old revision from its place.
			return pod.Revision == set.Name && pod.Active() && pod.Ready() && (except != fallback || h.Clock.Health(pod).State == rollout.Working)
		})))
		if set.DeletionTimestamp != nil {
			ready = 0 // Its size has no effect on its pods, but counts in the Deployment's sums.
		}
		effect := effects.Rescale{ReplicaSet: effects.Pin(set), Replicas: ready, Desired: toInt32(deployment.Replicas())}
		switch {
		case set.Name == except || rollout.WantedPods(set) <= ready || slices.ContainsFunc(effect.Removes(h.Snapshot), gate.Protected):
		case set.Name == fallback && ready == 0:
			return effects.First(h.keepFallback(fallback), effect)
		default:
			return effect
		}
	}
	return nil
}
