package cleanup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/report"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/act"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe"
)

// undoPatience is how long one run waits for an undo. With the drain before it, that stays within Helm's default timeout.
const undoPatience = time.Minute

var errUndoUnfinished = errors.New("the old revision has not come back yet, and the failed one stays frozen so that it cannot take over")

// CutShort begins the undo of each Recreate whose successor does not work yet. A controller then carries it out.
func (c Cleaner) CutShort(ctx context.Context, guards []*v1alpha1.RolloutGuard) (failures error) {
	for _, guard := range guards {
		if !plan.Recreating(guard) || guard.Status.Remedy.Handover.UndoReason != "" {
			continue
		}
		snapshot, err := c.snapshot(ctx, guard)
		if err == nil {
			err = c.store(ctx, guard.DeepCopy(), plan.CutShort(guard, snapshot, time.Now()))
		}
		if err != nil && !act.Overtaken(err) {
			failures = errors.Join(failures, fmt.Errorf("RolloutGuard %s/%s: %w", guard.Namespace, guard.Name, err))
		}
	}
	return failures
}

// undo gives the lock or the resource back to the old revision, if a guard's Recreate has taken it away and
// no successor works. An undo that takes too long stays in the status, so that the next run goes on with it.
func (c Cleaner) undo(ctx context.Context, key client.ObjectKey) error {
	for deadline := time.Now().Add(undoPatience); ; {
		undoing, err := c.undoStep(ctx, key)
		if !apierrors.IsConflict(err) && (err != nil || !undoing) {
			return err
		}
		if time.Now().After(deadline) {
			return errUndoUnfinished
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(500 * time.Millisecond):
		}
	}
}

// undoStep reads, records and acts once, in the controller's order.
func (c Cleaner) undoStep(ctx context.Context, key client.ObjectKey) (undoing bool, err error) {
	guard, err := observe.Live(c.Client).Guard(ctx, key)
	if err != nil || !plan.Recreating(guard) {
		return false, err
	}
	snapshot, err := c.snapshot(ctx, guard)
	if err == nil {
		err = c.store(ctx, guard, plan.CutShort(guard, snapshot, time.Now()))
	}
	if err != nil {
		return false, err
	}
	status, effect, undoing := plan.UndoStep(guard, snapshot, time.Now())
	if err := c.store(ctx, guard, status); err != nil || effect == nil {
		return undoing, err
	}
	switch failure := c.Actor.Run(ctx, key.Namespace, effect); {
	case failure == nil:
		status = plan.AfterSuccess(status, effect)
	case !act.Overtaken(failure):
		status = plan.AfterFailure(status, effect, report.Shorten(failure.Error(), v1alpha1.MaxMessageLength), act.Denied(failure), time.Now())
	}
	return true, c.store(ctx, guard, status)
}

// snapshot reads all that the gate needs to let a pod go.
func (c Cleaner) snapshot(ctx context.Context, guard *v1alpha1.RolloutGuard) (rollout.Snapshot, error) {
	const inputs = rollout.InputNodes | rollout.InputBudgets | rollout.InputClaims | rollout.InputWebhooks | rollout.InputPrerequisites | rollout.InputConfig
	return observe.Live(c.Client).Within(c.LockNamespaces).Snapshot(ctx, guard, rollout.Wanted{Inputs: inputs})
}

// store writes a status that differs, and updates the guard.
func (c Cleaner) store(ctx context.Context, guard *v1alpha1.RolloutGuard, status v1alpha1.RolloutGuardStatus) error {
	if equality.Semantic.DeepEqual(guard.Status, status) {
		return nil
	}
	guard.Status = *status.DeepCopy()
	return c.Client.Status().Update(ctx, guard)
}
