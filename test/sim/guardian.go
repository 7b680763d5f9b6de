package sim

import (
	"cmp"
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/act"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/cleanup"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/loop"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe"
)

// This file runs the real loop on the virtual clock. Only the work queue and the watches are the model's.

type guardian struct {
	*world

	cache *cache
	actor act.Actor
	// loop has all that the process keeps in memory.
	loop *loop.Loop
	// reconciler is the guard's, and sweeper the one that gives back ReplicaSets.
	reconciler, sweeper *task
	// unsent is a round that has been recorded, and whose effect is on its way. Others may act before it arrives.
	unsent *loop.Round
	// atRest is a version of the guard that only has new findings. To save time, it does not wake the reconciler
	// if that is up to date, since the review would be the one that was just made.
	atRest string
	// busy is the longest that a change waits in the queue.
	busy time.Duration
}

func (s *Simulator) startGuardian(w *world) {
	g := &guardian{world: w, cache: newCache(w, s.trim), actor: act.Actor{Client: s.client}}
	g.start()
	g.reconciler, g.sweeper = w.newTask("guardian", g.work), w.newTask("sweeper", g.sweep)
	g.busy = []time.Duration{20 * time.Millisecond, 300 * time.Millisecond, time.Second, time.Second}[mix(w.races)%4]
	w.guardian = g
	w.create(w.guardManifest())
}

func (g *guardian) start() {
	cached := observe.Cached(g.cache.trimmed, &g.cache.packed, nil, observe.Installation{})
	g.loop = &loop.Loop{
		Now: func() time.Time { return timeAt(g.now) }, Go: func(work func()) { work() },
		Cached: cached, Live: cached.LiveFrom(g.objects), Store: g, Actor: g, DryRunner: act.Actor{Client: g.actor.Client, DryRun: true},
		MissingPermissions: func(context.Context, string) ([]string, error) { return nil, nil }, // No fault takes a right away.
	}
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
	g.unsent = nil
	g.start()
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

// work follows controllers/guard_controller.go.
func (g *guardian) work() {
	var err error
	if next := g.unsent; next != nil {
		g.unsent = nil
		err = g.act(*next)
		g.wake()
	} else {
		err = g.reconcile()
	}
	if apierrors.IsNotFound(err) {
		g.loop.Forget(guardKey())
	} else if err != nil {
		g.reconciler.wakeAt(g.now + loop.SafetyNet)
	}
}

func guardKey() client.ObjectKey { return client.ObjectKey{Namespace: namespace, Name: name} }

func (g *guardian) reconcile() error {
	g.judge.outcome.Rounds++
	round, err := g.loop.Decide(g.context(), guardKey())
	if err != nil || round.Result == nil {
		return cmp.Or(err, g.act(round))
	}
	for _, transition := range round.Decision.Transitions {
		if !transition.Allowed() {
			g.violate(KnownSteps, "step.Rules lacks the transition from %q to %s", transition.From, transition.To)
		}
	}
	if g.atRest = ""; round.Decision.Remedy == nil && round.Decision.Ended == nil && g.now > g.interference.hinderedUntil {
		g.atRest = round.Stored.ResourceVersion
	}

	if round.Effect != nil {
		g.unsent, g.reconciler.due = &round, g.now+g.jitter("request", 2*time.Millisecond, 200*time.Millisecond)
		g.noteWhatCouldBeKnown()
	} else {
		err = g.act(round)
	}
	// A preflight has no points, or the faults that are aimed at a remedy's dangerous steps would come before those steps.
	ofPreflight := round.Status.Remedy.InPreflight() || round.Input.Snapshot.Preflight.Set != nil
	if !ofPreflight && (round.Effect != nil || round.Status.Remedy != nil && stepOf(round.Input.Guard) != stepOf(round.Stored)) {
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

func (g *guardian) act(round loop.Round) error {
	round, err := g.loop.Act(g.context(), round)
	if !round.Next.IsZero() {
		g.reconciler.wakeAt(sinceStart(round.Next))
	}
	return err
}

// Run implements act.Runner.
func (g *guardian) Run(ctx context.Context, namespace string, effect effects.Effect) error {
	err := g.actor.Run(ctx, namespace, effect)
	g.logf("GUARDIAN: %s (error: %v)", effect, err)
	return err
}

// UpdateFinalizers implements loop.Store.
func (g *guardian) UpdateFinalizers(_ context.Context, guard, _ *v1alpha1.RolloutGuard) error {
	return g.updateGuard(guard, func(stored *v1alpha1.RolloutGuard) { stored.Finalizers = slices.Clone(guard.Finalizers) })
}

// UpdateStatus implements loop.Store.
func (g *guardian) UpdateStatus(_ context.Context, guard *v1alpha1.RolloutGuard) error {
	return g.updateGuard(guard, func(stored *v1alpha1.RolloutGuard) {
		g.noteStatus(stored.Status, guard.Status)
		stored.Status = guard.Status
	})
}

// sweep follows controllers/replicaset_controller.go.
func (g *guardian) sweep() {
	const lookAgain = 5 * time.Second
	for _, set := range where(list[*appsv1.ReplicaSet](g.world), marked) {
		if g.unsent == nil {
			g.noteWhatCouldBeKnown()
		}
		sweeper := cleanup.Sweeper{Live: g.loop.Live, Actor: g.actor, Guards: g}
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
