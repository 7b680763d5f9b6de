package controllers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/incident"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/report"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/act"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe/releases"
	"github.com/rollout-guardian/rollout-guardian/internal/manager/metrics"
)

// safetyNet is when to look again after a write. The write's own watch event normally comes first.
const safetyNet = time.Second

// errOutdated means that the cluster changed during a reconcile, which is therefore repeated.
var errOutdated = errors.New("what was read is out of date")

// guardReconciler reviews one guard at a time, stores the result, and carries it out.
type guardReconciler struct {
	client       client.Client
	cached, live observe.Observer
	// actor makes changes, and dryRunner only has the API server check them.
	actor, dryRunner act.Runner
	// missingPermissions names the rights that a Recreate would lack in a namespace.
	missingPermissions func(ctx context.Context, namespace string) ([]string, error)

	config policy.Config
	// home is the controller's own namespace, or "" outside a pod.
	home     string
	draining bool
	// lease is what the status names, for the plugin to see whether the controller runs.
	lease v1alpha1.Controller

	// releases is nil unless Helm releases are watched.
	releases  *releases.Watch
	leases    *observe.LeaseWatch
	rate      *rateLimiter
	written   ownWrites
	explained explanations
	removed   podRecords
	recorder  events.EventRecorder
	metrics   *metrics.Collector
}

// Reconcile implements reconcile.Reconciler.
func (r *guardReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	lookAgain, err := r.reconcile(ctx, request.NamespacedName)
	switch {
	case apierrors.IsNotFound(err):
		r.metrics.Forget(request.NamespacedName)
		r.rate.leave(request.NamespacedName)
		r.written.forget(request.NamespacedName)
		r.explained.forget(request.NamespacedName)
		r.removed.forget(request.NamespacedName)
		r.leases.Follow(request.NamespacedName, nil)
		return ctrl.Result{}, nil
	case apierrors.IsConflict(err) || errors.Is(err, errOutdated):
		return ctrl.Result{RequeueAfter: safetyNet}, nil
	case err != nil || lookAgain.IsZero():
		return ctrl.Result{}, err
	default:
		return ctrl.Result{RequeueAfter: max(time.Until(lookAgain), time.Millisecond), Priority: new(0)}, nil
	}
}

// reconcile takes a guard through five steps: read, review, confirm live, record and act.
func (r *guardReconciler) reconcile(ctx context.Context, key types.NamespacedName) (lookAgain time.Time, err error) {
	guard, err := r.cached.Guard(ctx, key)
	if err != nil {
		return time.Time{}, err
	}
	input, err := r.read(ctx, r.cached, guard, rollout.Wanted{})
	if err != nil {
		return time.Time{}, r.readFailed(ctx, guard, err)
	}
	if until, behind := r.written.awaited(input.Guard, input.Snapshot, input.Now); behind {
		return until, nil
	}

	cached := review.Run(input)

	result := cached
	if until, recent := r.explained.stillHolds(cached); recent && r.removed.lookAgain(key).IsZero() {
		return rollout.Earliest(until, cached.LookAgain), nil
	}
	if cached.NeedsLiveRead() || cached.NeedsEvidence() {
		acted := make(chan struct{})
		defer close(acted)
		if result, err = r.confirm(ctx, cached); err == nil && r.removed.start(ctx, r.live, key, result.News.Pods, acted) {
			result, err = r.confirm(ctx, cached)
		}
		if err != nil {
			return time.Time{}, r.readFailed(ctx, guard, err)
		}
	}

	if guard, err = r.record(ctx, result); err != nil {
		return time.Time{}, err
	}
	result.LookAgain = rollout.Earliest(result.LookAgain, r.explained.note(cached, result, guard))
	defer r.announce(ctx, result, guard) // Only what is stored is announced, and the effect need not wait for that.

	lookAgain, err = r.act(ctx, result, guard)
	return rollout.Earliest(lookAgain, r.removed.lookAgain(key)), err
}

