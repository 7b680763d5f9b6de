// Package repair runs one remedy with the user's rights. It uses the controller's own loop and gate, with a guard that
// exists only in memory. That guard is in the mode Approve, so the gate allows only the remedy that the user has been shown.
package repair

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/act"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/loop"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/scan"
)

// pause is the time between two rounds.
const pause = 500 * time.Millisecond

// Repair is the repair of one workload.
type Repair struct {
	// Guard is the workload's own guard, or nil. Installed is true if the cluster has the RolloutGuard CRD.
	Guard     *v1alpha1.RolloutGuard
	Installed bool

	place *place
	loop  *loop.Loop
	key   client.ObjectKey
}

// Open reads a workload and its guard. It changes nothing.
func Open(ctx context.Context, source scan.Source, name scan.Workload, options scan.Options) (*Repair, error) {
	clientset, err := kubernetes.NewForConfig(source.Config)
	if err != nil {
		return nil, err
	}
	guard := &v1alpha1.RolloutGuard{
		ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: "kubectl-guard-repair"},
		Spec:       v1alpha1.RolloutGuardSpec{TargetRef: v1alpha1.TargetReference{Kind: name.Kind, Name: name.Name}},
	}
	snapshot, err := observe.Live(source.Client).Workload(ctx, guard)
	if err != nil {
		return nil, err
	}
	if snapshot.Workload == nil {
		return nil, fmt.Errorf("%s is not in %s; check the name, and -n", guard.Spec.TargetRef, name.Namespace)
	}
	r := &Repair{place: &place{Reader: source.Client, unread: sets.New[string]()}}
	guards, err := observe.Live(source.Client).Guards(ctx, name.Namespace, guard.Spec.TargetRef)
	if r.Installed = !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err); err != nil && r.Installed && !apierrors.IsForbidden(err) {
		return nil, err
	}
	for _, own := range guards {
		if r.Guard == nil || own.Status.EffectivePolicy != nil {
			r.Guard = own
		}
	}
	guard = inMemory(guard, r.Guard, snapshot, options)
	r.place.store(guard)

	live := observe.Live(r.place).AsUser(observe.LogsFrom(clientset)).ForRepair()
	r.key, r.loop = client.ObjectKeyFromObject(guard), &loop.Loop{
		Now: time.Now, Go: func(work func()) { go work() }, Cached: live, Live: live.LiveFrom(r.place), Store: r.place,
		Actor: act.Actor{Client: clientset}, DryRunner: act.Actor{Client: clientset, DryRun: true},
		MissingPermissions: func(ctx context.Context, namespace string) ([]string, error) {
			return observe.MissingForRecreate(ctx, clientset, namespace)
		},
	}
	return r, nil
}

// inMemory returns the in-memory guard of a repair. The guard has the remedies of the built-in profile. If the
// workload has its own guard, that guard's durations, lock and remembered status are copied.
func inMemory(guard, own *v1alpha1.RolloutGuard, snapshot rollout.Snapshot, options scan.Options) *v1alpha1.RolloutGuard {
	guard.UID, guard.Spec.Profile, guard.Spec.Mode = "repair-of-"+snapshot.Workload.GetUID(), v1alpha1.ProfileProactive, v1alpha1.ModeApprove
	times := policy.Default(guard.Spec.TargetRef.Kind)
	if own != nil {
		if effective := own.Status.EffectivePolicy; effective != nil && own.Status.ObservedGeneration == own.Generation {
			own = own.DeepCopy()
			own.Spec.Settings, own.Spec.Suspend, own.Spec.Profile = effective.Settings, effective.Suspend, ""
			times = policy.Config{}.Resolve(own, nil, policy.OptIn{}).Policy
			times.EarlyVerdicts = effective.EarlyVerdicts
		}
		guard.Name, guard.UID, guard.Spec.Suspend, guard.Spec.LeaderLock.LockRef = own.Name, own.UID, own.Spec.Suspend, own.Spec.LeaderLock.LockRef
		status := &own.Status
		guard.Status = v1alpha1.RolloutGuardStatus{
			CrashLoops: status.CrashLoops, ShortOfSpec: status.ShortOfSpec, BrokenRevision: status.BrokenRevision, Undone: status.Undone,
			LastWorkingRevision: status.LastWorkingRevision, WorkingInputs: status.WorkingInputs, SuspectedMigration: status.SuspectedMigration,
		}
	}
	times = options.Apply(times)
	if !times.EarlyVerdicts {
		guard.Spec.StuckAfter = policy.FormatDuration(times.StuckAfter)
	}
	guard.Spec.VerifyTimeout, guard.Spec.UnreadyAfter = policy.FormatDuration(times.VerifyTimeout), policy.FormatDuration(times.UnreadyAfter)
	guard.Spec.StaleRevision.UnreadyAfter = policy.FormatDuration(times.StaleRevision.UnreadyAfter)
	if guard.Status.ShortOfSpec == nil {
		guard.Status.ShortOfSpec = &v1alpha1.ShortOfSpec{Since: metav1.NewTime(snapshot.SpecChangedAt()), Generation: snapshot.Workload.GetGeneration()}
	}
	return guard
}

