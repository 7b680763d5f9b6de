package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// The undo of a Recreate puts the rollout back where it was stuck: the old ReplicaSet at the size
// that the Deployment keeps anyway, and a new pod waiting. It never writes to the Deployment, so no
// owner can revert it and it is in no owner's way. No policy holds it back.

// rescaleLimit ends a fight with something that keeps scaling a ReplicaSet back.
const rescaleLimit = 100

// refused is givenUp for an undo, which time alone must not end: the controller may have been down.
func (p planner) refused(remedy *v1alpha1.Remedy) bool {
	return remedy.LastError != "" && p.givenUp(remedy)
}

// undo checks the ReplicaSets at every step, since an autoscaler or the owner can change them at any time.
func (p planner) undo(remedy *v1alpha1.Remedy) transition {
	handover := remedy.Handover
	if p.undoHasWorked(remedy) {
		if !p.countsAreCurrent(handover.Fallback) && !p.clock.Reached(remedy.Deadline.Add(p.Snapshot.Deployment.MinReady())) {
			return transition{remedy: remedy}
		}
		return p.conclude(remedy, v1alpha1.OutcomeUndone, fmt.Sprintf(
			"%s Revision %s was brought back. Fix or revert the template.", handover.UndoReason, handover.Fallback))
	}
	if obstacle := p.undoObstacle(remedy); obstacle != "" {
		return p.abandonUndo(remedy, obstacle)
	}
	if effect := p.nextUndoWrite(remedy); effect != nil {
		if p.refused(remedy) {
			return p.abandonUndo(remedy, "a write was refused")
		}
		return p.applyAfresh(remedy, effect, max(p.shutdownTimeout(), p.undoVerifyTimeout(handover)))
	}
	switch outOfTime := p.clock.Reached(remedy.Deadline.Time); {
	case remedy.Step == v1alpha1.StepUndoRestartWaiters:
		return p.restartWaiters(remedy, v1alpha1.StepUndoVerify)
	case remedy.Step != v1alpha1.StepUndoVerify && (outOfTime || p.failedPodsAreGone(remedy)):
		return p.beginRestart(remedy, handover.Fallback, v1alpha1.StepUndoRestartWaiters)
	case remedy.Step != v1alpha1.StepUndoVerify:
		return transition{remedy: remedy}
	case p.freeLease(handover) != nil && !p.refused(remedy):
		return p.applyAfresh(remedy, p.freeLease(handover), p.undoVerifyTimeout(handover))
	case outOfTime:
		return p.abandonUndo(remedy, "its pods did not become Ready in time")
	default:
		return p.clearTheWay(remedy, handover.Fallback)
	}
}

// undoHasWorked reports whether the old revision serves again.
func (p planner) undoHasWorked(remedy *v1alpha1.Remedy) bool {
	handover := remedy.Handover
	if handover.Lock != nil {
		leader, leads := p.Snapshot.Leader(handover.Lock, handover.Fallback)
		// After a new template, the Deployment may have scaled that pod's set to zero a moment ago.
		return leads && leader.Ready() && !p.doomed(leader)
	}
	return len(p.removablePods(remedy)) == 0 && p.Snapshot.ReadyPodsOf(handover.Fallback) > 0 && p.readyPods() >= p.Snapshot.Deployment.MinAvailable()
}

// countsAreCurrent reports whether the ReplicaSets' status counts every Ready pod of the fallback as
// available, and no pod that has gone. The Deployment controller goes by those counts, so until then
// it may still scale the fallback down.
func (p planner) countsAreCurrent(fallback string) bool {
	return !slices.ContainsFunc(p.Snapshot.Deployment.Sets(), func(set *appsv1.ReplicaSet) bool {
		counted, ready := int(set.Status.AvailableReplicas), p.Snapshot.ReadyPodsOf(set.Name)
		return counted > ready || set.Name == fallback && counted < ready
	})
}

