package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// The guardian may not create pods, so it cannot ask admission about one in a dry run. Instead a
// Recreate first restarts one new pod, which serves nobody, and sees that a replacement comes.

// beginRecreate enters the first step of a Recreate.
func (p planner) beginRecreate(remedy *v1alpha1.Remedy, v Verdict) {
	waiter, found := p.waiter(v)
	// If pods are known to be refused, a person has approved in spite of that. The waiter is then
	// the only successor there will be.
	if !found || p.admissionRefusal(p.Snapshot.Deployment.New) != "" {
		p.enter(remedy, firstRetirement(remedy), p.shutdownTimeout())
		return
	}
	remedy.Handover.Rehearsal = &v1alpha1.Rehearsal{PodUID: waiter.UID, Pods: bounded(len(p.Snapshot.TargetPods()))}
	p.enter(remedy, v1alpha1.StepRehearse, p.shutdownTimeout()+rollout.StartAllowance(&waiter.Spec)+waiter.InitTime())
}

// waiter returns the pod to restart. A finding that stays open after an undo names none.
func (p planner) waiter(v Verdict) (rollout.Pod, bool) {
	if named, found := p.Snapshot.PodNamed(v.Waiter); found || v.Lock == nil {
		return named, found
	}
	return p.Snapshot.FindPod(func(pod rollout.Pod) bool {
		return pod.Revision == p.Snapshot.Deployment.TargetRevision() && pod.Active() && !pod.Ready() && !pod.NodeUnreachable
	})
}

func firstRetirement(remedy *v1alpha1.Remedy) v1alpha1.RemedyStep {
	if remedy.Handover.Lock == nil {
		return v1alpha1.StepRetireHolder
	}
	return v1alpha1.StepRetireStandbys
}

func (p planner) rehearse(remedy *v1alpha1.Remedy, verdicts []Verdict) transition {
	rehearsal, set := remedy.Handover.Rehearsal, p.Snapshot.Deployment.New
	if waiter, present := p.Snapshot.PodWithUID(rehearsal.PodUID); present && waiter.Active() {
		if _, halt := p.clearance(remedy, verdicts); halt != nil {
			return *halt
		}
		return p.apply(remedy, DeletePod{Pod: pin(waiter)})
	}
	failed := func(reason string) transition {
		return p.conclude(remedy, v1alpha1.OutcomeFailed, fmt.Sprintf(
			"The old pods were left alone, because a new pod that was restarted as a test did not come back: %s. Remove the cause.", reason))
	}
	replacement, found := p.replacement(rehearsal)
	switch halted := p.halted(); {
	case len(halted) > 0:
		return p.conclude(remedy, v1alpha1.OutcomeCancelled, fmt.Sprintf("The old pods were left alone because of %s.", halted[0].Reason))
	case found && p.waitsAgain(remedy, replacement, verdicts):
		p.enter(remedy, firstRetirement(remedy), p.shutdownTimeout())
		return p.hand(remedy, verdicts)
	case found && remedy.Handover.Lock != nil && p.cannotStart(replacement):
		return failed("pod " + replacement.Name + " " + p.clock.Health(replacement).Describe())
	case rollout.CreationRefusal(set) != "":
		return failed(p.admissionRefusal(set))
	case p.clock.Reached(remedy.Deadline.Time):
		return failed("read the Events of ReplicaSet " + set.Name + " and of its pods")
	}
	return p.apply(remedy, p.retryCreation(set.Name)) // The pod that was deleted counts against a quota until it is gone.
}

func (p planner) replacement(rehearsal *v1alpha1.Rehearsal) (rollout.Pod, bool) {
	pods := p.Snapshot.TargetPods()
	if len(pods) == 0 || len(pods) < int(min(rehearsal.Pods, rollout.WantedPods(p.Snapshot.Deployment.New))) {
		return rollout.Pod{}, false
	}
	return slices.MaxFunc(pods, func(a, b rollout.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }), true
}

// waitsAgain reports whether the replacement has come as far as it can while the old pod is there.
func (p planner) waitsAgain(remedy *v1alpha1.Remedy, replacement rollout.Pod, verdicts []Verdict) bool {
	if remedy.Handover.Lock != nil {
		return replacement.Launched()
	}
	return replacement.Launched() || verdictOn(verdicts, remedy.Type) != nil
}

// cannotStart gives the kubelet time for a second try, since one failed pull proves little.
func (p planner) cannotStart(pod rollout.Pod) bool {
	const secondTry = 15 * time.Second
	health := p.clock.Health(pod)
	return health.Broken() && health.State != rollout.Unschedulable && p.clock.Reached(health.Since.Add(secondTry))
}