// Propose reviews the workload, and changes nothing. It waits up to patience for obstacles that end by themselves.
func (r *Repair) Propose(ctx context.Context, patience time.Duration) (Proposal, error) {
	for deadline := time.Now().Add(patience); ; {
		r.loop.Forget(r.key) // So that the evidence is read again.
		round, err := r.loop.Decide(ctx, r.key)
		if err != nil && !loop.Outdated(err) {
			return Proposal{}, err
		}
		if round.Result != nil {
			if proposal := proposalOf(round.Result, sets.List(r.place.unread)); !proposal.Pending || time.Now().After(deadline) {
				return proposal, nil
			}
		}
		if err := sleep(ctx); err != nil {
			return Proposal{}, err
		}
	}
}

// ErrChanged means that the workload changed between a proposal and its start, so that nothing was done.
var ErrChanged = errors.New("the workload has changed in the meantime, so nothing was done")

// Run carries out a safe proposal, and reports each step to say. It keeps retrying a handover after an error, such as a lost
// connection, because old pods may be gone. If it does return an error, it also returns the unfinished remedy, if there is one.
func (r *Repair) Run(ctx context.Context, proposal Proposal, say func(string)) (*v1alpha1.RemedyRecord, *v1alpha1.Remedy, error) {
	r.approve(proposal)
	for said := ""; ; {
		round, err := r.loop.Run(ctx, r.key)
		status := r.place.current().Status
		news := progressOf(&status)
		switch {
		case round.Result != nil && round.Decision.Ended != nil:
			return round.Decision.Ended, nil, nil
		case err != nil && !loop.Outdated(err) && (status.Remedy == nil || status.Remedy.Handover == nil):
			return nil, status.Remedy, err
		case err != nil && !loop.Outdated(err) && ctx.Err() == nil:
			news = fmt.Sprintf("Cannot go on just now, and will keep trying: %v", err)
		case round.Result != nil && status.Remedy == nil:
			return nil, nil, ErrChanged
		}
		if news != said && news != "" {
			say(news)
		}
		if said = news; round.Result != nil && round.Effect != nil && status.Remedy.LastError == "" && ctx.Err() == nil {
			continue
		}
		if err := sleep(ctx); err != nil {
			return nil, status.Remedy, err
		}
	}
}

// RemoveOnly runs a safe proposal's first round, which removes its one pod, and does not wait for the replacement.
func (r *Repair) RemoveOnly(ctx context.Context, proposal Proposal) (removed bool, err error) {
	r.approve(proposal)
	var refusal error
	actor := r.loop.Actor
	r.loop.Actor = runnerFunc(func(ctx context.Context, namespace string, effect effects.Effect) error {
		refusal = actor.Run(ctx, namespace, effect)
		removed = refusal == nil
		return refusal
	})
	if _, err = r.loop.Run(ctx, r.key); loop.Outdated(err) || act.Overtaken(refusal) {
		return false, nil
	}
	return removed, errors.Join(err, refusal)
}

type runnerFunc func(context.Context, string, effects.Effect) error

// Run implements act.Runner.
func (f runnerFunc) Run(ctx context.Context, namespace string, effect effects.Effect) error {
	return f(ctx, namespace, effect)
}

func (r *Repair) approve(proposal Proposal) {
	guard := r.place.current()
	metav1.SetMetaDataAnnotation(&guard.ObjectMeta, v1alpha1.AnnotationApprove, proposal.id)
	r.place.store(guard)
}

func progressOf(status *v1alpha1.RolloutGuardStatus) string {
	switch remedy := status.Remedy; {
	case remedy == nil:
		return ""
	case remedy.LastError != "":
		return status.Next + ": " + remedy.LastError
	default:
		return status.Next + "."
	}
}

func sleep(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pause):
		return nil
	}
}
