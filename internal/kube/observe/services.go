package observe

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

func servicesSource() Source {
	trimService := func(service *corev1.Service) {
		*service = corev1.Service{
			ObjectMeta: identityOf(service),
			Spec:       corev1.ServiceSpec{Selector: service.Spec.Selector, PublishNotReadyAddresses: service.Spec.PublishNotReadyAddresses},
		}
	}
	return Source{
		Input: rollout.InputServices, Needed: func(q Query) bool { return slices.ContainsFunc(q.Pods, rollout.Pod.Ready) }, Read: Observer.readServices,
		Resources: []Resource{resourceOf(corev1.SchemeGroupVersion, trimService, Resource{
			Verbs: getListWatch(), Wakes: WakeStuckGuards, Scan: ScanAll,
			IfForbidden: "a Service without endpoints, or a webhook that needs the old pod, goes unnoticed",
		})},
	}
}

// readServices looks for a Service of the workload that selects no Ready pod, of any workload. No remedy depends on the
// result, so it uses the cache and ignores read errors.
func (o Observer) readServices(ctx context.Context, q Query) (fill, error) {
	from := cmp.Or(o.cache, &o)
	var services corev1.ServiceList
	if from.reader.List(ctx, &services, client.InNamespace(q.Guard.Namespace), client.UnsafeDisableDeepCopy) != nil {
		return nil, nil //nolint:nilerr // See above.
	}
	var ready []labels.Set
	for _, pod := range q.PodsWhere(rollout.Pod.Ready) {
		ready = append(ready, pod.Labels)
	}
	var empty *rollout.EmptyService
	for _, missed := range rollout.MissedServices(q.Workload.GetName(), ready, services.Items) {
		pods, err := from.podsIn(ctx, q.Guard.Namespace)
		if err == nil && !slices.ContainsFunc(pods, func(object corev1.Pod) bool {
			pod := rollout.Pod{Pod: &object}
			return pod.SelectedBy(missed.Service) && pod.Ready()
		}) {
			empty = &missed
			break
		}
	}
	return func(snapshot *rollout.Snapshot) { snapshot.EmptyService = empty }, nil
}

// publishingServices names, for each running member that is not Ready, a Service that sends clients to it all the same.
func (o Observer) publishingServices(ctx context.Context, q Query) (map[types.UID]string, error) {
	pods := q.PodsWhere(func(pod rollout.Pod) bool { return !pod.Ready() && pod.Running() })
	if len(pods) == 0 || q.StatefulSet() == nil {
		return nil, nil //nolint:nilnil // An empty map.
	}
	var services corev1.ServiceList
	err := o.reader.List(ctx, &services, client.InNamespace(q.Guard.Namespace))
	if apierrors.IsForbidden(err) { // A user of the plugin may lack the right.
		err = nil
	}
	published := map[types.UID]string{}
	for _, pod := range pods {
		for i := range services.Items {
			if service := &services.Items[i]; service.Spec.PublishNotReadyAddresses && pod.SelectedBy(service) {
				published[pod.UID] = max(published[pod.UID], service.Name) // The cache lists in no fixed order.
			}
		}
	}
	return published, err
}
