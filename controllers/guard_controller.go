package controllers

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/act"
	"github.com/rollout-guardian/rollout-guardian/internal/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/observe/releases"
	"github.com/rollout-guardian/rollout-guardian/internal/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/report"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// safetyNet is when to look again after a write. The write's own watch event normally comes first.
const safetyNet = time.Second

// guardReconciler takes one guard through observe, diagnose, plan, record and act.
type guardReconciler struct {
	client       client.Client
	cached, live observe.Observer
	// releases is nil unless Helm releases are watched.
	releases *releases.Watch
	actor    act.Actor
	config   policy.Config
	// home is the controller's own namespace, or "" outside a pod.
	home     string
	draining bool
	leases   *observe.LeaseWatch
	rate     *rateLedger
	recorder events.EventRecorder
	metrics  *report.Metrics
}

// Reconcile implements reconcile.Reconciler.
func (r *guardReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	lookAgain, err := r.reconcile(ctx, request.NamespacedName)
	switch {
	case apierrors.IsNotFound(err):
		r.metrics.Forget(request.NamespacedName)
		r.rate.leave(request.NamespacedName)
		r.leases.Follow(request.NamespacedName, nil)
		return ctrl.Result{}, nil
	case apierrors.IsConflict(err):
		return ctrl.Result{RequeueAfter: safetyNet}, nil
	case err != nil || lookAgain.IsZero():
		return ctrl.Result{}, err
	default:
		return ctrl.Result{RequeueAfter: max(time.Until(lookAgain), time.Millisecond), Priority: new(0)}, nil
	}
}

func (r *guardReconciler) reconcile(ctx context.Context, key types.NamespacedName) (lookAgain time.Time, err error) {
	guard, err := r.cached.Guard(ctx, key)
	if err != nil {
		return time.Time{}, err
	}
	review, err := r.decide(ctx, guard)
	if apierrors.IsForbidden(err) {
		if stored, err := r.store(ctx, guard, report.Forbidden(guard, err)); err == nil { // Otherwise the retry stores it.
			r.metrics.Observe(stored)
		}
	}
	if err != nil {
		r.rate.leave(key)
		return time.Time{}, err
	}
	decision := review.Decision
	if guard, err = r.record(ctx, review); err != nil {
		if decision.Starts && apierrors.IsConflict(err) {
			r.rate.refund(plan.Start{Namespace: key.Namespace, At: review.Now})
		}
		return time.Time{}, err
	}

	defer r.announce(ctx, review, guard) // Only what is stored is announced, and the effect need not wait for that.
	lookAgain = rollout.Earliest(review.Diagnosis.LookAgain, decision.LookAgain)
	if effect := decision.NextEffect(); effect != nil {
		lookAgain = time.Now().Add(safetyNet)
		guard, err = r.act(ctx, guard, effect)
	}
	if err == nil && !decision.MustFinish() {
		_, err = r.setFinalizer(ctx, guard, controllerutil.RemoveFinalizer)
	}
	return lookAgain, err
}

func (r *guardReconciler) record(ctx context.Context, review report.Review) (guard *v1alpha1.RolloutGuard, err error) {
	if guard = review.Guard; review.Decision.MustFinish() {
		if guard, err = r.setFinalizer(ctx, guard, controllerutil.AddFinalizer); err != nil {
			return nil, err
		}
	}
	return r.store(ctx, guard, review.Status())
}

func (r *guardReconciler) announce(ctx context.Context, review report.Review, stored *v1alpha1.RolloutGuard) {
	audience := []runtime.Object{stored}
	if workload := review.Snapshot.Object(); workload != nil {
		audience = append(audience, workload)
	}
	for _, event := range review.Events() {
		ctrl.LoggerFrom(ctx).Info(event.Note, "reason", event.Reason)
		event.Record(r.recorder, audience...)
	}
	r.metrics.Observe(stored, review.Decision.Records()...)
}

func (r *guardReconciler) setFinalizer(
	ctx context.Context, guard *v1alpha1.RolloutGuard, change func(client.Object, string) (changed bool),
) (*v1alpha1.RolloutGuard, error) {
	updated := guard.DeepCopy()
	if !change(updated, v1alpha1.FinalizerRemedy) {
		return guard, nil
	}
	if err := r.client.Patch(ctx, updated, client.MergeFromWithOptions(guard, client.MergeFromWithOptimisticLock{})); err != nil {
		return nil, fmt.Errorf("changing the finalizer: %w", err)
	}
	return updated, nil
}

// store fails with a conflict if the guard has changed since it was read. That lock is what
// keeps a stale cache, or a second leader, from starting a remedy twice.
func (r *guardReconciler) store(
	ctx context.Context, guard *v1alpha1.RolloutGuard, status v1alpha1.RolloutGuardStatus,
) (*v1alpha1.RolloutGuard, error) {
	if equality.Semantic.DeepEqual(guard.Status, status) {
		return guard, nil
	}
	updated := guard.DeepCopy()
	status.DeepCopyInto(&updated.Status)
	if err := r.client.Status().Update(ctx, updated); err != nil {
		return nil, fmt.Errorf("storing the status: %w", err)
	}
	return updated, nil
}

func (r *guardReconciler) act(ctx context.Context, guard *v1alpha1.RolloutGuard, effect plan.Effect) (*v1alpha1.RolloutGuard, error) {
	failure := r.actor.Run(ctx, guard.Namespace, effect)
	if failure == nil {
		return r.store(ctx, guard, plan.AfterSuccess(guard.Status, effect))
	}
	if act.Overtaken(failure) {
		return guard, nil
	}
	answer := report.Shorten(failure.Error(), v1alpha1.MaxMessageLength)
	ctrl.LoggerFrom(ctx).Info("The API server did not accept a step of a remedy", "effect", fmt.Sprintf("%T", effect), "answer", answer)
	return r.store(ctx, guard, plan.AfterFailure(guard.Status, effect, answer, act.Denied(failure), time.Now()))
}
