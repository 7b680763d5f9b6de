// Package observe reads the cluster into snapshots, and keeps the cache behind them small.
package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Observer builds snapshots from one reader.
type Observer struct {
	reader client.Reader
	// packed and leases are set for a cache.
	packed *Packed
	leases *LeaseWatch
	// around, if set, reads all but the workload, its pods and the nodes of those that are not Ready.
	around *Observer
	// covers says which namespaces can be read. Nil means all.
	covers func(namespace string) bool
}

// Cached reads from a cache that has had AddIndexes. It is cheap, and may be out of date.
func Cached(cache client.Reader, packed *Packed, leases *LeaseWatch) Observer {
	return Observer{reader: cache, packed: packed, leases: leases}
}

// Live reads from the API server.
func Live(server client.Reader) Observer { return Observer{reader: server} }

// Around leaves to another observer what the removal of one stale pod does not depend on.
func (o Observer) Around(other Observer) Observer {
	o.around = &other
	return o
}

// Within keeps the observer from following a guard's lockRef out of some namespaces.
func (o Observer) Within(covers func(namespace string) bool) Observer {
	o.covers = covers
	return o
}

// IsLive reports whether the observer reads from the API server.
func (o Observer) IsLive() bool { return o.packed == nil }

// Guard reads one guard.
func (o Observer) Guard(ctx context.Context, key types.NamespacedName) (*v1alpha1.RolloutGuard, error) {
	guard := &v1alpha1.RolloutGuard{}
	if err := o.reader.Get(ctx, key, guard); err != nil {
		return nil, fmt.Errorf("reading RolloutGuard %s: %w", key, err)
	}
	return guard, nil
}

// Guards lists the guards of a workload.
func (o Observer) Guards(ctx context.Context, namespace string, target v1alpha1.TargetReference) ([]*v1alpha1.RolloutGuard, error) {
	options := []client.ListOption{client.InNamespace(namespace)}
	if !o.IsLive() {
		options = append(options, client.MatchingFields{indexTarget: target.String()})
	}
	guards, err := o.guards(ctx, options...)
	return slices.DeleteFunc(guards, func(guard *v1alpha1.RolloutGuard) bool { return guard.Spec.TargetRef.String() != target.String() }), err
}

func (o Observer) guards(ctx context.Context, options ...client.ListOption) ([]*v1alpha1.RolloutGuard, error) {
	var list v1alpha1.RolloutGuardList
	if err := o.reader.List(ctx, &list, options...); err != nil {
		return nil, fmt.Errorf("listing RolloutGuards: %w", err)
	}
	guards := make([]*v1alpha1.RolloutGuard, len(list.Items))
	for i := range list.Items {
		guards[i] = &list.Items[i]
	}
	return guards, nil
}

// Namespace reads a Namespace's metadata, which is empty if there is none.
func (o Observer) Namespace(ctx context.Context, name string) (metav1.ObjectMeta, error) {
	var namespace corev1.Namespace
	if err := o.reader.Get(ctx, types.NamespacedName{Name: name}, &namespace); client.IgnoreNotFound(err) != nil {
		return metav1.ObjectMeta{}, fmt.Errorf("reading Namespace %s: %w", name, err)
	}
	return namespace.ObjectMeta, nil
}

// Snapshot reads a guard's workload and its surroundings.
func (o Observer) Snapshot(ctx context.Context, guard *v1alpha1.RolloutGuard) (rollout.Snapshot, error) {
	snapshot, err := o.Workload(ctx, guard)
	if err != nil {
		return snapshot, err
	}
	if err := o.addSurroundings(ctx, &snapshot, guard); err != nil {
		return rollout.Snapshot{}, fmt.Errorf("reading the surroundings of %s: %w", guard.Spec.TargetRef, err)
	}
	return snapshot, nil
}

// Workload reads a guard's workload and its pods. One that does not exist gives an empty snapshot.
func (o Observer) Workload(ctx context.Context, guard *v1alpha1.RolloutGuard) (rollout.Snapshot, error) {
	read := o.statefulSet
	if guard.Spec.TargetRef.Kind == v1alpha1.KindDeployment {
		read = o.deployment
	}
	snapshot, err := read(ctx, types.NamespacedName{Namespace: guard.Namespace, Name: guard.Spec.TargetRef.Name})
	if apierrors.IsNotFound(err) {
		return rollout.Snapshot{}, nil
	}
	if err != nil {
		return rollout.Snapshot{}, fmt.Errorf("reading %s: %w", guard.Spec.TargetRef, err)
	}

	slices.SortFunc(snapshot.Pods, func(a, b rollout.Pod) int { return cmp.Compare(a.Name, b.Name) })
	for _, loop := range guard.Status.CrashLoops {
		if i := slices.IndexFunc(snapshot.Pods, func(pod rollout.Pod) bool { return pod.UID == loop.PodUID }); i >= 0 {
			snapshot.Pods[i].CrashingSince = loop.Since.Time
		}
	}
	return snapshot, nil
}

func (o Observer) statefulSet(ctx context.Context, key types.NamespacedName) (rollout.Snapshot, error) {
	set := &appsv1.StatefulSet{}
	if err := o.reader.Get(ctx, key, set); err != nil {
		return rollout.Snapshot{}, err
	}
	selector, err := metav1.LabelSelectorAsSelector(set.Spec.Selector)
	if err != nil {
		return rollout.Snapshot{}, err
	}
	pods, err := o.ownPods(ctx, ownership{key.Namespace, selector, []types.UID{set.UID}})
	snapshot := rollout.Snapshot{StatefulSet: &rollout.StatefulSet{StatefulSet: set}}
	for _, pod := range pods {
		snapshot.Pods = append(snapshot.Pods, rollout.Pod{Pod: pod, Revision: pod.Labels[appsv1.StatefulSetRevisionLabel]})
	}
	return snapshot, err
}

func (o Observer) deployment(ctx context.Context, key types.NamespacedName) (rollout.Snapshot, error) {
	deployment := &appsv1.Deployment{}
	if err := o.reader.Get(ctx, key, deployment); err != nil {
		return rollout.Snapshot{}, err
	}
	selector, err := metav1.LabelSelectorAsSelector(deployment.Spec.Selector)
	if err != nil {
		return rollout.Snapshot{}, err
	}
	sets, err := o.ownReplicaSets(ctx, ownership{key.Namespace, selector, []types.UID{deployment.UID}})
	if err != nil {
		return rollout.Snapshot{}, err
	}
	owners := make([]types.UID, len(sets))
	for i, set := range sets {
		owners[i] = set.UID
	}
	pods, err := o.ownPods(ctx, ownership{key.Namespace, selector, owners})
	snapshot := rollout.Snapshot{Deployment: rollout.NewDeployment(deployment, sets)}
	for _, pod := range pods {
		owner := sets[slices.Index(owners, metav1.GetControllerOfNoCopy(pod).UID)]
		snapshot.Pods = append(snapshot.Pods, rollout.Pod{Pod: pod, Revision: owner.Name})
	}
	return snapshot, err
}
