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
	reader  client.Reader
	indexed bool
}

// Cached reads from a cache that has had AddIndexes. It is cheap, and may be out of date.
func Cached(cache client.Reader) Observer { return Observer{reader: cache, indexed: true} }

// Live reads from the API server.
func Live(server client.Reader) Observer { return Observer{reader: server} }

// IsLive reports whether the observer reads from the API server.
func (o Observer) IsLive() bool { return !o.indexed }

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
	if o.indexed {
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

// NamespaceLabels reads the labels of a Namespace.
func (o Observer) NamespaceLabels(ctx context.Context, name string) (map[string]string, error) {
	var namespace corev1.Namespace
	if err := o.reader.Get(ctx, types.NamespacedName{Name: name}, &namespace); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading Namespace %s: %w", name, err)
	}
	return namespace.Labels, nil
}

// Snapshot reads a guard's workload. A workload that does not exist gives an empty snapshot.
func (o Observer) Snapshot(ctx context.Context, guard *v1alpha1.RolloutGuard) (rollout.Snapshot, error) {
	read := o.statefulSet
	if guard.Spec.TargetRef.Kind == v1alpha1.KindDeployment {
		read = o.deployment
	}
	snapshot, err := read(ctx, types.NamespacedName{Namespace: guard.Namespace, Name: guard.Spec.TargetRef.Name})
	if apierrors.IsNotFound(err) {
		return rollout.Snapshot{}, nil
	}
	if err == nil {
		err = o.addSurroundings(ctx, &snapshot, guard)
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
	pods, err := listOwned(ctx, o, key.Namespace, set.Spec.Selector, []types.UID{set.UID}, podItems)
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
	sets, err := listOwned(ctx, o, key.Namespace, deployment.Spec.Selector, []types.UID{deployment.UID}, replicaSetItems)
	if err != nil {
		return rollout.Snapshot{}, err
	}
	owners := make([]types.UID, len(sets))
	for i, set := range sets {
		owners[i] = set.UID
	}
	pods, err := listOwned(ctx, o, key.Namespace, deployment.Spec.Selector, owners, podItems)
	snapshot := rollout.Snapshot{Deployment: rollout.NewDeployment(deployment, sets)}
	for _, pod := range pods {
		owner := sets[slices.Index(owners, metav1.GetControllerOfNoCopy(pod).UID)]
		snapshot.Pods = append(snapshot.Pods, rollout.Pod{Pod: pod, Revision: owner.Name})
	}
	return snapshot, err
}
