package controllers

import (
	"context"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/observe/releases"
	"github.com/rollout-guardian/rollout-guardian/internal/policy"
)

func cachedKinds(config policy.Config) []client.Object {
	kinds := []client.Object{
		&v1alpha1.RolloutGuard{}, &appsv1.StatefulSet{}, &appsv1.Deployment{}, &appsv1.ReplicaSet{},
		&corev1.Pod{}, &corev1.Node{}, &corev1.Namespace{}, &policyv1.PodDisruptionBudget{},
		&coordinationv1.Lease{}, observe.ConfigMapMetadata(), &corev1.PersistentVolumeClaim{}, &corev1.Service{},
		&admissionv1.ValidatingWebhookConfiguration{}, &admissionv1.MutatingWebhookConfiguration{},
	}
	if config.Fencing.Enabled {
		kinds = append(kinds, &v1alpha1.RolloutFence{}, &admissionv1.ValidatingAdmissionPolicy{}, &admissionv1.ValidatingAdmissionPolicyBinding{})
	}
	return kinds
}

func (r *guardReconciler) watch(mgr ctrl.Manager) error {
	const workers = 8
	byWorkload := handler.EnqueueRequestsFromMapFunc(r.guardsOfWorkload)
	ifStuck, afterStart := handler.EnqueueRequestsFromMapFunc(r.stuckGuardsBeside), builder.WithPredicates(notInitialList())
	byLock, onHandover := handler.EnqueueRequestsFromMapFunc(r.guardsOfLock), builder.WithPredicates(notInitialList(), holderChanged())
	watches := ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.RolloutGuard{}).
		WithOptions(controllerOptions[ctrl.Request](workers)).
		Watches(&v1alpha1.RolloutGuard{}, byWorkload).
		Watches(&appsv1.StatefulSet{}, byWorkload).
		Watches(&appsv1.Deployment{}, byWorkload).
		Watches(&appsv1.ReplicaSet{}, byWorkload).
		Watches(&corev1.Pod{}, byWorkload).
		Watches(&policyv1.PodDisruptionBudget{}, ifStuck, afterStart).
		Watches(&corev1.Service{}, ifStuck, afterStart).
		Watches(&admissionv1.ValidatingWebhookConfiguration{}, ifStuck, afterStart).
		Watches(&admissionv1.MutatingWebhookConfiguration{}, ifStuck, afterStart).
		Watches(&coordinationv1.Lease{}, byLock, onHandover).
		WatchesMetadata(observe.ConfigMapMetadata(), byLock, onHandover).
		Watches(&corev1.Node{}, handler.EnqueueRequestsFromMapFunc(r.guardsOnNode), builder.WithPredicates(notInitialList(), nodeReadinessChanged()))
	if r.config.Fencing.Enabled {
		watches.Watches(&v1alpha1.RolloutFence{}, handler.EnqueueRequestsFromMapFunc(r.guardsBehind), afterStart).
			Watches(&admissionv1.ValidatingAdmissionPolicy{}, ifStuck, afterStart).
			Watches(&admissionv1.ValidatingAdmissionPolicyBinding{}, ifStuck, afterStart)
	}
	if r.releases != nil {
		watches.WatchesRawSource(source.Func(r.followReleases))
	}
	return watches.Complete(r)
}

// followReleases gathers changes for a moment, since a loop makes several each second.
func (r *guardReconciler) followReleases(ctx context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
	r.releases.OnChange(func(change releases.Change) {
		delay := 2 * time.Second
		if change.Urgent {
			delay = 20 * time.Millisecond
		}
		guards, err := r.cached.GuardsIn(ctx, change.Namespace)
		for _, request := range requestsFor(ctx, guards, err) {
			queue.AddAfter(request, delay)
		}
	})
	return nil
}

func (r *guardReconciler) guardsBehind(ctx context.Context, fence client.Object) []ctrl.Request {
	guards, err := r.cached.GuardsIn(ctx, fencedNamespace(fence))
	return requestsFor(ctx, guards, err)
}

func (r *guardReconciler) guardsOfWorkload(ctx context.Context, object client.Object) []ctrl.Request {
	target, found := r.cached.WorkloadOf(ctx, object)
	if !found {
		return nil
	}
	guards, err := r.cached.Guards(ctx, object.GetNamespace(), target)
	return requestsFor(ctx, guards, err)
}

// stuckGuardsBeside returns the guards that have a finding in an object's namespace, or anywhere if
// it has none. A guard that is just storing its first finding is woken by that write.
func (r *guardReconciler) stuckGuardsBeside(ctx context.Context, object client.Object) []ctrl.Request {
	guards, err := r.cached.StuckGuards(ctx, object.GetNamespace())
	return requestsFor(ctx, guards, err)
}

func (r *guardReconciler) guardsOfLock(ctx context.Context, lock client.Object) []ctrl.Request {
	guards, err := r.cached.GuardsSeeingLocksIn(ctx, lock.GetNamespace())
	return requestsFor(ctx, guards, err)
}

func requestsFor(ctx context.Context, guards []*v1alpha1.RolloutGuard, err error) []ctrl.Request {
	logLookup(ctx, err)
	requests := make([]ctrl.Request, len(guards))
	for i, guard := range guards {
		requests[i].NamespacedName = client.ObjectKeyFromObject(guard)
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

// notInitialList is for a workload's surroundings. At the start every guard is reconciled anyway.
func notInitialList() predicate.Predicate {
	return predicate.Funcs{CreateFunc: func(e event.CreateEvent) bool { return !e.IsInInitialList }}
}

// holderChanged keeps renewals, and ConfigMaps that are no locks, from causing work.
func holderChanged() predicate.Predicate {
	holder := func(object client.Object) string {
		lock, _ := observe.LockOf(object, true)
		return string(lock.Owner) + lock.Identity
	}
	return predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool { return holder(e.Object) != "" },
		DeleteFunc: func(e event.DeleteEvent) bool { return holder(e.Object) != "" },
		UpdateFunc: func(e event.UpdateEvent) bool { return holder(e.ObjectOld) != holder(e.ObjectNew) },
	}
}

// nodeReadinessChanged keeps heartbeats from causing work.
func nodeReadinessChanged() predicate.Predicate {
	ready := func(object client.Object) bool {
		node, ok := object.(*corev1.Node)
		return ok && observe.NodeReady(node)
	}
	return predicate.Funcs{
		UpdateFunc: func(e event.UpdateEvent) bool { return ready(e.ObjectOld) != ready(e.ObjectNew) },
	}
}

// logLookup is all that a map function can do with an error.
func logLookup(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		ctrl.LoggerFrom(ctx).Error(err, "Could not tell from the cache whom a change concerns; it is picked up with the next change")
	}
}
