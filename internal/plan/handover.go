package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// A handover passes a lock or a resource from old pods to new ones. This file has the order of its
// steps. How the old pods go is in recreate.go, heldresource.go and replaceholder.go, how the
// successor is judged in verify.go, and what a new template does to it in retarget.go.

// hand runs a handover's present step.
func (p planner) hand(remedy *v1alpha1.Remedy, verdicts []Verdict) transition {
	p.watchPods(remedy)
	if remedy.Step == v1alpha1.StepFinish {
		return p.finish(remedy)
	}
	if p.Snapshot.Workload().Replicas() == 0 {
		return p.conclude(remedy, v1alpha1.OutcomeCancelled, "The workload was scaled to zero.")
	}
	p.noticeRetirement(remedy)
	if p.Snapshot.Workload().TargetRevision() != remedy.Evidence.TargetRevision {
		if next, decided := p.templateChanged(remedy, verdicts); decided {
			return next
		}
	}

	switch remedy.Step {
	case v1alpha1.StepRemovePod:
		return p.removeTerminatedHolder(remedy, verdicts)
	case v1alpha1.StepRehearse:
		return p.rehearse(remedy, verdicts)
	case v1alpha1.StepRetireStandbys, v1alpha1.StepRetireHolder:
		return p.retire(remedy, verdicts)
	case v1alpha1.StepRetireFailed:
		return p.retireFailed(remedy)
	case v1alpha1.StepAwaitRelease:
		return p.awaitRelease(remedy)
	case v1alpha1.StepRestartWaiters:
		return p.restartWaiters(remedy, v1alpha1.StepVerify)
	case v1alpha1.StepVerify, v1alpha1.StepProbation:
		return p.verify(remedy)
	case v1alpha1.StepUndoPause, v1alpha1.StepUndoRescale, v1alpha1.StepUndoRestartWaiters, v1alpha1.StepUndoVerify:
		return p.undo(remedy)
	default:
		return p.conclude(remedy, v1alpha1.OutcomeCancelled, unknownStep)
	}
}

// preparing reports whether a handover has yet to retire the holder, so that it can be called off.
func preparing(remedy *v1alpha1.Remedy) bool {
	return slices.Contains([]v1alpha1.RemedyStep{
		v1alpha1.StepRemovePod, v1alpha1.StepRehearse, v1alpha1.StepRetireStandbys, v1alpha1.StepRetireHolder,
	}, remedy.Step)
}

// proceed enters a step that needs no verdict, and runs it.
func (p planner) proceed(remedy *v1alpha1.Remedy, step v1alpha1.RemedyStep, timeout time.Duration) transition {
	p.enter(remedy, step, timeout)
	return p.hand(remedy, nil)
}

// conclude settles the outcome. The remedy ends once it has left nothing behind.
func (p planner) conclude(remedy *v1alpha1.Remedy, outcome v1alpha1.Outcome, message string) transition {
	remedy.Handover.Outcome, remedy.Handover.Message = outcome, message
	return p.proceed(remedy, v1alpha1.StepFinish, p.shutdownTimeout())
}

// finish gives the ReplicaSets back to the Deployment, however long that takes, and then frees a Lease that
// a departing pod would otherwise strand.
func (p planner) finish(remedy *v1alpha1.Remedy) transition {
	handover := remedy.Handover
	if effect := firstEffect(p.giveBack(handover.Borrowed), p.unmarkWhere(rollout.Marked)); effect != nil {
		return p.apply(remedy, effect)
	}
	if !p.givenUp(remedy) {
		if effect := firstEffect(p.disown(), p.freeLease(handover)); effect != nil {
			return p.apply(remedy, effect)
		}
		if p.leaseAboutToStrand(handover) {
			return transition{remedy: remedy}
		}
	}
	return p.end(remedy, handover.Outcome, handover.Message)
}

func (p planner) retire(remedy *v1alpha1.Remedy, verdicts []Verdict) transition {
	switch {
	case remedy.Type == v1alpha1.FindingHeldResource:
		return p.takeTurn(remedy, verdicts)
	case p.Snapshot.Deployment != nil:
		return p.retireReplicaSets(remedy, verdicts)
	default:
		return p.retireMembers(remedy, verdicts)
	}
}

// clearance judges the finding again before each pod that goes. It returns a transition if the
// remedy must wait or end; up to here, ending strands nothing.
func (p planner) clearance(remedy *v1alpha1.Remedy, verdicts []Verdict) (Verdict, *transition) {
	stop := func(outcome v1alpha1.Outcome, format string, args ...any) (Verdict, *transition) {
		return Verdict{}, new(p.conclude(remedy, outcome, fmt.Sprintf(format, args...)))
	}
	if p.givenUp(remedy) {
		if remedy.LastError != "" {
			return stop(v1alpha1.OutcomeFailed, "Could not retire the old pods. Remove the cause. The API server said: %s", remedy.LastError)
		}
		return stop(v1alpha1.OutcomeFailed, "Step %s took too long. Check for old pods that are still terminating.", remedy.Step)
	}
	i := slices.IndexFunc(verdicts, func(v Verdict) bool {
		return v.Type == remedy.Type && (v.Pod.UID == remedy.PodUID || v.Type == v1alpha1.FindingHeldResource)
	})
	if i < 0 {
		return stop(v1alpha1.OutcomeCancelled, "The remaining old pods were left alone because the finding no longer holds.")
	}
	wait := verdicts[i].WaitingFor != ""
	for _, veto := range verdicts[i].Vetoes {
		// Retiring the standbys also removes what they proved.
		proofIsGone := veto.Reason == v1alpha1.BlockLockWaitUnproven && p.standbysRetired()
		switch {
		case veto.momentary():
			wait = true
		case !proofIsGone && (!veto.Waivable || !slices.Contains(remedy.Waived, veto.Reason)):
			return stop(v1alpha1.OutcomeCancelled, "The remaining old pods were left alone because of %s.", veto.Reason)
		}
	}
	if wait {
		return Verdict{}, &transition{remedy: remedy}
	}
	return verdicts[i], nil
}

