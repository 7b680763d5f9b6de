package controllers

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/report"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/act"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe"
)

// read reads a guard's input, and adds what only this process knows.
func (r *guardReconciler) read(ctx context.Context, from observe.Observer, guard *v1alpha1.RolloutGuard, also rollout.Wanted) (review.Input, error) {
	if err := r.cached.CanReview(ctx, guard); err != nil {
		return review.Input{}, err
	}
	seen, err := from.Read(ctx, guard, also)
	if err != nil {
		return review.Input{}, err
	}
	input := review.NewInput(seen, r.config, time.Now())
	if input.Draining = r.draining; r.draining {
		input.Stop = &gate.Stop{Namespace: r.home, Reason: "it is being uninstalled"}
	}
	if seen.Read.Has(rollout.InputNodes) { // Otherwise no pod can be removed.
		err = r.rate.restore(func() ([]*v1alpha1.RolloutGuard, error) { return r.cached.GuardsIn(ctx, metav1.NamespaceAll) })
		input.RateLimitedUntil = r.rate.nextTurn(guard.Namespace, input.Now)
	}
	return input, err
}

// confirm repeats a review on objects from the API server. The cache only says when to look.
func (r *guardReconciler) confirm(ctx context.Context, cached review.Result) (review.Result, error) {
	input, err := r.read(ctx, r.live.For(cached.Purpose()), cached.Input.Guard, cached.Wanted())
	if err != nil {
		return review.Result{}, err
	}
	result := review.Run(input)
	if wanted, more := result.Exceeds(cached); more {
		if input, err = r.read(ctx, r.live, input.Guard, wanted); err != nil {
			return review.Result{}, err
		}
		result = review.Run(input)
	}
	refusal, err := r.dryRun(ctx, input.Guard.Namespace, result.Decision.DryRuns)
	if refusal == "" || err != nil {
		return result, err
	}
	if input.MissingPermissions, err = r.missingPermissions(ctx, input.Guard.Namespace); len(input.MissingPermissions) == 0 {
		input.DryRunRefusal = refusal
	}
	return review.Run(input), err
}

// dryRun sends writes as dry runs, and returns the API server's first refusal.
func (r *guardReconciler) dryRun(ctx context.Context, namespace string, writes []effects.Effect) (refusal string, err error) {
	answers := make([]error, len(writes))
	var sending sync.WaitGroup
	for i, write := range writes {
		sending.Go(func() { answers[i] = r.dryRunner.Run(ctx, namespace, write) })
	}
	sending.Wait()
	for _, answer := range answers {
		switch {
		case act.Overtaken(answer) || apierrors.IsTooManyRequests(answer):
			err = errOutdated // A conflict or a busy server says nothing about admission.
		case answer != nil:
			return answer.Error(), nil //nolint:nilerr // A refusal is the result.
		}
	}
	return "", err
}

// readFailed shows a missing permission in the guard's status, and returns the error.
func (r *guardReconciler) readFailed(ctx context.Context, guard *v1alpha1.RolloutGuard, failure error) error {
	if !errors.Is(failure, errOutdated) {
		r.rate.leave(client.ObjectKeyFromObject(guard))
	}
	if apierrors.IsForbidden(failure) {
		if stored, err := r.store(ctx, guard, report.Forbidden(guard, failure)); err == nil { // Otherwise the retry stores it.
			r.metrics.Observe(stored)
		}
	}
	return failure
}
