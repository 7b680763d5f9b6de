package observe

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// readReleaseNeighbours reads the Services, Jobs and pods that may belong to the release, for as long as a remedy can still be called off.
func (o Observer) readReleaseNeighbours(ctx context.Context, q Query, into *rollout.Prerequisites) error {
	var services corev1.ServiceList
	var events corev1.EventList
	here, limit := client.InNamespace(q.Guard.Namespace), client.Limit(10*mostEvents) // A busy CronJob leaves many Events.
	remedy := q.Guard.Status.Remedy
	var reads []func() error
	var filters []client.ListOption
	if remedy == nil || remedy.Preparing() {
		reads = append(reads, func() error {
			err := o.reader.List(ctx, &services, here)
			if into.ServicesUnread = apierrors.IsForbidden(err); into.ServicesUnread { // A user of the plugin may lack the right.
				return nil
			}
			return err
		})
	}
	if remedy == nil {
		filters = q.relatedPodFilters(into.Rivals.Neighbours)
		reads = append(reads, func() error {
			err := o.reader.List(ctx, &events, here, limit, client.MatchingFields{"involvedObject.kind": "Job", "reason": "SuccessfulCreate"})
			into.JobEventsUnread = err != nil || events.Continue != ""
			return nil //nolint:nilerr // The gate decides whether the Events matter.
		})
	}
	related := make([]corev1.PodList, len(filters))
	for i, filter := range filters {
		reads = append(reads, func() error { return fromWatchCache{o.reader}.List(ctx, &related[i], here, filter) })
	}
	err := o.runAll(reads...)
	into.Services, into.JobEvents = services.Items, events.Items
	for i := range related {
		into.RelatedPods = append(into.RelatedPods, withoutPreflights(related[i].Items)...)
	}
	return err
}

// relatedPodFilters selects the pods of Jobs, the pods with the workload's release label, and the newest pod of each other workload
// that runs the same program. The neighbours come from the cache, which lacks their commands.
func (q Query) relatedPodFilters(neighbours []corev1.Pod) []client.ListOption {
	const mostSiblings = 8
	filters := []client.ListOption{client.HasLabels{"job-name"}}
	if len(q.Pods) == 0 {
		return filters
	}
	if label := q.Pods[0].ApplicationLabel(); len(label) > 0 {
		filters = append(filters, client.MatchingLabels(label))
	}
	newestFirst := func(a, b *corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) }
	owners := map[types.UID]bool{}
	for _, pod := range slices.SortedFunc(slices.Values(pointersTo(neighbours)), newestFirst) {
		owner := metav1.GetControllerOfNoCopy(pod)
		if _, own := q.PodWithUID(pod.UID); own || owner == nil || owners[owner.UID] || !q.Pods[0].RunsTheProgramOf(rollout.Pod{Pod: pod}) {
			continue
		}
		filters, owners[owner.UID] = append(filters, client.MatchingFields{"metadata.name": pod.Name}), true
		if len(owners) == mostSiblings {
			break
		}
	}
	return filters
}
