package observe

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type pointerTo[T any] interface {
	*T
	client.Object
}

type lister[T any] func(context.Context, client.Reader, ...client.ListOption) ([]T, error)

func podItems(ctx context.Context, reader client.Reader, options ...client.ListOption) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := reader.List(ctx, &list, options...)
	return list.Items, err
}

func replicaSetItems(ctx context.Context, reader client.Reader, options ...client.ListOption) ([]appsv1.ReplicaSet, error) {
	var list appsv1.ReplicaSetList
	err := reader.List(ctx, &list, options...)
	return list.Items, err
}

// listOwned returns the objects that match a workload's selector and whose controller is one of
// owners. Labels alone are not enough: anybody can copy those.
func listOwned[T any, P pointerTo[T]](
	ctx context.Context, o Observer, namespace string, selector *metav1.LabelSelector, owners []types.UID, list lister[T],
) ([]P, error) {
	matching, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return nil, err
	}
	queries := []client.ListOption{client.MatchingLabelsSelector{Selector: matching}}
	if o.indexed {
		queries = nil
		for _, owner := range owners {
			queries = append(queries, client.MatchingFields{indexController: string(owner)})
		}
	}

	var owned []P
	for _, query := range queries {
		items, err := list(ctx, o.reader, client.InNamespace(namespace), query, client.UnsafeDisableDeepCopy)
		if err != nil {
			return nil, err
		}
		for i := range items {
			item := P(&items[i])
			controller := metav1.GetControllerOfNoCopy(item)
			if controller != nil && slices.Contains(owners, controller.UID) && matching.Matches(labels.Set(item.GetLabels())) {
				owned = append(owned, item)
			}
		}
	}
	return owned, nil
}
