package gate

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file checks whether a Recreate could cost another workload a pod. A ReplicaSet replaces a restarted waiter
// while the waiter still shuts down, so for a moment the Deployment needs room for one more pod.

// wouldPreempt vetoes restarting a waiter whose replacement might get its room from a pod of a lower priority.
func (g Gate) wouldPreempt(waiter rollout.Pod) *diagnose.Veto {
	node := waiter.Spec.NodeName
	if g.Guard.Status.Remedy != nil || !g.Read.Has(rollout.InputPrerequisites) || node == "" || !waiter.MayPreempt() {
		return nil
	}
	neighbours, measured := g.Prerequisites.NodePods[node]
	i := slices.IndexFunc(g.Prerequisites.Nodes, func(known *corev1.Node) bool { return known.Name == node })
	if measured && i >= 0 && waiter.FitsIn(rollout.Unrequested(g.Prerequisites.Nodes[i], neighbours)) {
		return nil
	}
	// A priority above the default can preempt on any node. Otherwise look for a pod with work to lose: a
	// ReplicaSet's pod below the default priority is usually a placeholder that is meant to be preempted.
	if waiter.Priority() <= 0 && !slices.ContainsFunc(slices.Concat(neighbours, g.Prerequisites.Rivals.Neighbours), func(object corev1.Pod) bool {
		other := rollout.Pod{Pod: &object}
		return other.Active() && other.Spec.NodeName != "" && other.Priority() < waiter.Priority() && (comesAndGoes(object) || len(other.LocalVolumes()) > 0)
	}) {
		return nil
	}
	room := "has no room for its replacement meanwhile"
	if !measured {
		room = "may have no room for its replacement meanwhile (the node's pods could not be read)"
	}
	g.Clock.WakeAt(g.Clock.Now().Add(LookAgain))
	return &diagnose.Veto{
		Reason: v1alpha1.VetoWouldPreempt,
		Advice: fmt.Sprintf("The remedy would restart pod %s, and node %s %s. Kubernetes could then preempt a pod of a lower priority. "+
			"Make room on that node, or check that such pods can be interrupted.", waiter.Name, node, room),
		Next:     "Make room on the node",
		Waivable: true,
	}
}