// undoObstacle completes "could not be brought back, because ...", or returns "".
func (p planner) undoObstacle(remedy *v1alpha1.Remedy) string {
	handover, deployment := remedy.Handover, p.Snapshot.Deployment
	holder, held := p.lockHolder(handover)
	switch fallback := deployment.Set(handover.Fallback); {
	case fallback == nil || fallback.DeletionTimestamp != nil:
		return "its ReplicaSet no longer exists"
	case deployment.MinAvailable() == 0 && !deployment.Spec.Paused && !p.stillBorrowed(handover.Borrowed).strategy:
		return "the Deployment's strategy now keeps no old pod"
	case held && holder.Revision != handover.Fallback && holder.Active() && protected(holder):
		return fmt.Sprintf("pod %s holds the lock and has opted out or owns a claim", holder.Name)
	case handover.Rescales > rescaleLimit:
		return "something keeps changing the size of the ReplicaSets"
	case p.Snapshot.Prerequisites != nil && len(p.Snapshot.ActivePodsOf(fallback.Name)) == 0 && freeze(deployment.Set(remedy.Evidence.TargetRevision)) != nil:
		// The way back can be lost after it was checked. A successor that works at times is then better than none.
		return cmp.Or(p.admissionRefusal(fallback), p.missingReference(fallback))
	default:
		return ""
	}
}

// nextUndoWrite removes the failed pods before it grows the old ReplicaSet, because the Deployment
// would shrink that again for each failed pod that is Ready for a moment.
func (p planner) nextUndoWrite(remedy *v1alpha1.Remedy) Effect {
	handover, deployment := remedy.Handover, p.Snapshot.Deployment
	if !deployment.Spec.Paused && p.stillBorrowed(handover.Borrowed).strategy {
		return p.giveBack(handover.Borrowed) // Under the borrowed strategy, the Deployment would remove every old pod.
	}
	return firstEffect(freeze(deployment.Set(remedy.Evidence.TargetRevision)), p.removeFailedPod(remedy), p.restoreSizes(remedy))
}

// removeFailedPod takes the holder of a lock last, or a standby would inherit it. With a resource
// some pods may still serve, and those go one at a time, while no other is missing.
func (p planner) removeFailedPod(remedy *v1alpha1.Remedy) Effect {
	pods := p.removablePods(remedy)
	holder, held := p.lockHolder(remedy.Handover)
	if i := slices.IndexFunc(pods, func(pod rollout.Pod) bool { return !pod.Ready() && (!held || !pod.Is(holder)) }); i >= 0 {
		return DeletePod{Pod: pin(pods[i])}
	}
	if len(pods) == 0 || remedy.Handover.Lock == nil && p.readyPods() < p.Snapshot.Deployment.MinAvailable() {
		return nil
	}
	return DeletePod{Pod: pin(pods[0])}
}

// removablePods are those of the revision that is being undone, and of any that an earlier undo froze.
func (p planner) removablePods(remedy *v1alpha1.Remedy) []rollout.Pod {
	return p.Snapshot.PodsWhere(func(pod rollout.Pod) bool {
		failed := p.frozen(pod)
		if pod.Revision == remedy.Evidence.TargetRevision {
			failed = remedy.Handover.UndoReason != ""
		}
		return failed && pod.Active() && !pod.NodeUnreachable && !protected(pod)
	})
}

func (p planner) readyPods() int {
	return len(p.Snapshot.PodsWhere(func(pod rollout.Pod) bool { return pod.Active() && pod.Ready() }))
}

