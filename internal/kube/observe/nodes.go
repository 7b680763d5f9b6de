package observe

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

func nodesSource() Source {
	return Source{
		Input: rollout.InputNodes, Needed: Query.inTrouble, Read: Observer.readNodes,
		Resources: []Resource{resourceOf(corev1.SchemeGroupVersion, trimNode, Resource{
			ClusterScoped: true, Verbs: getListWatch(), Wakes: WakeGuardsOfNode, Scan: ScanTroubled, IfForbidden: "all are taken to be Ready",
		})},
	}
}

func (o Observer) readNodes(ctx context.Context, q Query) (fill, error) {
	hasUnreadyPod := map[string]bool{}
	for _, pod := range q.Pods {
		hasUnreadyPod[pod.Spec.NodeName] = hasUnreadyPod[pod.Spec.NodeName] || !pod.Ready()
	}
	delete(hasUnreadyPod, "")
	unreachable, whole := map[string]bool{}, map[string]*corev1.Node{}
	for name, unready := range hasUnreadyPod {
		from := o.orCache()
		if unready {
			from = o
		}
		var node corev1.Node
		err := from.reader.Get(ctx, types.NamespacedName{Name: name}, &node)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		unreachable[name] = !NodeReady(&node) && !errors.Is(err, ErrNotRead)
		if err == nil && from.IsLive() {
			whole[name] = &node
		}
	}
	return func(snapshot *rollout.Snapshot) {
		for i := range snapshot.Pods {
			pod := &snapshot.Pods[i]
			pod.NodeUnreachable = unreachable[pod.Spec.NodeName]
			if node := whole[pod.Spec.NodeName]; node != nil {
				pod.NodeChange = rollout.NodeChange(node, *pod, snapshot.Workload.Template())
			}
		}
	}, nil
}

// NodeReady reports whether a node's kubelet answers and works.
func NodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
}

func trimNode(node *corev1.Node) {
	*node = corev1.Node{
		ObjectMeta: identityOf(node),
		Status: corev1.NodeStatus{Conditions: slices.Clone(slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type != corev1.NodeReady
		}))},
	}
}
