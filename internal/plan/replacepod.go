package plan

import (
	"fmt"
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// The Evict and Delete remedies: remove one pod, then see its replacement appear.

func removal(action v1alpha1.Action, pod string) string {
	if action == v1alpha1.ActionEvict {
		return "evict " + pod
	}
	return "delete " + pod
}

func removalEffect(action v1alpha1.Action, pod rollout.Pod) Effect {
	if action == v1alpha1.ActionDelete {
		return DeletePod{Pod: pin(pod)}
	}
	return EvictPod{Pod: pin(pod)}
}

// removePod judges the pod afresh each time: a stored intent is no licence to act on a pod that
// has recovered, or under a policy that has changed.
func (p planner) removePod(remedy *v1alpha1.Remedy, verdicts []Verdict) transition {
	pod, present := p.Snapshot.PodWithUID(remedy.PodUID)
	if !present || pod.Terminating() {
		timeout := stepTimeout
		if present {
			timeout += pod.GracePeriod()
		}
		p.enter(remedy, v1alpha1.StepAwaitReplacement, timeout)
		return p.awaitReplacement(remedy)
	}

	verdict, because := p.reconsider(remedy, verdicts)
	expired := p.givenUp(remedy)
	switch {
	case expired && remedy.LastError != "":
		return p.end(remedy, v1alpha1.OutcomeFailed, fmt.Sprintf(
			"Could not %s. Remove the cause, or do it by hand. The API server said: %s", removal(remedy.Action, pod.Name), remedy.LastError))
	case because != "":
		return p.end(remedy, v1alpha1.OutcomeCancelled, fmt.Sprintf("Pod %s was left alone because %s.", pod.Name, because))
	case expired:
		return p.end(remedy, v1alpha1.OutcomeCancelled, fmt.Sprintf("Pod %s was left alone because the decision to remove it expired.", pod.Name))
	case verdict.WaitingFor != "":
		return transition{remedy: remedy}
	default:
		return p.apply(remedy, removalEffect(remedy.Action, pod))
	}
}

// reconsider finds the present verdict on a remedy's finding, or says why the remedy is off.
func (p planner) reconsider(remedy *v1alpha1.Remedy, verdicts []Verdict) (verdict Verdict, because string) {
	i := slices.IndexFunc(verdicts, func(v Verdict) bool { return v.Type == remedy.Type && v.Pod.UID == remedy.PodUID })
	switch {
	case p.Snapshot.Workload().TargetRevision() != remedy.Evidence.TargetRevision:
		return Verdict{}, "the template changed"
	case i < 0:
		return Verdict{}, "the finding no longer holds"
	case !verdicts[i].Allowed():
		return Verdict{}, fmt.Sprintf("it is now blocked by %v", verdicts[i].BlockedBy())
	case verdicts[i].Action != remedy.Action:
		return Verdict{}, "the action changed"
	default:
		return verdicts[i], ""
	}
}

// awaitReplacement does not wait for the replacement to be Ready: that can take hours, and the
// StatefulSet controller is in charge again from the moment that it exists.
func (p planner) awaitReplacement(remedy *v1alpha1.Remedy) transition {
	set := p.Snapshot.StatefulSet
	pod, present := p.Snapshot.PodNamed(remedy.Pod)
	replaced := present && pod.UID != remedy.PodUID
	_, wanted := set.Position(remedy.Pod)
	switch {
	case replaced && (pod.Revision == remedy.Evidence.TargetRevision || pod.Revision == set.TargetRevision()):
		return p.end(remedy, v1alpha1.OutcomeSucceeded, fmt.Sprintf("Pod %s was replaced and is now on revision %s.", pod.Name, pod.Revision))
	case !wanted:
		return p.end(remedy, v1alpha1.OutcomeCancelled, fmt.Sprintf("Pod %s was removed, and the StatefulSet has since been scaled down.", remedy.Pod))
	case replaced && set.StatusIsCurrent():
		return p.end(remedy, v1alpha1.OutcomeFailed, fmt.Sprintf(
			"Pod %s came back on revision %s, not %s. Check the StatefulSet's update strategy.", pod.Name, pod.Revision, set.TargetRevision()))
	case !p.clock.Reached(remedy.Deadline.Time):
		return transition{remedy: remedy}
	case present && !replaced:
		return p.end(remedy, v1alpha1.OutcomeFailed, fmt.Sprintf("Pod %s is still terminating. Check its finalizers and its node.", pod.Name))
	default:
		return p.end(remedy, v1alpha1.OutcomeFailed, fmt.Sprintf(
			"Pod %s was removed, but no replacement on the target revision appeared. Read the StatefulSet's Events.", remedy.Pod))
	}
}
