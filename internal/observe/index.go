package observe

import (
	"context"
	"errors"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

const (
	indexTarget        = "target"
	indexController    = "controller"
	indexStuck         = "stuck"
	indexFailed        = "failed"
	indexLockNamespace = "lockNamespace"
	indexNode          = "node"
	indexOwned         = "owned"
)

// AddIndexes prepares a cache for Cached.
func AddIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	return errors.Join(
		indexer.IndexField(ctx, &v1alpha1.RolloutGuard{}, indexTarget, keyed(func(guard *v1alpha1.RolloutGuard) string {
			return guard.Spec.TargetRef.String()
		})),
		indexer.IndexField(ctx, &v1alpha1.RolloutGuard{}, indexStuck, keyed(func(guard *v1alpha1.RolloutGuard) string {
			return strconv.FormatBool(len(guard.Status.Findings) > 0)
		})),
		indexer.IndexField(ctx, &corev1.PersistentVolumeClaim{}, indexOwned, keyed(func(claim *corev1.PersistentVolumeClaim) string {
			if len(claim.OwnerReferences) == 0 {
				return ""
			}
			return "true"
		})),
		indexer.IndexField(ctx, &v1alpha1.RolloutGuard{}, indexLockNamespace, lockNamespaces),
		indexer.IndexField(ctx, &v1alpha1.RolloutGuard{}, indexFailed, keyed(func(guard *v1alpha1.RolloutGuard) string {
			return strconv.FormatBool(slices.ContainsFunc(guard.Status.History, func(record v1alpha1.RemedyRecord) bool { return record.Outcome.IsFailure() }))
		})),
	)
}

func keyed[T client.Object](key func(T) string) client.IndexerFunc {
	return func(object client.Object) []string {
		if typed, ok := object.(T); ok && key(typed) != "" {
			return []string{key(typed)}
		}
		return nil
	}
}

func lockNamespaces(object client.Object) []string {
	namespaces := []string{object.GetNamespace()}
	if guard, ok := object.(*v1alpha1.RolloutGuard); ok {
		for _, lock := range guard.KnownLocks() {
			namespaces = append(namespaces, lock.Namespace)
		}
	}
	return namespaces
}

// WorkloadOf names the workload that an object is or belongs to. It goes by names, which is
// enough to wake a guard and never enough to act. It needs a Cached observer.
func (o Observer) WorkloadOf(object client.Object) (target v1alpha1.TargetReference, found bool) {
	switch typed := object.(type) {
	case *v1alpha1.RolloutGuard:
		return typed.Spec.TargetRef, true
	case *appsv1.StatefulSet:
		return v1alpha1.TargetReference{Kind: v1alpha1.KindStatefulSet, Name: typed.Name}, true
	case *appsv1.Deployment:
		return v1alpha1.TargetReference{Kind: v1alpha1.KindDeployment, Name: typed.Name}, true
	}

	controller := metav1.GetControllerOfNoCopy(object)
	if controller == nil {
		return target, false
	}
	if controller.Kind == "ReplicaSet" {
		set, cached := o.packed.replicaSet(object.GetNamespace(), controller.Name)
		if !cached || len(set.OwnerReferences) == 0 {
			return target, false // The ReplicaSet's own event will wake the guard.
		}
		controller = &set.OwnerReferences[0]
	}
	kind := v1alpha1.WorkloadKind(controller.Kind)
	return v1alpha1.TargetReference{Kind: kind, Name: controller.Name}, kind == v1alpha1.KindStatefulSet || kind == v1alpha1.KindDeployment
}

// PodsOn lists the identities of a node's pods. It needs a Cached observer.
func (o Observer) PodsOn(node string) (pods []client.Object) {
	for _, pod := range find(o.packed.pods, indexNode, node) {
		pods = append(pods, pod)
	}
	return pods
}

// GuardsIn lists the guards of a namespace. Its results must not be modified.
func (o Observer) GuardsIn(ctx context.Context, namespace string) ([]*v1alpha1.RolloutGuard, error) {
	return o.guards(ctx, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
}

// StuckGuards lists the guards with findings in a namespace, or in all for "". It needs a Cached
// observer, and its results must not be modified.
func (o Observer) StuckGuards(ctx context.Context, namespace string) ([]*v1alpha1.RolloutGuard, error) {
	return o.guards(ctx, client.InNamespace(namespace), client.MatchingFields{indexStuck: "true"}, client.UnsafeDisableDeepCopy)
}

// GuardsSeeingLocksIn lists, as StuckGuards does, the guards that read a namespace's locks.
func (o Observer) GuardsSeeingLocksIn(ctx context.Context, namespace string) ([]*v1alpha1.RolloutGuard, error) {
	return o.guards(ctx, client.MatchingFields{indexLockNamespace: namespace}, client.UnsafeDisableDeepCopy)
}

// FailedGuards lists, as StuckGuards does, the guards that have a failure in their history.
func (o Observer) FailedGuards(ctx context.Context, namespace string) ([]*v1alpha1.RolloutGuard, error) {
	return o.guards(ctx, client.InNamespace(namespace), client.MatchingFields{indexFailed: "true"}, client.UnsafeDisableDeepCopy)
}
