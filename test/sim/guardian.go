package sim

import (
	"context"
	"errors"
	"reflect"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/act"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/cleanup"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe"
)

// This file has the steps of controllers/guard_controller.go, on the virtual clock. The reads, the review and
// the requests are the real ones. It leaves out the rate, Events and metrics.

// safetyNet is when the reconciler looks again after a write or an error.
const safetyNet = time.Second

var errOutdated = errors.New("what was read is out of date")

type guardian struct {
	*world

	cache        *cache
	cached, live observe.Observer
	actor        act.Actor

	// reconciler is the guard's, and sweeper the one that gives back ReplicaSets.
	reconciler, sweeper *task
	// unsent is a result that has been recorded, and whose effect is on its way. Others may act before it arrives.
	unsent    *recorded
	explained explanation
	// atRest is a version of the guard that only has new findings. To save time, it does not wake the reconciler
	// if that is up to date, since the review would be the one that was just made.
	atRest string
	// busy is the longest that a change waits in the queue.
	busy time.Duration
}

type recorded struct {
	review.Result

	guard *v1alpha1.RolloutGuard
}

func (s *Simulator) startGuardian(w *world) {
	g := &guardian{world: w, cache: newCache(w, s.trim), actor: act.Actor{Client: s.client}}
	g.cached = observe.Cached(g.cache.trimmed, &g.cache.packed, nil, observe.Installation{})
	g.live = g.cached.LiveFrom(w.objects)
	g.reconciler, g.sweeper = w.newTask("guardian", g.work), w.newTask("sweeper", g.sweep)
	g.busy = []time.Duration{20 * time.Millisecond, 300 * time.Millisecond, time.Second, time.Second}[mix(w.races)%4]
	w.guardian = g
	w.create(w.guardManifest())
}

func (g *guardian) context() context.Context {
	return context.WithValue(context.Background(), worldKey{}, g.world)
}

func (g *guardian) wake() {
	if g.unsent == nil { // Otherwise it looks again after the write.
		g.reconciler.wakeAt(g.now + g.jitter("queue", time.Millisecond, g.busy))
	}
}

// kill loses all that the process has in memory.
func (g *guardian) kill(downFor time.Duration) {
	g.unsent, g.explained = nil, explanation{}
	for _, t := range []*task{g.reconciler, g.sweeper} {
		t.due, t.stoppedUntil = g.now, max(t.stoppedUntil, g.now+downFor+time.Millisecond)
	}
	g.later(downFor, g.cache.relist)
}

// stop ends the controller for good.
func (g *guardian) stop() {
	g.drop(g.reconciler)
	g.drop(g.sweeper)
	for _, watch := range g.cache.watches {
		g.drop(watch.task)
	}
}

func (g *guardian) work() {
	var err error
	if next := g.unsent; next != nil {
		g.unsent = nil
		err = g.act(*next)
		g.wake()
	} else {
		err = g.reconcile()
	}
	if err != nil && !apierrors.IsNotFound(err) {
		g.reconciler.wakeAt(g.now + safetyNet)
	}
}

func (g *guardian) reconcile() error {
	guard, err := g.cached.Guard(g.context(), client.ObjectKey{Namespace: namespace, Name: name})
	if err != nil {
		return err
	}
	result, err := g.review(g.cached, guard, rollout.Wanted{})
	if err != nil {
		return err
	}
	cached := result
	if g.explained.stillHolds(cached) {
		g.reconciler.wakeAt(sinceStart(rollout.Earliest(g.explained.until, cached.LookAgain)))
		return nil
	}
	if cached.NeedsLiveRead() || cached.NeedsEvidence() {
		if result, err = g.confirm(cached); err != nil {
			return err
		}
	}
	if guard = result.Input.Guard; result.Decision.MustFinish() {
		guard, err = g.setFinalizer(guard, controllerutil.AddFinalizer)
	}
	if err == nil {
		guard, err = g.storeStatus(guard, result.Status)
	}
	if err != nil {
		return err
	}
	if g.atRest = ""; result.Decision.Remedy == nil && result.Decision.Ended == nil && g.now > g.interference.hinderedUntil {
		g.atRest = guard.ResourceVersion
	}
	g.explained = explain(cached, result, guard)
	if result.LookAgain = rollout.Earliest(result.LookAgain, g.explained.until); result.Effect != nil {
		g.unsent, g.reconciler.due = &recorded{result, guard}, g.now+g.jitter("request", 2*time.Millisecond, 200*time.Millisecond)
		g.noteWhatCouldBeKnown()
	} else {
		err = g.act(recorded{result, guard})
	}
	if result.Effect != nil || result.Status.Remedy != nil && stepOf(result.Input.Guard) != stepOf(guard) {
		g.reachPoint()
	}
	return err
}