func (p planner) standbysRetired() bool {
	return p.Snapshot.StatefulSet != nil && len(p.Snapshot.OldPods()) == 1
}

// awaitRelease waits until the retired pods are gone, and with them their hold.
func (p planner) awaitRelease(remedy *v1alpha1.Remedy) transition {
	target := remedy.Evidence.TargetRevision
	switch {
	case p.released(remedy.Handover, target) && remedy.Action == v1alpha1.ActionRecreate:
		return p.beginRestart(remedy, target, v1alpha1.StepRestartWaiters)
	case p.released(remedy.Handover, target):
		return p.proceed(remedy, v1alpha1.StepVerify, p.takeoverTimeout(remedy.Handover, target))
	case p.clock.Reached(remedy.Deadline.Time):
		return p.fail(remedy, fmt.Sprintf("The old pods did not let go of %s in time. Check their finalizers and their nodes.", remedy.Evidence.Held))
	default:
		return transition{remedy: remedy}
	}
}

// released reports whether nothing keeps the pods of one revision, the heirs, waiting any more.
func (p planner) released(handover *v1alpha1.Handover, heirs string) bool {
	inOneGo := handover.Lock != nil
	if _, lingering := p.Snapshot.FindPod(func(pod rollout.Pod) bool {
		return pod.Revision != heirs && (pod.Terminating() && !pod.NodeUnreachable || inOneGo && !pod.Finished() && !protected(pod))
	}); lingering {
		return false
	}
	if turn := handover.Turn; turn != nil && len(p.Snapshot.ActivePodsOf(turn.ReplicaSet)) > int(turn.Replicas) {
		return false
	}
	return p.lockIsFree(handover, heirs)
}

// lockIsFree reports whether the lock, if there is one, is the heirs' or can now become theirs.
func (p planner) lockIsFree(handover *v1alpha1.Handover, heirs string) bool {
	lock, held := p.Snapshot.Lock(handover.Lock)
	if _, inherited := p.Snapshot.Leader(handover.Lock, heirs); held && lock.ForLife() && !inherited {
		return false // The garbage collector has yet to remove it.
	}
	return !slices.ContainsFunc(p.strandedLeases(handover), func(lock rollout.Lock) bool { return !p.silent(lock, handover) })
}

// beginRestart picks the waiters to restart. Left alone, they would ask for the lock again only
// after their polling interval, or a crash back-off of up to five minutes.
func (p planner) beginRestart(remedy *v1alpha1.Remedy, heirs string, step v1alpha1.RemedyStep) transition {
	handover := remedy.Handover
	replaceable := p.Snapshot.Deployment == nil || p.admissionRefusal(p.Snapshot.Deployment.Set(heirs)) == ""
	for i := range handover.Pods {
		pod, present := p.Snapshot.PodWithUID(handover.Pods[i].UID)
		handover.Pods[i].Restart = replaceable && handover.Lock != nil && present && pod.Revision == heirs && pod.Launched()
	}
	return p.proceed(remedy, step, stepTimeout)
}

// restartWaiters comes before a Lease is freed, or a waiter could be deleted just after taking it.
// Once they are all terminating, one that still takes it is a pod that this remedy sees go.
func (p planner) restartWaiters(remedy *v1alpha1.Remedy, next v1alpha1.RemedyStep) transition {
	for _, watched := range remedy.Handover.Pods {
		pod, present := p.Snapshot.PodWithUID(watched.UID)
		if !watched.Restart || !present || !pod.Active() || pod.Ready() || pod.NodeUnreachable || protected(pod) || p.givenUp(remedy) {
			continue
		}
		if _, leads := p.Snapshot.Leader(remedy.Handover.Lock, pod.Revision); !leads {
			return p.apply(remedy, DeletePod{Pod: pin(pod)})
		}
	}
	if next == v1alpha1.StepUndoVerify {
		return p.proceed(remedy, next, p.undoVerifyTimeout(remedy.Handover))
	}
	return p.proceed(remedy, next, p.takeoverTimeout(remedy.Handover, remedy.Evidence.TargetRevision))
}

// clearTheWay removes what could still keep the heirs from taking over. A denial is no reason to
// give up, since they may get there by themselves.
func (p planner) clearTheWay(remedy *v1alpha1.Remedy, heirs string) transition {
	if effect := firstEffect(p.freeLease(remedy.Handover), p.retryCreation(heirs)); effect != nil && !remedy.Denied {
		return p.apply(remedy, effect)
	}
	return transition{remedy: remedy}
}

func (p planner) shutdownTimeout() time.Duration {
	var grace time.Duration
	for _, pod := range p.Snapshot.Pods {
		grace = max(grace, pod.GracePeriod())
	}
	return stepTimeout + grace
}