// record stores the result, so that a remedy survives a restart. One that starts takes a slot of the rate.
func (r *guardReconciler) record(ctx context.Context, result review.Result) (guard *v1alpha1.RolloutGuard, err error) {
	guard = result.Input.Guard
	key, now := client.ObjectKeyFromObject(guard), result.Input.Now
	switch {
	case slices.ContainsFunc(result.Decision.Judged, gate.Verdict.RateLimited):
		r.rate.join(key, now)
	case !result.Decision.Starts:
		r.rate.leave(key)
	case !r.rate.take(key, now):
		return nil, errOutdated
	}
	if result.Decision.MustFinish() {
		guard, err = r.setFinalizer(ctx, guard, controllerutil.AddFinalizer)
	}
	additions := r.removed.additions(r.live, key, result.News.Pods)
	additions.Incident, additions.Inherited, result.Status.Controller = result.News.Ended, result.News.Inherited, new(r.lease)
	if err == nil {
		guard, err = r.storeWith(ctx, guard, result.Status, additions)
	}
	if err == nil {
		r.removed.stored(key, additions.Completed)
	} else if result.Decision.Starts {
		r.rate.giveBack(key, now)
	}
	return guard, err
}

// act runs the result's effect, if it has one, and stores the API server's answer.
func (r *guardReconciler) act(ctx context.Context, result review.Result, guard *v1alpha1.RolloutGuard) (lookAgain time.Time, err error) {
	lookAgain = result.LookAgain
	if effect := result.Effect; effect != nil {
		lookAgain = time.Now().Add(safetyNet)
		failure := r.actor.Run(ctx, guard.Namespace, effect)
		switch {
		case failure == nil:
			guard, err = r.store(ctx, guard, plan.AfterSuccess(guard.Status, effect))
			if err == nil && result.Decision.Effect != nil {
				r.written.acted(guard, time.Now())
			}
		case !act.Overtaken(failure):
			answer := report.Shorten(failure.Error(), v1alpha1.MaxMessageLength)
			guard, err = r.store(ctx, guard, plan.AfterFailure(guard.Status, effect, answer, act.Denied(failure), time.Now()))
		}
	}
	if err == nil && !result.Decision.MustFinish() {
		_, err = r.setFinalizer(ctx, guard, controllerutil.RemoveFinalizer)
	}
	return lookAgain, err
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

// store writes the status, and fails with a conflict if the guard has changed since it was read. That
// keeps a stale cache, or a second leader, from starting a remedy twice.
func (r *guardReconciler) store(
	ctx context.Context, guard *v1alpha1.RolloutGuard, status v1alpha1.RolloutGuardStatus,
) (*v1alpha1.RolloutGuard, error) {
	return r.storeWith(ctx, guard, status, incident.Additions{})
}

// storeWith is store that also adds to the archive. It reads the archive first if the guard is from the cache.
func (r *guardReconciler) storeWith(
	ctx context.Context, guard *v1alpha1.RolloutGuard, status v1alpha1.RolloutGuardStatus, additions incident.Additions,
) (*v1alpha1.RolloutGuard, error) {
	if status.Archive = guard.Status.Archive; additions.None() && equality.Semantic.DeepEqual(guard.Status, status) {
		return guard, nil
	}
	if observe.LacksArchive(&status) {
		whole, err := r.live.Guard(ctx, client.ObjectKeyFromObject(guard))
		if err != nil {
			return nil, err
		}
		if whole.ResourceVersion != guard.ResourceVersion {
			return nil, errOutdated
		}
		status.Archive = whole.Status.Archive
	}
	if !additions.None() {
		status.Archive = additions.To(status.Archive)
	}
	updated := guard.DeepCopy()
	status.DeepCopyInto(&updated.Status)
	if err := r.client.Status().Update(ctx, updated); err != nil {
		return nil, fmt.Errorf("storing the status: %w", err)
	}
	r.written.stored(updated, time.Now())
	return updated, nil
}