func stepOf(guard *v1alpha1.RolloutGuard) v1alpha1.RemedyStep {
	if guard == nil || guard.Status.Remedy == nil {
		return ""
	}
	return guard.Status.Remedy.Step
}

func (g *guardian) review(from observe.Observer, guard *v1alpha1.RolloutGuard, also rollout.Wanted) (review.Result, error) {
	seen, err := from.Read(g.context(), guard, also)
	if err != nil {
		return review.Result{}, err
	}
	g.judge.outcome.Reviews++
	return review.Run(review.NewInput(seen, policy.Config{}, timeAt(g.now))), nil
}

func (g *guardian) confirm(cached review.Result) (review.Result, error) {
	result, err := g.review(g.live.For(cached.Purpose()), cached.Input.Guard, cached.Wanted())
	if err != nil {
		return result, err
	}
	if wanted, more := result.Exceeds(cached); more {
		if result, err = g.review(g.live, result.Input.Guard, wanted); err != nil {
			return result, err
		}
	}
	for _, write := range result.Decision.DryRuns {
		switch answer := (act.Actor{Client: g.actor.Client, DryRun: true}).Run(g.context(), namespace, write); {
		case act.Overtaken(answer) || apierrors.IsTooManyRequests(answer):
			err = errOutdated
		case answer != nil:
			result.Input.DryRunRefusal = answer.Error()
			return review.Run(result.Input), nil //nolint:nilerr // A refusal decides it, whatever the other dry runs met.
		}
	}
	return result, err
}

func (g *guardian) act(next recorded) (err error) {
	guard := next.guard
	if effect := next.Effect; effect != nil {
		failure := g.actor.Run(g.context(), namespace, effect)
		switch g.logf("GUARDIAN: %s (error: %v)", effect, failure); {
		case failure == nil:
			guard, err = g.storeStatus(guard, plan.AfterSuccess(guard.Status, effect))
		case !act.Overtaken(failure):
			guard, err = g.storeStatus(guard, plan.AfterFailure(guard.Status, effect, failure.Error(), act.Denied(failure), timeAt(g.now)))
		}
		g.reconciler.wakeAt(g.now + safetyNet)
	} else if !next.LookAgain.IsZero() {
		g.reconciler.wakeAt(sinceStart(next.LookAgain))
	}
	if err == nil && !next.Decision.MustFinish() {
		_, err = g.setFinalizer(guard, controllerutil.RemoveFinalizer)
	}
	return err
}

func (g *guardian) setFinalizer(guard *v1alpha1.RolloutGuard, change func(client.Object, string) bool) (*v1alpha1.RolloutGuard, error) {
	updated := &v1alpha1.RolloutGuard{ObjectMeta: *guard.ObjectMeta.DeepCopy()}
	if !change(updated, v1alpha1.FinalizerRemedy) {
		return guard, nil
	}
	return g.updateGuard(guard, func(stored *v1alpha1.RolloutGuard) { stored.Finalizers = updated.Finalizers })
}

func (g *guardian) storeStatus(guard *v1alpha1.RolloutGuard, status v1alpha1.RolloutGuardStatus) (*v1alpha1.RolloutGuard, error) {
	if reflect.DeepEqual(&guard.Status, &status) || equality.Semantic.DeepEqual(&guard.Status, &status) { // The first is quicker.
		return guard, nil
	}
	return g.updateGuard(guard, func(stored *v1alpha1.RolloutGuard) {
		g.noteStatus(stored.Status, status)
		status.DeepCopyInto(&stored.Status)
	})
}

// sweep follows controllers/replicaset_controller.go.
func (g *guardian) sweep() {
	const lookAgain = 5 * time.Second
	for _, set := range where(list[*appsv1.ReplicaSet](g.world), marked) {
		if g.unsent == nil {
			g.noteWhatCouldBeKnown()
		}
		sweeper := cleanup.Sweeper{Live: g.live, Actor: g.actor, Guards: g}
		if done, _ := sweeper.Sweep(g.context(), client.ObjectKeyFromObject(set)); !done { // It tries again after an error too.
			g.sweeper.wakeAt(g.now + lookAgain)
		}
	}
}

// Create implements cleanup.GuardWriter. The model has one guard, so the new one gets the usual name.
func (g *guardian) Create(_ context.Context, guard client.Object, _ ...client.CreateOption) error {
	stored, _ := guard.DeepCopyObject().(client.Object)
	stored.SetName(name)
	g.logf("GUARDIAN: create a guard to finish the remedy")
	g.create(stored)
	return nil
}

// Delete implements cleanup.GuardWriter.
func (g *guardian) Delete(context.Context, client.Object, ...client.DeleteOption) error {
	deleteObject(g.world, get[*v1alpha1.RolloutGuard](g.world, name), metav1.DeletePropagationBackground)
	return nil
}
