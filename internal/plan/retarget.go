package plan

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Once the old pods are retired, a Recreate must end with a revision that works. If the owner
// applies another template meanwhile, the remedy therefore carries on with that one.

// retargetLimit stops a template that keeps changing from putting off the undo for ever.
const retargetLimit = 3

// templateChanged decides what a new template does to a handover. With decided false, the present
// step goes on.
func (p planner) templateChanged(remedy *v1alpha1.Remedy, verdicts []Verdict) (next transition, decided bool) {
	deployment := p.Snapshot.Deployment
	switch {
	case remedy.Action != v1alpha1.ActionRecreate || preparing(remedy):
		return p.conclude(remedy, v1alpha1.OutcomeCancelled, "A new template was applied, and Kubernetes now rolls that out."), true
	case deployment.New == nil:
		return transition{}, false // Its ReplicaSet is still to come, or the Deployment is paused.
	case remedy.Handover.UndoReason != "":
		if p.undoHasWorked(remedy) || !p.targetHasTakenOver(remedy) {
			return transition{}, false
		}
	case p.successors(remedy).enough(rollout.Pod.Ready):
		// The successor serves, so it stays on probation until the next Recreate is due.
		if !slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.Action == v1alpha1.ActionRecreate && v.Due() }) {
			return transition{}, false
		}
		return p.conclude(remedy, v1alpha1.OutcomeCancelled, "A new template was applied, and the guardian now repairs the rollout of that one."), true
	}
	return p.retarget(remedy), true
}

// targetHasTakenOver reports whether an undo must yield to a template that came after the failed one.
func (p planner) targetHasTakenOver(remedy *v1alpha1.Remedy) bool {
	handover, deployment := remedy.Handover, p.Snapshot.Deployment
	if deployment.IsTarget(deployment.Set(handover.Fallback)) || p.Snapshot.ReadyPodsOf(deployment.TargetRevision()) > 0 {
		return true
	}
	if handover.Lock != nil {
		_, leads := p.Snapshot.Leader(handover.Lock, deployment.TargetRevision())
		return leads
	}
	outOfTime := p.clock.Reached(remedy.Deadline.Time)
	return slices.ContainsFunc(p.Snapshot.TargetPods(), func(pod rollout.Pod) bool { return pod.Placed(p.clock) || outOfTime && pod.Spec.NodeName != "" })
}

// retarget ends the remedy and starts its sequel, for the present template and with the same fallback.
func (p planner) retarget(remedy *v1alpha1.Remedy) transition {
	deployment, sequel := p.Snapshot.Deployment, remedy.DeepCopy()
	handover := sequel.Handover
	sequel.Evidence.TargetRevision, sequel.StartedAt = deployment.TargetRevision(), p.now()
	handover.UndoReason, handover.Crashes, handover.Relapses, handover.Rescales = "", 0, 0, 0
	for i := range handover.Pods {
		handover.Pods[i].ExitsAtTakeover = nil
	}
	if deployment.IsTarget(deployment.Set(handover.Fallback)) {
		handover.Fallback = deployment.TargetRevision()
	}
	p.beginRetiringFailed(sequel)
	if handover.Retargets++; handover.Retargets > retargetLimit && handover.Fallback != deployment.TargetRevision() {
		handover.UndoReason = fmt.Sprintf("The template changed %d times while no revision served.", handover.Retargets)
		p.enter(sequel, v1alpha1.StepUndoRescale, p.shutdownTimeout())
	}
	next := p.end(remedy, v1alpha1.OutcomeCancelled, fmt.Sprintf(
		"A new template was applied before the last had proved itself. The guardian carries on with revision %s.", deployment.TargetRevision()))
	next.remedy = sequel
	return next
}

func (p planner) beginRetiringFailed(remedy *v1alpha1.Remedy) {
	if remedy.Handover.Lock == nil {
		// The target takes one more place, and those of the pods that an undo was yet to remove.
		taken := p.Snapshot.PodsWhere(func(pod rollout.Pod) bool {
			return pod.Active() && pod.Ready() && (pod.Revision == remedy.Evidence.TargetRevision || p.frozen(pod))
		})
		remedy.Handover.Turn = &v1alpha1.Turn{Successors: bounded(len(taken) + 1)}
	}
	p.enter(remedy, v1alpha1.StepRetireFailed, stepTimeout)
}

// retireFailed removes the pods of other revisions that do not serve, since they would compete with
// the target's. No policy holds it back: the outage has begun, and this is what ends it.
func (p planner) retireFailed(remedy *v1alpha1.Remedy) transition {
	handover, target := remedy.Handover, remedy.Evidence.TargetRevision
	if holder, held := p.lockHolder(handover); held && holder.Revision != target && holder.Active() && holder.Ready() {
		return p.spareHolder(remedy, holder)
	}
	spent := func(set metav1.Object) bool {
		return rollout.Frozen(set) && (set.GetName() == target || p.Snapshot.ReadyPodsOf(set.GetName()) == 0)
	}
	effect := firstEffect(p.giveBack(handover.Borrowed), p.unmarkWhere(spent), p.removeFailedPod(remedy), p.shrinkOthers(target, handover.Fallback))
	switch {
	case effect == nil:
		return p.proceed(remedy, v1alpha1.StepAwaitRelease, p.shutdownTimeout())
	case p.refused(remedy) || handover.Rescales > rescaleLimit:
		return p.fail(remedy, fmt.Sprintf("The pods in the way of revision %s could not be retired.", target))
	default:
		return p.apply(remedy, effect)
	}
}

// spareHolder leaves a pod that has become Ready just before it was to be retired. If it is a
// successor that has not proved itself, the sequel goes back to verifying it.
func (p planner) spareHolder(remedy *v1alpha1.Remedy, holder rollout.Pod) transition {
	message := fmt.Sprintf("Pod %s leads and is Ready after all, so it was left alone.", holder.Name)
	if holder.Revision == remedy.Handover.Fallback {
		return p.conclude(remedy, v1alpha1.OutcomeCancelled, message)
	}
	next := p.end(remedy, v1alpha1.OutcomeCancelled, message)
	next.remedy = remedy.DeepCopy()
	next.remedy.Evidence.TargetRevision = holder.Revision
	p.enter(next.remedy, v1alpha1.StepVerify, p.takeoverTimeout(remedy.Handover, holder.Revision))
	return next
}

func (p planner) lockHolder(handover *v1alpha1.Handover) (rollout.Pod, bool) {
	lock, _ := p.Snapshot.Lock(handover.Lock)
	return p.Snapshot.Holder(lock)
}

// shrinkOthers returns the next write that leaves each old ReplicaSet, but for one, only its Ready pods.
func (p planner) shrinkOthers(except, fallback string) Effect {
	deployment := p.Snapshot.Deployment
	for _, set := range deployment.Old {
		ready := bounded(p.Snapshot.ReadyPodsOf(set.Name))
		if set.DeletionTimestamp != nil {
			ready = 0 // Its size has no effect on its pods, but counts in the Deployment's sums.
		}
		effect := Rescale{ReplicaSet: pin(set), Replicas: ready, Desired: bounded(deployment.Replicas())}
		switch {
		case set.Name == except || rollout.WantedPods(set) <= ready || slices.ContainsFunc(effect.removes(p.Snapshot), protected):
		case set.Name == fallback && ready == 0:
			return firstEffect(p.keepFallback(fallback), effect)
		default:
			return effect
		}
	}
	return nil
}
