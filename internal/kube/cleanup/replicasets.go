package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/recreate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/act"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe"
)

// Sweeper deals with a marked ReplicaSet that no remedy uses.
type Sweeper struct {
	// Live must read from the API server.
	Live  observe.Observer
	Actor act.Runner
	// Guards lets the sweeper hand an unfinished Recreate to a guard. Without it, the marks are only removed.
	Guards GuardWriter
}

// GuardWriter is the part of a client that a Sweeper needs.
type GuardWriter interface {
	Create(context.Context, client.Object, ...client.CreateOption) error
	Delete(context.Context, client.Object, ...client.DeleteOption) error
}

// Sweep takes the next step for one ReplicaSet. It reports whether the ReplicaSet needs no more steps.
func (s Sweeper) Sweep(ctx context.Context, key types.NamespacedName) (done bool, err error) {
	set, snapshot, err := s.Live.ReplicaSet(ctx, key)
	if apierrors.IsNotFound(err) || err == nil && !rollout.Marked(set) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	if rollout.OfAPreflight(set) {
		return s.sweepPreflight(ctx, set)
	}
	effect := recreate.Unmark(set, snapshot)
	if deployment := snapshot.Deployment(); deployment != nil && deployment.DeletionTimestamp == nil {
		if inUse, err := s.leaveToAGuard(ctx, deployment); inUse || err != nil {
			return false, err
		}
	} else if _, onlyLabelled := effect.(effects.LabelFallback); onlyLabelled && s.Guards != nil {
		return true, nil // The label stays for a Deployment that adopts the ReplicaSet.
	} else if rollout.Detached(set) {
		if effect, err = s.passOn(ctx, set, effect); effect == nil || err != nil {
			return false, err
		}
	}
	if err := s.Actor.Run(ctx, key.Namespace, effect); !act.Overtaken(err) {
		return false, err
	}
	return false, nil
}

// sweepPreflight deletes the ReplicaSet of a preflight whose remedy has moved on or is gone. A remedy is recorded before it creates the ReplicaSet.
func (s Sweeper) sweepPreflight(ctx context.Context, set *appsv1.ReplicaSet) (done bool, err error) {
	effect := recreate.RemovePreflight(set)
	if effect == nil || set.Name != set.Labels[v1alpha1.LabelPreflight] { // Somebody may have copied the label.
		return true, nil
	}
	guards, err := s.Live.GuardsIn(ctx, set.Namespace)
	if ignoreNotInstalled(err) != nil {
		return false, err
	}
	if slices.ContainsFunc(guards, func(guard *v1alpha1.RolloutGuard) bool {
		return guard.Status.Remedy.PreflightSet() == set.Name && guard.Status.Remedy.Step == v1alpha1.StepRehearse
	}) {
		return false, nil
	}
	if err := s.Actor.Run(ctx, set.Namespace, effect); !act.Overtaken(err) {
		return false, err
	}
	return false, nil
}

// passOn returns the write for a detached ReplicaSet whose Deployment is gone, or nil to wait. After a deletion with
// --cascade=orphan, the ReplicaSet stays detached while its guard exists, because a new Deployment could otherwise delete it at once.
func (s Sweeper) passOn(ctx context.Context, set *appsv1.ReplicaSet, otherwise effects.Effect) (effects.Effect, error) {
	heir, orphaned, err := s.Live.Heir(ctx, set)
	if err != nil || !orphaned {
		return otherwise, err
	}
	if rollout.DetachedBy(set) == "" {
		return recreate.Reattach(set), nil
	}
	guard, err := s.Live.Guard(ctx, client.ObjectKey{Namespace: set.Namespace, Name: rollout.DetachedBy(set)})
	switch gone := apierrors.IsNotFound(err) || notInstalled(err); {
	case err != nil && !gone:
		return nil, err
	case gone || guard.DeletionTimestamp != nil || s.Guards == nil:
		return recreate.Reattach(set), nil
	case heir != nil:
		return recreate.Bequeath(set, heir), nil
	default:
		return nil, nil //nolint:nilnil // No effect is a valid answer.
	}
}

// leaveToAGuard reports whether a guard has a remedy for a Deployment, or is about to resume one. It creates such a guard if
// there is none. The guards must be read after the ReplicaSets, because a remedy is recorded before it marks a ReplicaSet.
func (s Sweeper) leaveToAGuard(ctx context.Context, deployment *rollout.Deployment) (bool, error) {
	guards, err := s.Live.Guards(ctx, deployment.Namespace, deployment.Target())
	if err != nil {
		return false, ignoreNotInstalled(err)
	}
	if s.Guards == nil || deployment.Fallback() == nil {
		return slices.ContainsFunc(guards, func(guard *v1alpha1.RolloutGuard) bool { return guard.Status.Remedy != nil }), nil
	}
	caretaker := plan.Caretaker(deployment)
	if len(guards) == 0 {
		if err := s.Guards.Create(ctx, caretaker); err != nil {
			if act.Denied(err) { // As in a namespace that is being deleted.
				return false, nil
			}
			return false, fmt.Errorf("creating a guard to finish the remedy of %s: %w", deployment.Target(), err)
		}
		guards = append(guards, caretaker)
	}
	i := slices.IndexFunc(guards, func(guard *v1alpha1.RolloutGuard) bool { return guard.Name == caretaker.Name })
	if i >= 0 && guards[i].DeletionTimestamp == nil {
		return true, client.IgnoreNotFound(s.Guards.Delete(ctx, guards[i]))
	}
	return true, nil
}

func ignoreNotInstalled(err error) error {
	if notInstalled(err) {
		return nil
	}
	return err
}

// guardsToResume returns the guards that could carry on the unfinished Recreate of a marked ReplicaSet. It creates one if need be.
func (c Cleaner) guardsToResume(ctx context.Context, key types.NamespacedName) ([]*v1alpha1.RolloutGuard, error) {
	live := observe.Live(c.Client)
	set, snapshot, err := live.ReplicaSet(ctx, key)
	if err != nil || snapshot.Deployment() == nil || !rollout.IsFallback(set) {
		return nil, client.IgnoreNotFound(err)
	}
	if _, err := (Sweeper{Live: live, Guards: c.Client}).leaveToAGuard(ctx, snapshot.Deployment()); err != nil {
		return nil, err
	}
	guards, err := live.Guards(ctx, key.Namespace, snapshot.Workload.Target())
	return guards, ignoreNotInstalled(err)
}

func (c Cleaner) unmark(ctx context.Context, key types.NamespacedName) error {
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 10*time.Second, true, func(ctx context.Context) (bool, error) {
		return Sweeper{Live: observe.Live(c.Client), Actor: c.Actor}.Sweep(ctx, key)
	})
	if wait.Interrupted(err) {
		return errors.New("a remedy keeps using it; see whether the controller still runs")
	}
	return err
}
