package controllers

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/observe"
)

func cachedKinds() []client.Object {
	return []client.Object{
		&v1alpha1.RolloutGuard{}, &appsv1.StatefulSet{}, &appsv1.Deployment{}, &appsv1.ReplicaSet{},
		&corev1.Pod{}, &corev1.Node{}, &corev1.Namespace{}, &policyv1.PodDisruptionBudget{},
	}
}

func (r *guardReconciler) watch(mgr ctrl.Manager) error {
	const workers = 8
	byWorkload := handler.EnqueueRequestsFromMapFunc(r.guardsOfWorkload)
	return ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.RolloutGuard{}).
		WithOptions(controllerOptions[ctrl.Request](workers)).
		Watches(&v1alpha1.RolloutGuard{}, byWorkload).
		Watches(&appsv1.StatefulSet{}, byWorkload).
		Watches(&appsv1.Deployment{}, byWorkload).
		Watches(&appsv1.ReplicaSet{}, byWorkload).
		Watches(&corev1.Pod{}, byWorkload).
		Watches(&policyv1.PodDisruptionBudget{}, handler.EnqueueRequestsFromMapFunc(r.stuckGuardsBeside)).
		Watches(&corev1.Node{}, handler.EnqueueRequestsFromMapFunc(r.guardsOnNode), builder.WithPredicates(nodeReadinessChanged())).
		Complete(r)
}

func (r *guardReconciler) guardsOfWorkload(ctx context.Context, object client.Object) []ctrl.Request {
	target, found := r.cached.WorkloadOf(ctx, object)
	if !found {
		return nil
	}
	guards, err := r.cached.Guards(ctx, object.GetNamespace(), target)
	logLookup(ctx, err)
	requests := make([]ctrl.Request, len(guards))
	for i, guard := range guards {
		requests[i].NamespacedName = client.ObjectKeyFromObject(guard)
	}
	return requests
}

// stuckGuardsBeside returns the guards that have a finding in an object's namespace. A guard that
// is just storing its first finding is woken by that write.
func (r *guardReconciler) stuckGuardsBeside(ctx context.Context, object client.Object) []ctrl.Request {
	var guards v1alpha1.RolloutGuardList
	logLookup(ctx, r.client.List(ctx, &guards, client.InNamespace(object.GetNamespace()), client.UnsafeDisableDeepCopy))
	var requests []ctrl.Request
	for i := range guards.Items {
		if guard := &guards.Items[i]; len(guard.Status.Findings) > 0 {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(guard)})
		}
	}
	return requests
}

func (r *guardReconciler) guardsOnNode(ctx context.Context, node client.Object) []ctrl.Request {
	pods, err := r.cached.PodsOn(ctx, node.GetName())
	logLookup(ctx, err)
	var requests []ctrl.Request
	for i := range pods {
		requests = append(requests, r.guardsOfWorkload(ctx, &pods[i])...)
	}
	return requests
}

// nodeReadinessChanged keeps heartbeats from causing work.
func nodeReadinessChanged() predicate.Predicate {
	ready := func(object client.Object) bool {
		node, ok := object.(*corev1.Node)
		return ok && observe.NodeReady(node)
	}
	return predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool { return !e.IsInInitialList },
		UpdateFunc: func(e event.UpdateEvent) bool { return ready(e.ObjectOld) != ready(e.ObjectNew) },
	}
}

// logLookup is all that a map function can do with an error.
func logLookup(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		ctrl.LoggerFrom(ctx).Error(err, "Could not tell from the cache whom a change concerns; it is picked up with the next change")
	}
}
