package controllers

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/observe/releases"
	"github.com/rollout-guardian/rollout-guardian/internal/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/report"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// needsLiveRead leaves the cache to say when to look. Every step of a remedy is decided on what is
// read live, and so is a new finding about a lock, which the cache cannot fully vouch for.
func needsLiveRead(review report.Review) bool {
	stored, decision := review.Guard.Status.Findings, review.Decision
	if decision.Remedy != nil || len(decision.Records()) > 0 || len(decision.Measures.Began) > 0 || decision.Measures.Effect != nil {
		return true
	}
	return slices.ContainsFunc(decision.Verdicts, func(v plan.Verdict) bool {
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
	peers := slices.DeleteFunc(guards, func(other *v1alpha1.RolloutGuard) bool { return other.Name == guard.Name })
	resolution := r.config.Resolve(guard, peers)
	snapshot, err := r.snapshot(ctx, from, guard, resolution.Policy)
	if err != nil {
		return report.Review{}, err
	}
	relabelled, err := isRelabelled(ctx, from, guard, snapshot)
	if err != nil {
		return report.Review{}, err
	}

	review := report.Review{
		Guard: guard, Resolution: resolution, Snapshot: snapshot, ReleasesWatched: r.config.HelmReleases.Covers(guard.Namespace), Now: time.Now(),
	}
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

// snapshot adds what the installation's switches turn on. Fences always come from the cache: they
// are the guardian's own, and a view that lags only delays what is said about them.
func (r *guardReconciler) snapshot(ctx context.Context, from observe.Observer, guard *v1alpha1.RolloutGuard, pol policy.Policy) (rollout.Snapshot, error) {
	snapshot, err := from.Snapshot(ctx, guard)
	if err == nil && r.config.Fencing.Enabled {
		snapshot.Fencing, err = r.cached.Fencing(ctx, guard.Namespace)
	}
	if workload := snapshot.Workload(); workload != nil && r.releases != nil {
		snapshot.Release = r.releases.Read(ctx, releases.Query{Workload: workload, Policy: pol.Release, Held: guard.Status.Hold != nil, Live: from.IsLive()})
	}
	return snapshot, err
}

// isRelabelled keeps a remedy from outrunning an opt-out, which the other reconciler applies.
func isRelabelled(ctx context.Context, from observe.Observer, guard *v1alpha1.RolloutGuard, snapshot rollout.Snapshot) (bool, error) {
	if !policy.IsGenerated(guard) || snapshot.Workload() == nil {
		return false, nil
	}
	namespaceLabels, err := from.NamespaceLabels(ctx, guard.Namespace)
	return !policy.ReadLabels(snapshot.Workload().GetLabels(), namespaceLabels).FollowedBy(guard), err
}
