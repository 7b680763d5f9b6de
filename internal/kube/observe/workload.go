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
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

func workloadSource() (source Source) {
	for _, kind := range rollout.Kinds() {
		source.Resources = append(source.Resources, Resource{
			GroupVersionKind: appsv1.SchemeGroupVersion.WithKind(string(kind.Name)),
			New:              func() client.Object { return kind.New() },
			Trim:             func(object client.Object) error { return trimWorkload(kind, object) },
			Verbs:            getListWatch(), Wakes: WakeGuardsOfWorkload, Scan: ScanAll,
		})
	}
	source.Resources = append(source.Resources,
		resourceOf(corev1.SchemeGroupVersion, trimPod, Resource{Verbs: listWatch(), Wakes: WakeGuardsOfWorkload, Scan: ScanTroubled}),
		resourceOf[appsv1.ReplicaSet](appsv1.SchemeGroupVersion, nil, Resource{
			Trim: trimReplicaSet, Verbs: getListWatch(), Wakes: WakeGuardsOfWorkload, Scan: ScanTroubled,
		}))
	return source
}

// Workload reads a guard's workload and its pods. It returns an empty snapshot if the workload does not exist.
func (o Observer) Workload(ctx context.Context, guard *v1alpha1.RolloutGuard) (rollout.Snapshot, error) {
	kind, known := rollout.KindNamed(guard.Spec.TargetRef.Kind)
	if !known {
		return rollout.Snapshot{}, nil
	}
	snapshot, err := o.workload(ctx, kind, types.NamespacedName{Namespace: guard.Namespace, Name: guard.Spec.TargetRef.Name})
	if apierrors.IsNotFound(err) {
		return rollout.Snapshot{}, nil
	}
	if err == nil {
		snapshot.Preflight, err = o.preflight(ctx, guard)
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

func (o Observer) workload(ctx context.Context, kind rollout.Kind, key types.NamespacedName) (snapshot rollout.Snapshot, err error) {
	object := kind.New()
	if err := o.reader.Get(ctx, key, object); err != nil {
		return snapshot, err
	}
	var owned rollout.Owned
	workload := kind.Wrap(object, owned)
	selector, err := metav1.LabelSelectorAsSelector(workload.Selector())
	if err != nil {
		return snapshot, err
	}
	if kind.UsesReplicaSets {
		if owned.ReplicaSets, err = o.ownReplicaSets(ctx, ownership{key.Namespace, selector, []types.UID{object.GetUID()}}); err != nil {
			return snapshot, err
		}
		workload = kind.Wrap(object, owned)
	}
	if owned.Pods, err = o.ownPods(ctx, ownership{key.Namespace, selector, workload.PodOwners()}); !kind.UsesReplicaSets {
		workload = kind.Wrap(object, owned)
	}
	if snapshot.Workload = workload; o.IsLive() {
		snapshot.Read = rollout.InputWholeObjects
	}
	for _, pod := range owned.Pods {
		snapshot.Pods = append(snapshot.Pods, rollout.Pod{Pod: pod, Revision: workload.RevisionOf(pod)})
	}
	return snapshot, err
}
