package controllers

import (
	"context"
	"errors"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/act"
	"github.com/rollout-guardian/rollout-guardian/internal/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/plan"
)

// dryRun sends the writes of a Recreate and its undo as dry runs, and decides again if one is
// refused. To find that out halfway would mean an outage.
func (r *guardReconciler) dryRun(ctx context.Context, p *pass) (err error) {
	effects := plan.DryRuns(p.input, p.Decision)
	answers := make([]error, len(effects))
	var sending sync.WaitGroup
	for i, effect := range effects {
		sending.Go(func() {
			answers[i] = act.Actor{Client: r.actor.Client, DryRun: true}.Run(ctx, p.Guard.Namespace, effect)
		})
	}
	sending.Wait()

	i := slices.IndexFunc(answers, func(answer error) bool {
		return answer != nil && !act.Overtaken(answer) && !apierrors.IsTooManyRequests(answer)
	})
	if i < 0 {
		// A conflict or a busy server says nothing about admission, so the pass is tried again.
		if err := errors.Join(answers...); err != nil {
			return apierrors.NewConflict(v1alpha1.GroupVersion.WithResource("rolloutguards").GroupResource(), p.Guard.Name, err)
		}
		return nil
	}
	if p.input.MissingPermissions, err = observe.MissingForRecreate(ctx, r.actor.Client, p.Guard.Namespace); err != nil {
		return err
	}
	if len(p.input.MissingPermissions) == 0 {
		p.input.DryRunRefusal = answers[i].Error()
	}
	p.Decision = plan.Decide(p.input)
	return nil
}
