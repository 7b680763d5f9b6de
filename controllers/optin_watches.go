package controllers

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

func (r *optInReconciler) watch(mgr ctrl.Manager) error {
	const workers = 2
	// A relist reports an object that was deleted and created again as an update.
	replaced := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return e.ObjectOld.GetUID() != e.ObjectNew.GetUID() }}
	relabelled := predicate.Or(predicate.LabelChangedPredicate{}, replaced)
	edited := predicate.Or(relabelled, predicate.GenerationChangedPredicate{})
	byWorkload := handler.TypedEnqueueRequestsFromMapFunc(r.workloadsConcerned)
	return builder.TypedControllerManagedBy[workloadKey](mgr).
		Named("optin").
		WithOptions(controllerOptions[workloadKey](workers)).
		Watches(&appsv1.StatefulSet{}, byWorkload, builder.WithPredicates(relabelled)).
		Watches(&appsv1.Deployment{}, byWorkload, builder.WithPredicates(relabelled)).
		Watches(&v1alpha1.RolloutGuard{}, byWorkload, builder.WithPredicates(edited)).
		Watches(&corev1.Namespace{}, handler.TypedEnqueueRequestsFromMapFunc(r.workloadsIn), builder.WithPredicates(relabelled)).
		Complete(r)
}

func (r *optInReconciler) workloadsConcerned(_ context.Context, object client.Object) []workloadKey {
	target, _ := r.cached.WorkloadOf(object)
	keys := []workloadKey{{Namespace: object.GetNamespace(), Kind: target.Kind, Name: target.Name}}
	if _, isGuard := object.(*v1alpha1.RolloutGuard); !isGuard {
		return keys
	}
	// A guard also concerns the workload whose generated name it occupies.
	for _, kind := range []v1alpha1.WorkloadKind{v1alpha1.KindStatefulSet, v1alpha1.KindDeployment} {
		if name, found := strings.CutPrefix(object.GetName(), strings.ToLower(string(kind))+"-"); found {
			keys = append(keys, workloadKey{Namespace: object.GetNamespace(), Kind: kind, Name: name})
		}
	}
	return keys
}

func (r *optInReconciler) workloadsIn(ctx context.Context, namespace client.Object) []workloadKey {
	if !r.watches(namespace.GetName()) {
		return nil
	}
	var statefulSets appsv1.StatefulSetList
	var deployments appsv1.DeploymentList
	for _, list := range []client.ObjectList{&statefulSets, &deployments} {
		logLookup(ctx, r.client.List(ctx, list, client.InNamespace(namespace.GetName()), client.UnsafeDisableDeepCopy))
	}
	keys := make([]workloadKey, 0, len(statefulSets.Items)+len(deployments.Items))
	for i := range statefulSets.Items {
		keys = append(keys, workloadKey{Namespace: namespace.GetName(), Kind: v1alpha1.KindStatefulSet, Name: statefulSets.Items[i].Name})
	}
	for i := range deployments.Items {
		keys = append(keys, workloadKey{Namespace: namespace.GetName(), Kind: v1alpha1.KindDeployment, Name: deployments.Items[i].Name})
	}
	return keys
}
