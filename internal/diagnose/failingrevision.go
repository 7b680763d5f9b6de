package diagnose

import (
	"fmt"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// failingRevisionDetector finds a pod of the latest template that holds up the workload. It has no
// remedy, because the pod would come back as it is.
func failingRevisionDetector() Detector {
	return Detector{Type: v1alpha1.FindingFailingRevision, AboutRollout: true, Detect: Input.failingRevision}
}

// failingRevision reports one pod for all, since they share their cause. It prefers one with a definite error.
func (in Input) failingRevision() []Finding {
	if in.found(v1alpha1.FindingLeaderLock) {
		return nil
	}
	target := in.Workload.TargetRevision()
	var found []Finding
	for _, pod := range in.Workload.AwaitedPods(in.Pods, in.Clock) {
		health := in.Clock.Health(pod)
		if pod.Revision != target || !in.stuckFor(health) || health.State == rollout.Unready && !in.hadTimeToStart(pod, health) {
			continue
		}
		if found == nil || health.Broken() && !found[0].Health.Broken() {
			found = []Finding{{
				Pod:      pod,
				Health:   health,
				Since:    health.Since,
				Summary:  fmt.Sprintf("Pod %s %s on revision %s, which is the latest template.", pod.Name, health.Describe(), target),
				Blockers: Vetoes(in.whyRemovalCannotHelp(pod, health)),
			}}
		}
	}
	return found
}

// hadTimeToStart keeps a slow start in an ordinary rollout from being called stuck.
func (in Input) hadTimeToStart(pod rollout.Pod, health rollout.Health) bool {
	return in.Clock.Reached(rollout.Latest(health.Since.Add(in.Policy.StaleRevision.UnreadyAfter), pod.StartupEnds()))
}

func (in Input) whyRemovalCannotHelp(pod rollout.Pod, health rollout.Health) *Veto {
	workload := in.Workload
	veto := &Veto{
		Reason: v1alpha1.BlockSameRevision,
		Advice: "Its replacement would be the same. Read the pod's Events and logs, then fix the template or what the pod depends on.",
		Next:   "Fix the template",
	}
	switch {
	case pod.NodeUnreachable:
		veto = NodeUnreachable(pod)
	case health.State == rollout.Unready:
		veto.Next = "Read the pod's logs"
		if set := in.StatefulSet(); set != nil && !set.Parallel() && len(in.Pods) < set.Replicas() {
			veto.Advice += " If it waits for a quorum, note that OrderedReady creates its peers only once it is Ready: " +
				"use a readiness probe that needs no peers. Or use podManagementPolicy Parallel, which cannot be changed in place: " +
				fmt.Sprintf("run `kubectl delete -n %s statefulset %s --cascade=orphan`, which keeps the pods, and create it again.", set.Namespace, set.Name)
		}
	case workload.CurrentRevision() != workload.TargetRevision():
		veto.Reason = v1alpha1.BlockNewRevisionBroken
		veto.Advice = "Its replacement would fail in the same way. Read the pod's Events and logs, then fix or revert the template."
	}
	return veto
}
