package controllers

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/observe/releases"
	"github.com/rollout-guardian/rollout-guardian/internal/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/report"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// pass is a review, with what it takes to decide again.
type pass struct {
	report.Review

	input plan.Input
}

// decide reads and decides. It changes nothing in the cluster. The cache only says when to look:
// whatever is acted on has been read live.
func (r *guardReconciler) decide(ctx context.Context, guard *v1alpha1.RolloutGuard) (report.Review, error) {
	p, err := r.review(ctx, r.cached, guard)
	if err == nil {
		err = r.ration(ctx, &p, false)
	}
	if err != nil || !needsLiveRead(p.Review) {
		return p.Review, err
	}
	quick := onlyAStalePod(p.Decision)
	if quick {
		p, err = r.review(ctx, r.live.Around(r.cached), guard)
	}
	if err == nil && (!quick || needsLiveRead(p.Review) && !onlyAStalePod(p.Decision)) {
		p, err = r.review(ctx, r.live, guard)
	}
	if err == nil {
		err = r.dryRun(ctx, &p)
	}
	if err == nil {
		err = r.ration(ctx, &p, true)
	}
	return p.Review, err
}

// needsLiveRead is true whenever a remedy would do more than wait, and for a new finding about a
// lock or a held resource, which the cache cannot fully vouch for.
func needsLiveRead(review report.Review) bool {
	stored, decision := &review.Guard.Status, review.Decision
	replaced := stored.Remedy != nil && stored.Remedy.Step == v1alpha1.StepAwaitReplacement &&
		decision.Ended != nil && decision.Ended.Outcome == v1alpha1.OutcomeSucceeded
	moves := decision.Effect != nil || decision.Ended != nil || !equality.Semantic.DeepEqual(stored.Remedy, decision.Remedy)
	if moves && !replaced || decision.Measures.Eventful() || forgets(stored, decision) || targetIsMissing(review.Snapshot) {
		return true
	}
	return slices.ContainsFunc(decision.Verdicts, func(v plan.Verdict) bool {
		known := slices.ContainsFunc(stored.Findings, func(finding v1alpha1.Finding) bool { return finding.ID == v.ID })
		return !known && (v.Lock != nil || v.Type == v1alpha1.FindingHeldResource)
	})
}

// forgets reports whether a decision drops what keeps a revision that failed from being tried again.
func forgets(stored *v1alpha1.RolloutGuardStatus, decision plan.Decision) bool {
	return stored.Undone != nil && decision.Undone == nil || stored.BrokenRevision != "" && decision.BrokenRevision == "" ||
		decision.Attempts.Failed < stored.Attempts.Failed || stored.LastWorkingRevision != "" && decision.LastWorkingRevision == ""
}

// targetIsMissing may be the cache's fault: a template's digest changes when 1Gi is rewritten in
// bytes, while Kubernetes keeps the ReplicaSet.
func targetIsMissing(snapshot rollout.Snapshot) bool {
	deployment := snapshot.Deployment
	return deployment != nil && deployment.New == nil && deployment.StatusIsCurrent() && !deployment.Spec.Paused
}

// onlyAStalePod is the most common remedy, and the one that a person is waiting for.
func onlyAStalePod(decision plan.Decision) bool {
	return decision.Remedy != nil && decision.Remedy.Type == v1alpha1.FindingStaleRevision && !decision.Measures.Eventful()
}

// ration decides again if the installation's rate lets no remedy start.
func (r *guardReconciler) ration(ctx context.Context, p *pass, take bool) error {
	key := client.ObjectKeyFromObject(p.Guard)
	if !p.Decision.Starts {
		r.rate.leave(key)
		return nil
	}
	if err := r.rate.restore(func() ([]*v1alpha1.RolloutGuard, error) { return r.cached.GuardsIn(ctx, metav1.NamespaceAll) }); err != nil {
		return err
	}
	if p.input.RateLimitedUntil = r.rate.ask(key, p.Now, take); !p.input.RateLimitedUntil.IsZero() {
		p.Decision = plan.Decide(p.input)
	}
	return nil
}

