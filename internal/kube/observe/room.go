package observe

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// readRoom reads the namespace's quotas and LimitRanges. Until a remedy has retired its holder, it also reads which other pods wait for room.
func (o Observer) readRoom(ctx context.Context, q Query, into *rollout.Prerequisites) error {
	here := client.InNamespace(q.Guard.Namespace)
	var quotas corev1.ResourceQuotaList
	var ranges corev1.LimitRangeList
	reads := []func() error{
		func() error { return o.reader.List(ctx, &quotas, here) },
		func() error { return o.reader.List(ctx, &ranges, here) },
	}
	remedy := q.Guard.Status.Remedy
	mayRetire := remedy == nil || remedy.Preparing() || remedy.Handover != nil && remedy.Handover.Turn != nil
	if mayRetire {
		reads = append(reads, func() error { return o.readUnscheduled(ctx, q.Guard.Namespace, &into.Rivals) })
	}
	if remedy == nil {
		reads = append(reads, func() error { return o.readNodePods(ctx, q, into) })
	}
	err := o.runAll(reads...)
	into.Quotas, into.LimitRanges = pointersTo(quotas.Items), pointersTo(ranges.Items)
	if err != nil || !mayRetire {
		return err
	}
	if len(into.Quotas) > 0 {
		var events corev1.EventList
		err := o.reader.List(ctx, &events, here, client.MatchingFields{"reason": "FailedCreate"}, client.Limit(mostEvents))
		into.Rivals.Refusals, into.Rivals.RefusalsKnown = events.Items, err == nil && events.Continue == ""
	}
	neighbours, err := cmp.Or(o.cache, &o).podsIn(ctx, q.Guard.Namespace)
	into.Rivals.Neighbours = withoutPreflights(neighbours)
	return err
}

// readUnscheduled reads the pods without a node. With watchNamespaces it may read only the pods of the
// namespace. The API server answers from its own cache, which has an index by node.
func (o Observer) readUnscheduled(ctx context.Context, namespace string, into *rollout.Rivals) error {
	var pods corev1.PodList
	reader, unscheduled := fromWatchCache{o.reader}, client.MatchingFields{"spec.nodeName": ""}
	err := reader.List(ctx, &pods, unscheduled)
	if into.AllUnscheduled = err == nil; apierrors.IsForbidden(err) {
		err = reader.List(ctx, &pods, unscheduled, client.InNamespace(namespace))
	}
	for _, pod := range pointersTo(withoutPreflights(pods.Items)) {
		if pod.Spec.NodeName == "" { // A reader of files ignores field selectors.
			into.Unscheduled = append(into.Unscheduled, pod)
		}
	}
	return err
}

// readNodePods reads the pods of every namespace on the waiters' nodes. With watchNamespaces it may not.
func (o Observer) readNodePods(ctx context.Context, q Query, into *rollout.Prerequisites) error {
	const mostNodes = 5
	into.NodePods = map[string][]corev1.Pod{}
	for _, waiter := range q.Waiters() {
		node := waiter.Spec.NodeName
		if _, read := into.NodePods[node]; read || node == "" || len(into.NodePods) == mostNodes {
			continue
		}
		var pods corev1.PodList
		if err := (fromWatchCache{o.reader}).List(ctx, &pods, client.MatchingFields{"spec.nodeName": node}); apierrors.IsForbidden(err) {
			return nil
		} else if err != nil {
			return err
		}
		into.NodePods[node] = pods.Items
	}
	return nil
}

func pointersTo[T any](items []T) []*T {
	pointers := make([]*T, len(items))
	for i := range items {
		pointers[i] = &items[i]
	}
	return pointers
}
