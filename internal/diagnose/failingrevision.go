package diagnose

import (
	"fmt"
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// failingRevision finds a pod of the present template that holds up the workload. One pod stands
// for all, since they share their cause: one with a definite error, if there is one.
func (e examination) failingRevision() []Finding {
	target := e.Workload().TargetRevision()
	var found []Finding
	for _, pod := range e.awaitedPods() {
		health := e.clock.Health(pod)
		if pod.Revision != target || !e.stuckFor(health) || health.State == rollout.Unready && !e.outOfPatience(pod, health) {
			continue
		}
		if found == nil || health.Broken() && !found[0].Health.Broken() {
			found = []Finding{{
				Type:    v1alpha1.FindingFailingRevision,
				Pod:     pod,
				Health:  health,
				Since:   health.Since,
				Summary: fmt.Sprintf("Pod %s %s on revision %s, which is the present template.", pod.Name, health.Describe(), target),
			}}
		}
	}
	return found
}

// awaitedPods returns the pods on which the workload's progress may depend.
func (e examination) awaitedPods() []rollout.Pod {
	if e.StatefulSet != nil {
		return e.blockingMembers()
	}
	pods := e.TargetPods()
	rolledOut := e.Deployment.CurrentRevision() == e.Deployment.TargetRevision()
	if rolledOut && slices.ContainsFunc(pods, rollout.Pod.Ready) {
		return nil // One sick pod of a working Deployment holds nothing up.
	}
	return pods
}

// outOfPatience keeps a slow start in an ordinary rollout from being called stuck.
func (e examination) outOfPatience(pod rollout.Pod, health rollout.Health) bool {
	return e.clock.Reached(rollout.Latest(health.Since.Add(e.policy.StaleRevision.UnreadyAfter), pod.StartupEnds()))
}
