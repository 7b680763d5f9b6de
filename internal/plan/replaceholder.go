package plan

import (
	"fmt"
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// retireMembers removes a StatefulSet's old pods one at a time, and the holder last, so that the
// lock can only pass to the target revision.
func (p planner) retireMembers(remedy *v1alpha1.Remedy, verdicts []Verdict) transition {
	holder, present := p.Snapshot.PodWithUID(remedy.PodUID)
	if remedy.Step == v1alpha1.StepRetireHolder && (!present || holder.Terminating()) {
		return p.proceed(remedy, v1alpha1.StepAwaitRelease, p.shutdownTimeout())
	}
	if _, halt := p.clearance(remedy, verdicts); halt != nil {
		return *halt
	}
	if _, leaving := p.Snapshot.FindPod(func(pod rollout.Pod) bool { return pod.Terminating() && !pod.NodeUnreachable }); leaving {
		return transition{remedy: remedy}
	}
	next, step := holder, v1alpha1.StepRetireHolder
	if standbys := slices.DeleteFunc(p.Snapshot.OldPods(), holder.Is); len(standbys) > 0 {
		next, step = standbys[len(standbys)-1], v1alpha1.StepRetireStandbys
	}
	if remedy.Step != step {
		p.enter(remedy, step, p.shutdownTimeout())
	}
	return p.applyAfresh(remedy, removalEffect(remedy.Action, next), p.shutdownTimeout())
}

// removeTerminatedHolder deletes the pod, and the garbage collector or freeLease does the rest.
func (p planner) removeTerminatedHolder(remedy *v1alpha1.Remedy, verdicts []Verdict) transition {
	pod, present := p.Snapshot.PodWithUID(remedy.PodUID)
	if present && !pod.Terminating() {
		if _, halt := p.clearance(remedy, verdicts); halt != nil {
			return *halt
		}
		return p.apply(remedy, DeletePod{Pod: pin(pod)})
	}
	lock, held := p.Snapshot.Lock(remedy.Handover.Lock)
	stranded := slices.ContainsFunc(p.strandedLeases(remedy.Handover), func(l rollout.Lock) bool { return l.UID == lock.UID })
	switch {
	case !present && (!held || lock.Owner != remedy.PodUID && !stranded):
		return p.conclude(remedy, v1alpha1.OutcomeSucceeded, fmt.Sprintf("Pod %s is gone and no longer holds %s.", remedy.Pod, remedy.Evidence.Held))
	case p.givenUp(remedy):
		return p.conclude(remedy, v1alpha1.OutcomeFailed, fmt.Sprintf(
			"Pod %s was deleted, but still holds %s. Check the finalizers of both.", remedy.Pod, remedy.Evidence.Held))
	default:
		return p.clearTheWay(remedy, remedy.Evidence.TargetRevision)
	}
}
