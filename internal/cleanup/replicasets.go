package cleanup

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/act"
	"github.com/rollout-guardian/rollout-guardian/internal/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/plan/handover"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// UnmarkOnce makes the next write that gives a frozen or detached ReplicaSet back to Kubernetes,
// unless a remedy still uses it. It reports whether the set needs no more.
func UnmarkOnce(ctx context.Context, live observe.Observer, actor act.Runner, key types.NamespacedName) (done bool, err error) {
	set, snapshot, err := live.ReplicaSet(ctx, key)
	if apierrors.IsNotFound(err) || err == nil && !rollout.Marked(set) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	// A remedy is recorded before it marks a set, so the guards are read second.
	if deployment := snapshot.Deployment(); deployment != nil {
		guards, err := live.Guards(ctx, key.Namespace, v1alpha1.TargetReference{Kind: v1alpha1.KindDeployment, Name: deployment.Name})
		if err != nil && !notInstalled(err) {
			return false, err
		}
		if slices.ContainsFunc(guards, func(guard *v1alpha1.RolloutGuard) bool { return guard.Status.Remedy != nil }) {
			return false, nil
		}
	}
	if err := actor.Run(ctx, key.Namespace, handover.Unmark(set, snapshot)); !act.Overtaken(err) {
		return false, err
	}
	return false, nil
}

func (c Cleaner) unmark(ctx context.Context, key types.NamespacedName) error {
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 10*time.Second, true, func(ctx context.Context) (bool, error) {
		return UnmarkOnce(ctx, observe.Live(c.Client), c.Actor, key)
	})
	if wait.Interrupted(err) {
		return errors.New("a remedy keeps using it; see whether the controller still runs")
	}
	return err
}
