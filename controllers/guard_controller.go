package controllers

import (
	"context"
	"fmt"
	"slices"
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
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/observe"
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
	actor        act.Actor
	config       policy.Config
	recorder     events.EventRecorder
	metrics      *report.Metrics
}

// Reconcile implements reconcile.Reconciler.
func (r *guardReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	lookAgain, err := r.reconcile(ctx, request.NamespacedName)
	switch {
	case apierrors.IsNotFound(err):
		r.metrics.Forget(request.NamespacedName)
		return ctrl.Result{}, nil
	case apierrors.IsConflict(err):
		return ctrl.Result{RequeueAfter: safetyNet}, nil
	case err != nil || lookAgain.IsZero():
		return ctrl.Result{}, err
	default:
		return ctrl.Result{RequeueAfter: max(time.Until(lookAgain), time.Millisecond)}, nil
	}
}

func (r *guardReconciler) reconcile(ctx context.Context, key types.NamespacedName) (lookAgain time.Time, err error) {
	review, err := r.review(ctx, r.cached, key)
	if err == nil && needsLiveRead(review) {
		review, err = r.review(ctx, r.live, key)
	}
	if err != nil {
		return time.Time{}, err
	}
	guard, err := r.record(ctx, review)
	if err != nil {
		return time.Time{}, err
	}
	if review.Decision.Effect != nil {
		return time.Now().Add(safetyNet), r.act(ctx, guard, review.Decision.Effect)
	}
	return rollout.Earliest(review.Diagnosis.LookAgain, review.Decision.LookAgain), nil
}

// needsLiveRead leaves the cache to say when to look. Every step of a remedy is decided on what is
// read live, and so is a new finding about a lock, which the cache cannot fully vouch for.
func needsLiveRead(review report.Review) bool {
	stored := review.Guard.Status.Findings
	return review.Decision.Remedy != nil || review.Decision.Ended != nil || slices.ContainsFunc(review.Decision.Verdicts, func(v plan.Verdict) bool {
		return v.Lock != nil && !slices.ContainsFunc(stored, func(finding v1alpha1.Finding) bool { return finding.ID == v.ID })
	})
}

// review reads and decides. It changes nothing.
func (r *guardReconciler) review(ctx context.Context, from observe.Observer, key types.NamespacedName) (report.Review, error) {
	guard, err := from.Guard(ctx, key)
	if err != nil {
		return report.Review{}, err
	}
	guards, err := from.Guards(ctx, key.Namespace, guard.Spec.TargetRef)
	if err != nil {
		return report.Review{}, err
	}
	snapshot, err := from.Snapshot(ctx, guard)
	if err != nil {
		return report.Review{}, err
	}
	relabelled, err := isRelabelled(ctx, from, guard, snapshot)
	if err != nil {
		return report.Review{}, err
	}
	peers := slices.DeleteFunc(guards, func(other *v1alpha1.RolloutGuard) bool { return other.Name == guard.Name })

	review := report.Review{Guard: guard, Resolution: r.config.Resolve(guard, peers), Snapshot: snapshot, Now: time.Now()}
	if review.Resolution.Problem == nil {
		review.Diagnosis = diagnose.Diagnose(snapshot, review.Resolution.Policy, &guard.Status, review.Now)
	}
	review.Decision = plan.Decide(plan.Input{
		Guard:      guard,
		Peers:      peers,
		Relabelled: relabelled,
		Policy:     review.Resolution.Policy,
		Snapshot:   snapshot,
		Findings:   review.Diagnosis.Findings,
		Now:        review.Now,
	})
	return review, nil
}

// isRelabelled keeps a remedy from outrunning an opt-out, which the other reconciler applies.
func isRelabelled(ctx context.Context, from observe.Observer, guard *v1alpha1.RolloutGuard, snapshot rollout.Snapshot) (bool, error) {
	if !policy.IsGenerated(guard) || snapshot.Workload() == nil {
		return false, nil
	}
	namespaceLabels, err := from.NamespaceLabels(ctx, guard.Namespace)
	return !policy.ReadLabels(snapshot.Workload().GetLabels(), namespaceLabels).FollowedBy(guard), err
}

// record stores the decision, and only then announces it.
func (r *guardReconciler) record(ctx context.Context, review report.Review) (*v1alpha1.RolloutGuard, error) {
	guard, err := review.Guard, error(nil)
	if review.Decision.MustFinish() {
		guard, err = r.setFinalizer(ctx, guard, controllerutil.AddFinalizer)
	}
	if err == nil {
		guard, err = r.store(ctx, guard, review.Status())
	}
	if err != nil {
		return nil, err
	}
	audience := []runtime.Object{guard}
	if workload := review.Snapshot.Object(); workload != nil {
		audience = append(audience, workload)
	}
	for _, event := range review.Events() {
		ctrl.LoggerFrom(ctx).Info(event.Note, "reason", event.Reason)
		event.Record(r.recorder, audience...)
	}
	r.metrics.Observe(guard, review.Decision.Ended)
	if review.Decision.MustFinish() {
		return guard, nil
	}
	return r.setFinalizer(ctx, guard, controllerutil.RemoveFinalizer)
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

func (r *guardReconciler) act(ctx context.Context, guard *v1alpha1.RolloutGuard, effect plan.Effect) error {
	failure := r.actor.Run(ctx, guard.Namespace, effect)
	if failure == nil || act.Overtaken(failure) {
		return nil
	}
	answer := report.Shorten(failure.Error(), v1alpha1.MaxMessageLength)
	ctrl.LoggerFrom(ctx).Info("The API server did not accept a step of the remedy", "step", guard.Status.Remedy.Step, "answer", answer)
	status := guard.Status
	status.Remedy = plan.Setback(status.Remedy, answer, act.Denied(failure), time.Now())
	_, err := r.store(ctx, guard, status)
	return err
}