func (r *guardReconciler) review(ctx context.Context, from observe.Observer, known *v1alpha1.RolloutGuard) (pass, error) {
	seen, err := r.read(ctx, from, known)
	if err == nil && seen.guard.ResourceVersion != known.ResourceVersion {
		// What is read depends on the guard, so that must be the guard which is decided on.
		return r.review(ctx, from, seen.guard)
	}
	if err != nil {
		return pass{}, err
	}
	guard, resolution := seen.guard, r.config.Resolve(seen.guard, seen.peers, seen.labels())
	if err := r.addSwitchedOn(ctx, &seen.snapshot, guard, releases.Query{Policy: resolution.Policy.Release, Live: from.IsLive()}); err != nil {
		return pass{}, err
	}

	p := pass{Review: report.Review{
		Guard: guard, Resolution: resolution, Snapshot: seen.snapshot, ReleasesWatched: r.config.HelmReleases.Covers(guard.Namespace), Now: time.Now(),
	}}
	if resolution.Problem == nil {
		p.Diagnosis = diagnose.Diagnose(p.Snapshot, resolution.Policy, &guard.Status, p.Now)
	}
	p.input = plan.Input{
		Guard: guard, Peers: seen.peers, Relabelled: seen.relabelled(), Policy: resolution.Policy, Snapshot: p.Snapshot, Findings: p.Diagnosis.Findings, Now: p.Now,
	}
	p.input.Stop = plan.StopOn(seen.home, seen.namespace)
	if p.input.Draining = r.draining; r.draining {
		p.input.Stop = &plan.Stop{Namespace: r.home, Reason: "it is being uninstalled"}
	}
	if len(p.input.Findings) > 0 {
		p.input.Neighbours, err = r.cached.FailedGuards(ctx, guard.Namespace)
	}
	p.Decision = plan.Decide(p.input)
	return p, err
}

type reading struct {
	guard           *v1alpha1.RolloutGuard
	peers           []*v1alpha1.RolloutGuard
	snapshot        rollout.Snapshot
	namespace, home metav1.ObjectMeta
}

// relabelled keeps a remedy from outrunning an opt-out, which another reconciler applies.
func (seen reading) relabelled() bool {
	return seen.snapshot.Workload() != nil && policy.IsGenerated(seen.guard) && !seen.labels().FollowedBy(seen.guard)
}

func (seen reading) labels() policy.OptIn {
	var own map[string]string
	if workload := seen.snapshot.Workload(); workload != nil {
		own = workload.GetLabels()
	}
	return policy.ReadLabels(own, seen.namespace.Labels)
}

// read reads side by side, since it stands between a fix and its remedy.
func (r *guardReconciler) read(ctx context.Context, from observe.Observer, known *v1alpha1.RolloutGuard) (seen reading, err error) {
	reads := []func() error{
		func() (err error) { seen.snapshot, err = from.Snapshot(ctx, known); return err },
		func() (err error) {
			seen.peers, err = from.Guards(ctx, known.Namespace, known.Spec.TargetRef)
			return err
		},
		func() (err error) { seen.namespace, err = from.Namespace(ctx, known.Namespace); return err },
	}
	if r.home != "" {
		reads = append(reads, func() (err error) { seen.home, err = from.Namespace(ctx, r.home); return err })
	}
	var group errgroup.Group
	for _, read := range reads {
		group.Go(read)
	}
	if err := group.Wait(); err != nil {
		return seen, err
	}
	i := slices.IndexFunc(seen.peers, func(guard *v1alpha1.RolloutGuard) bool { return guard.Name == known.Name })
	if i < 0 {
		return seen, apierrors.NewNotFound(v1alpha1.GroupVersion.WithResource("rolloutguards").GroupResource(), known.Name)
	}
	seen.guard = seen.peers[i]
	seen.peers = slices.Delete(seen.peers, i, i+1)
	return seen, nil
}

// addSwitchedOn adds what the installation's switches turn on. Fences always come from the cache:
// they are the guardian's own, and a view that lags only delays what is said about them.
func (r *guardReconciler) addSwitchedOn(ctx context.Context, snapshot *rollout.Snapshot, guard *v1alpha1.RolloutGuard, query releases.Query) (err error) {
	if workload := snapshot.Workload(); workload != nil && r.releases != nil {
		query.Workload, query.Held = workload, guard.Status.Hold != nil
		snapshot.Release = r.releases.Read(ctx, query)
	}
	if r.config.Fencing.Enabled {
		snapshot.Fencing, err = r.cached.Fencing(ctx, guard.Namespace)
	}
	return err
}
