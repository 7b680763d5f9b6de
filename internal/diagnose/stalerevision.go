package diagnose

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// staleRevision finds failing pods of an earlier template that hold up a StatefulSet.
func (e examination) staleRevision() []Finding {
	if e.StatefulSet == nil {
		return nil
	}
	target := e.StatefulSet.TargetRevision()
	var findings []Finding
	for _, pod := range e.blockingMembers() {
		// A pod without the label was not made by the controller, so nothing is known about it.
		if pod.Revision == target || pod.Revision == "" {
			continue
		}
		if health := e.clock.Health(pod); e.stuckFor(health) {
			findings = append(findings, Finding{
				Type:   v1alpha1.FindingStaleRevision,
				Pod:    pod,
				Health: health,
				Since:  health.Since,
				Summary: fmt.Sprintf("Pod %s %s on revision %s, and StatefulSet %s is not replacing it with revision %s.",
					pod.Name, health.Describe(), pod.Revision, e.StatefulSet.Name, target),
			})
		}
	}
	return findings
}

// blockingMembers returns the unavailable pods that the StatefulSet controller waits for. Under
// OrderedReady that is only the lowest: a higher pod, once removed, would not be created again.
func (e examination) blockingMembers() []rollout.Pod {
	set := e.StatefulSet
	if !set.Predictable() {
		return nil
	}
	members := set.Members(e.Pods)
	var blocking []rollout.Pod
	for expected, position := range slices.Sorted(maps.Keys(members)) {
		if !set.Parallel() && position != expected {
			break // The controller is creating a lower pod.
		}
		pod := members[position]
		if pod.Available(set.MinReady(), e.clock) && e.clock.Health(pod).State == rollout.Working {
			continue
		}
		// The controller replaces a finished or terminating pod itself, unless its node never answers.
		if pod.Active() || pod.NodeUnreachable {
			blocking = append(blocking, pod)
		}
		if !set.Parallel() {
			break
		}
	}
	return blocking
}
