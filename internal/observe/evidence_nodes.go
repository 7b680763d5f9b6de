package observe

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// readNodes reads why the nodes do not take a pod, and how much room an old pod would leave.
func (g *gatherer) readNodes(ctx context.Context, unscheduled rollout.Pod) {
	if g.evidence.Nodes != nil {
		return
	}
	var nodes corev1.NodeList
	g.evidence.AllNodes = g.worked("Nodes", g.reader.List(ctx, &nodes, client.Limit(mostNodes))) && nodes.Continue == "" && len(nodes.Items) > 0
	for i := range nodes.Items {
		g.evidence.Nodes = append(g.evidence.Nodes, &nodes.Items[i])
	}
	if g.StatefulSet() != nil || !strings.Contains(unscheduled.SchedulerMessage(), "Insufficient") && !unscheduled.LacksADevice() {
		return
	}
	const mostMeasured = 5
	for _, old := range g.OldPods() {
		name, intended := old.Spec.NodeName, unscheduled.IntendedNode()
		if _, measured := g.evidence.Free[name]; !measured && name != "" && (intended == "" || intended == name) && len(g.evidence.Free) < mostMeasured {
			g.evidence.Free[name] = g.freeOn(ctx, name)
		}
	}
	if len(g.evidence.Free) > 0 && g.Deployment() != nil {
		g.readUnscheduled(ctx)
	}
}

// freeOn returns nil if the node's pods cannot be read, as with watchNamespaces.
func (g *gatherer) freeOn(ctx context.Context, name string) corev1.ResourceList {
	var node corev1.Node
	var pods corev1.PodList
	if g.reader.Get(ctx, types.NamespacedName{Name: name}, &node) != nil || g.reader.List(ctx, &pods, client.MatchingFields{"spec.nodeName": name}) != nil {
		return nil
	}
	if !slices.ContainsFunc(g.evidence.Nodes, func(known *corev1.Node) bool { return known.Name == name }) {
		g.evidence.Nodes = append(g.evidence.Nodes, &node)
	}
	free := node.Status.Allocatable.DeepCopy()
	for i := range pods.Items {
		pod := rollout.Pod{Pod: &pods.Items[i]}
		for resource, requested := range pod.Requests() {
			if left, known := free[resource]; known && pod.Spec.NodeName == name && !pod.Finished() {
				left.Sub(requested)
				free[resource] = left
			}
		}
	}
	return free
}

// readUnscheduled reads the pods that might take the room which an old pod leaves.
func (g *gatherer) readUnscheduled(ctx context.Context) {
	const most = 200
	var pods corev1.PodList
	err := g.reader.List(ctx, &pods, client.MatchingFields{"spec.nodeName": ""}, client.Limit(most))
	g.evidence.UnscheduledKnown = err == nil && pods.Continue == ""
	for i := range pods.Items {
		if pod := &pods.Items[i]; pod.Spec.NodeName == "" {
			g.evidence.Unscheduled = append(g.evidence.Unscheduled, pod)
		}
	}
}
