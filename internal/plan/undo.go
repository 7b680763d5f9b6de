package plan

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// The undo of a Recreate is a handover in the other direction. No veto applies to it.
//
// Scaling the old set up is not enough, because the broken successor keeps the lock. The
// Deployment must be paused, or its controller grows the new set again; its strategy must be
// Recreate, or a paused controller still shares replicas between the sets; and its history limit
// must be high, or it deletes the old set.

const resumed = "somebody resumed the Deployment"

// refused is givenUp for an undo, which time alone must not end: the controller may have been down.
func (p planner) refused(remedy *v1alpha1.Remedy) bool {
	return remedy.LastError != "" && p.givenUp(remedy)
}

func (p planner) undoPause(remedy *v1alpha1.Remedy) transition {
	handover, deployment := remedy.Handover, p.Snapshot.Deployment
	switch sent := handover.Borrowed.Paused != nil && deployment.Generation > handover.Borrowed.Generation; {
	case deployment.Set(handover.Fallback) == nil:
		return p.abandonUndo(remedy, "its ReplicaSet no longer exists")
	case sent && deployment.Spec.Paused:
		return p.proceed(remedy, v1alpha1.StepUndoRescale, p.shutdownTimeout())
	case p.refused(remedy) || sent && p.clock.Reached(remedy.Deadline.Time):
		return p.abandonUndo(remedy, "the Deployment could not be paused")
	default:
		return p.apply(remedy, p.borrowForUndo(handover))
	}
}

func (p planner) undoRescale(remedy *v1alpha1.Remedy) transition {
	handover, deployment := remedy.Handover, p.Snapshot.Deployment
	if deployment.Set(handover.Fallback) == nil {
		return p.abandonUndo(remedy, "its ReplicaSet no longer exists")
	}
	effect := p.rescaleToFallback(handover.Fallback)
	switch {
	case effect != nil && !deployment.Spec.Paused:
		return p.abandonUndo(remedy, resumed)
	case effect != nil && p.refused(remedy):
		return p.abandonUndo(remedy, "the ReplicaSets could not be scaled")
	case effect != nil && deployment.StatusIsCurrent():
		return p.applyAfresh(remedy, effect, p.shutdownTimeout())
	case effect == nil && (p.released(handover, handover.Fallback) || p.clock.Reached(remedy.Deadline.Time)):
		return p.beginRestart(remedy, handover.Fallback, v1alpha1.StepUndoRestartWaiters)
	default:
		return transition{remedy: remedy}
	}
}

// rescaleToFallback returns the next change that leaves only the fallback's set with replicas.
// It grows that set first: with no set active, the controller would fill the new one.
func (p planner) rescaleToFallback(revision string) Effect {
	deployment := p.Snapshot.Deployment
	fallback, replicas := deployment.Set(revision), bounded(deployment.Replicas())
	if rollout.WantedPods(fallback) != replicas || fallback.Annotations[rollout.AnnotationDesiredReplicas] != strconv.Itoa(int(replicas)) {
		// While the new set is fully available, even a paused controller empties all others. It
		// goes by this annotation, and restores it by itself.
		if _, annotated := deployment.New.Annotations[rollout.AnnotationDesiredReplicas]; annotated && rollout.WantedPods(deployment.New) == replicas {
			return Rescale{ReplicaSet: pin(deployment.New), Replicas: replicas}
		}
		return Rescale{ReplicaSet: pin(fallback), Replicas: replicas, Desired: &replicas}
	}
	for _, set := range deployment.Sets() {
		if set != fallback && rollout.WantedPods(set) > 0 {
			return Rescale{ReplicaSet: pin(set), Desired: &replicas}
		}
	}
	return nil
}

func (p planner) undoRestartWaiters(remedy *v1alpha1.Remedy) transition {
	if !p.Snapshot.Deployment.Spec.Paused {
		return p.abandonUndo(remedy, resumed)
	}
	return p.restartWaiters(remedy, v1alpha1.StepUndoVerify)
}

// undoVerifyTimeout has a floor: a short verifyTimeout is a judgement on new revisions, not on the
// one that worked.
func (p planner) undoVerifyTimeout(handover *v1alpha1.Handover) time.Duration {
	return max(stepTimeout, p.verifyTimeout()) + p.expiryWait(handover, handover.Fallback)
}

// undoVerify waits for the old pods to be Ready, so that the resumed rollout spares them.
func (p planner) undoVerify(remedy *v1alpha1.Remedy) transition {
	handover := remedy.Handover
	heirs, needed, _ := p.successors(handover, handover.Fallback)
	ready := slices.DeleteFunc(slices.Clone(heirs), func(pod rollout.Pod) bool { return !pod.Ready() })
	switch {
	case len(ready) >= needed:
		return p.conclude(remedy, v1alpha1.OutcomeUndone, fmt.Sprintf(
			"%s Revision %s was brought back. Fix or revert the template.", handover.UndoReason, handover.Fallback))
	case !p.Snapshot.Deployment.Spec.Paused:
		return p.abandonUndo(remedy, resumed)
	case p.freeLease(handover) != nil && !p.refused(remedy):
		return p.applyAfresh(remedy, p.freeLease(handover), p.undoVerifyTimeout(handover))
	case p.clock.Reached(remedy.Deadline.Time):
		return p.abandonUndo(remedy, "its pods did not become Ready in time")
	default:
		return p.clearTheWay(remedy, handover.Fallback)
	}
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
	if undone == nil || deployment == nil || deployment.StatusIsCurrent() && deployment.TargetRevision() != undone.Revision {
		return nil
	}
	lock, _ := p.Snapshot.Lock(undone.Lock)
	leader, leads := p.Snapshot.Leader(undone.Lock, undone.Revision)
	if leads && p.Snapshot.Proven(leader, lock.AcquiredAt, p.clock) || undone.Lock == nil && len(p.Snapshot.OldPods()) == 0 {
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
