package observe

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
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
	g.evidence.HasAutoscaler = g.hasAutoscaler(ctx, unscheduled)
	g.readRepelled(ctx, unscheduled)
	if g.StatefulSet() != nil || len(unscheduled.Requests()) == 0 {
		return
	}
	const mostMeasured = 5
	for _, old := range g.OldPods() {
		name, intended := old.Spec.NodeName, unscheduled.IntendedNode()
		if _, measured := g.evidence.Free[name]; !measured && name != "" && (intended == "" || intended == name) && len(g.evidence.Free) < mostMeasured {
			g.evidence.Free[name] = g.freeOn(ctx, name)
		}
	}
}

func (g *gatherer) readRepelled(ctx context.Context, unscheduled rollout.Pod) {
	const most = 50
	rules := ptr.Deref(ptr.Deref(unscheduled.Spec.Affinity, corev1.Affinity{}).PodAntiAffinity, corev1.PodAntiAffinity{})
	if len(rules.RequiredDuringSchedulingIgnoredDuringExecution) == 0 || !strings.Contains(unscheduled.SchedulerMessage(), "anti-affinity") {
		return
	}
	var pods corev1.PodList
	selector, err := metav1.LabelSelectorAsSelector(rules.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector)
	if err != nil || g.reader.List(ctx, &pods, client.InNamespace(unscheduled.Namespace),
		client.MatchingLabelsSelector{Selector: selector}, client.Limit(most)) != nil {
		return
	}
	for i := range pods.Items {
		if other := (rollout.Pod{Pod: &pods.Items[i]}); unscheduled.Repels(other) {
			g.evidence.Repelled = append(g.evidence.Repelled, other)
		}
	}
}

// freeOn returns a node's allocatable resources that no pod requests. It returns nil if the node's pods cannot be read, as with watchNamespaces.
func (g *gatherer) freeOn(ctx context.Context, name string) corev1.ResourceList {
	var node corev1.Node
	var pods corev1.PodList
	if g.reader.Get(ctx, types.NamespacedName{Name: name}, &node) != nil || g.reader.List(ctx, &pods, client.MatchingFields{"spec.nodeName": name}) != nil {
		return nil
	}
	if !slices.ContainsFunc(g.evidence.Nodes, func(known *corev1.Node) bool { return known.Name == name }) {
		g.evidence.Nodes = append(g.evidence.Nodes, &node)
	}
	return rollout.Unrequested(&node, pods.Items)
}

// hasAutoscaler looks for a node autoscaler. It ignores the nodes that refuse the pod, since more nodes like them would not help.
func (g *gatherer) hasAutoscaler(ctx context.Context, unscheduled rollout.Pod) bool {
	return HasAutoscaler(ctx, g.reader, slices.DeleteFunc(slices.Clone(g.evidence.Nodes), func(node *corev1.Node) bool {
		return rollout.NodeRefusal(node, unscheduled) != ""
	}))
}

// HasAutoscaler looks for the marks that Karpenter leaves on some nodes, and for the cluster autoscaler's status.
func HasAutoscaler(ctx context.Context, reader client.Reader, nodes []*corev1.Node) bool {
	for _, node := range nodes {
		for _, key := range slices.Concat(slices.Collect(maps.Keys(node.Labels)), slices.Collect(maps.Keys(node.Annotations))) {
			if strings.HasPrefix(key, "karpenter.sh/") || strings.HasPrefix(key, "cluster-autoscaler.kubernetes.io/") {
				return true
			}
		}
	}
	return reader.Get(ctx, types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: "cluster-autoscaler-status"}, configMapMetadata()) == nil
}