// restoreSizes returns the next write that gives the fallback's ReplicaSet as many pods as the
// Deployment controller lets it keep.
func (p planner) restoreSizes(remedy *v1alpha1.Remedy) Effect {
	deployment := p.Snapshot.Deployment
	fallback, failed := deployment.Set(remedy.Handover.Fallback), deployment.Set(remedy.Evidence.TargetRevision)
	grow := Rescale{ReplicaSet: pin(fallback), Desired: bounded(deployment.Replicas())}
	if rollout.Detached(fallback) {
		grow.Owners = ownersWith(fallback, true)
	}
	if deployment.Spec.Paused {
		// A paused Deployment shares its replicas among the sets that have any, so leave only this one.
		if grow.Replicas = max(1, rollout.WantedPods(fallback)); rollout.WantedPods(fallback) == 0 || grow.Owners != nil {
			return grow
		}
		if replicasOf(failed) > 0 {
			return Rescale{ReplicaSet: pin(failed), Desired: grow.Desired}
		}
		return nil
	}
	if effect := p.shrinkOthers(fallback.Name, fallback.Name); effect != nil {
		return effect
	}
	size := bounded(deployment.MinAvailable())
	for _, set := range deployment.Sets() {
		switch set {
		case fallback:
		case deployment.New:
			size -= set.Status.AvailableReplicas
		default:
			size -= rollout.WantedPods(set)
		}
	}
	if grow.Replicas = max(size, rollout.WantedPods(fallback)); size > rollout.WantedPods(fallback) || size > 0 && grow.Owners != nil {
		return grow
	}
	return nil
}

// failedPodsAreGone reports whether the old pods could take over now.
func (p planner) failedPodsAreGone(remedy *v1alpha1.Remedy) bool {
	_, lingering := p.Snapshot.FindPod(func(pod rollout.Pod) bool {
		return pod.Revision == remedy.Evidence.TargetRevision && pod.Terminating() && !pod.NodeUnreachable
	})
	return !lingering && replicasOf(p.Snapshot.Deployment.Set(remedy.Handover.Fallback)) > 0 && p.lockIsFree(remedy.Handover, remedy.Handover.Fallback)
}

// undoVerifyTimeout has a floor: a short verifyTimeout is a judgement on new revisions, not on the
// one that worked.
func (p planner) undoVerifyTimeout(handover *v1alpha1.Handover) time.Duration {
	timeout := max(stepTimeout, p.takeoverTimeout(handover, handover.Fallback))
	if fallback := p.Snapshot.Deployment.Set(handover.Fallback); fallback != nil {
		timeout = max(timeout, rollout.StartAllowance(&fallback.Spec.Template.Spec)+time.Duration(handover.InitSeconds)*time.Second)
	}
	return timeout
}

func (p planner) abandonUndo(remedy *v1alpha1.Remedy, because string) transition {
	message := fmt.Sprintf("%s Revision %s could not be brought back, because %s. The workload may be down: revert its template.",
		remedy.Handover.UndoReason, remedy.Handover.Fallback, because)
	if remedy.LastError != "" {
		message += " The API server said: " + remedy.LastError
	}
	return p.conclude(remedy, v1alpha1.OutcomeFailed, message)
}

// undoneAtTarget keeps the memory of an undo for as long as that revision is the target and has
// not proven itself after all.
func (p planner) undoneAtTarget() *v1alpha1.Undone {
	undone, deployment := p.Guard.Status.Undone, p.Snapshot.Deployment
	if undone == nil || deployment == nil || p.targetIsKnown() && deployment.TargetRevision() != undone.Revision {
		return nil
	}
	lock, _ := p.Snapshot.Lock(undone.Lock)
	leader, leads := p.Snapshot.Leader(undone.Lock, undone.Revision)
	if leads && p.Snapshot.Proven(leader, lock.AcquiredAt, p.clock) || undone.Lock == nil && len(p.Snapshot.OldPods()) == 0 && p.targetWorks() {
		return nil
	}
	return undone
}

// undoneAfter updates that memory when a remedy ends.
func (p planner) undoneAfter(remedy *v1alpha1.Remedy, outcome v1alpha1.Outcome) *v1alpha1.Undone {
	switch handover := remedy.Handover; {
	case remedy.Action != v1alpha1.ActionRecreate || outcome == v1alpha1.OutcomeCancelled:
		return p.undone
	case outcome == v1alpha1.OutcomeSucceeded:
		return nil
	case handover.UndoReason == "":
		return p.undone
	default:
		return &v1alpha1.Undone{Revision: remedy.Evidence.TargetRevision, Fallback: handover.Fallback, Lock: handover.Lock, Since: remedy.Since}
	}
}
