package wait

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/scan"
)

// It polls by name, so there is no watch to lose, and the dearer reads are made only for a rollout that stands still.
const (
	// readEvery is the pause between two rounds, or readPerWorkload for each unfinished workload if that is longer.
	readEvery, readPerWorkload = time.Second, 100 * time.Millisecond
	// lookEvery is how often a rollout that stands still is examined at first, and how often a selector is tried.
	lookEvery = 5 * time.Second
	// listEvery is how often an examination lists the namespace.
	listEvery = time.Minute
	// lastRoundTime is what the round at the timeout has to find out why.
	lastRoundTime = 15 * time.Second
	// hiccupTime is how long an error is borne that an API server also gives while it starts.
	hiccupTime = 15 * time.Second
)

// Wait is what to wait for.
type Wait struct {
	// Source has the namespace in which Selector applies.
	Source scan.Source
	// Workloads need only their namespace, kind and name.
	Workloads []scan.Workload
	// Selector is nil, or adds the workloads that match.
	Selector labels.Selector
	// Timeout is zero for none.
	Timeout time.Duration
	Options scan.Options

	// Report is told where each rollout stands, after each read.
	Report func(Status)
	// Say is told what concerns no single rollout.
	Say func(string)
}

// target is one workload that is followed.
type target struct {
	situation

	name     scan.Workload
	status   Status
	lookedAt time.Time
	// suspectedAt is set while a failure has yet to be confirmed by reading everything again.
	suspectedAt time.Time
}

type waiter struct {
	Wait

	targets    []*target
	followers  map[string]*scan.Follower
	selectedAt time.Time
	notes      []string
	// reached is true once the API server has answered.
	reached bool
}

// Run waits until every rollout is complete, one cannot finish, or the time is up. It returns an error if it cannot tell.
func Run(ctx context.Context, wait Wait) (Result, error) {
	w := &waiter{Wait: wait, followers: map[string]*scan.Follower{}}
	for _, name := range wait.Workloads {
		w.add(name)
	}
	deadline := time.Now().Add(wait.Timeout)
	if wait.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(lastRoundTime))
		defer cancel()
	}
	var trouble outage
	for {
		last := wait.Timeout > 0 && !time.Now().Before(deadline)
		err := w.round(ctx, last)
		if errors.Is(ctx.Err(), context.Canceled) {
			return Result{}, errors.New("the wait was interrupted; the rollouts go on")
		}
		if state := w.state(); state == Failed || err == nil && (last || state == Complete) {
			return w.result(), nil
		}
		before := trouble
		if trouble = trouble.after(err, time.Now()); err != nil && (last || trouble.isFinal(w.reached, time.Now())) {
			return Result{}, fmt.Errorf("cannot tell how the rollouts stand: %w", err)
		}
		w.mention(before, trouble, err)
		pause := max(readEvery, time.Duration(len(w.unfinished()))*readPerWorkload)
		if wait.Timeout > 0 {
			pause = min(pause, time.Until(deadline))
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// outage is a run of rounds that failed. refusedSince is set if the last of them were refusals.
type outage struct{ since, refusedSince time.Time }

func (o outage) after(err error, now time.Time) outage {
	switch {
	case err == nil:
		return outage{}
	case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsBadRequest(err):
		return outage{rollout.Earliest(o.since, now), rollout.Earliest(o.refusedSince, now)}
	default:
		return outage{since: rollout.Earliest(o.since, now)}
	}
}

// isFinal reports whether to give up. A server that has answered before may be away until the timeout.
func (o outage) isFinal(reached bool, now time.Time) bool {
	refused := !o.refusedSince.IsZero()
	if !reached {
		return refused || now.Sub(o.since) >= hiccupTime
	}
	return refused && now.Sub(o.refusedSince) >= hiccupTime
}

func (w *waiter) mention(before, now outage, err error) {
	switch {
	case before.since.IsZero() && err != nil:
		w.Say(fmt.Sprintf("Cannot read the cluster, and will keep trying: %v", err))
	case !before.since.IsZero() && now.since.IsZero():
		w.Say("The cluster answers again.")
	}
}

func (w *waiter) add(name scan.Workload) {
	if !slices.ContainsFunc(w.targets, func(t *target) bool {
		return t.name.Namespace == name.Namespace && t.name.Kind == name.Kind && t.name.Name == name.Name
	}) {
		w.targets = append(w.targets, &target{name: name, situation: situation{stuckAfter: w.Options.StuckAfter}})
	}
}

func (w *waiter) unfinished() []*target {
	return slices.DeleteFunc(slices.Clone(w.targets), func(t *target) bool { return t.status.State == Complete })
}

// round reads each unfinished workload once. A selector is tried until it matches, and again before the wait succeeds.
func (w *waiter) round(ctx context.Context, last bool) error {
	if len(w.targets) == 0 && (last || time.Since(w.selectedAt) >= lookEvery) {
		first := w.selectedAt.IsZero()
		if err := w.addSelected(ctx); err != nil {
			return err
		}
		if first && len(w.targets) == 0 {
			w.Say(w.noMatch())
		}
	}
	for _, t := range w.unfinished() {
		if err := w.follow(ctx, t, last); err != nil {
			return err
		}
		if w.Report(t.status); t.status.State == Failed {
			return nil
		}
	}
	if w.state() == Complete {
		return w.addSelected(ctx)
	}
	return nil
}

func (w *waiter) noMatch() string {
	return fmt.Sprintf("No workload in %s matches %s yet.", w.Source.Namespace, w.Selector)
}

func (w *waiter) addSelected(ctx context.Context) error {
	if w.Selector == nil {
		return nil
	}
	var found []scan.Workload // They are added only if every kind could be listed.
	for _, kind := range rollout.Kinds() {
		list, err := observe.NewList(w.Source.Client.Scheme(), appsv1.SchemeGroupVersion.WithKind(string(kind.Name)))
		if err == nil {
			err = w.Source.Client.List(ctx, list, client.InNamespace(w.Source.Namespace), client.MatchingLabelsSelector{Selector: w.Selector})
		}
		if err == nil {
			err = meta.EachListItem(list, func(item runtime.Object) error {
				if object, ok := item.(client.Object); ok && object.GetDeletionTimestamp() == nil {
					found = append(found, scan.Workload{Namespace: w.Source.Namespace, Kind: kind.Name, Name: object.GetName()})
				}
				return nil
			})
		}
		if err != nil {
			return fmt.Errorf("listing %ss: %w", kind.Name, err)
		}
	}
	for _, name := range found {
		w.add(name)
	}
	w.reached, w.selectedAt = true, time.Now()
	return nil
}

// follow reads one workload, examines it if that is due, and sets its status.
func (w *waiter) follow(ctx context.Context, t *target, last bool) error {
	kind, _ := rollout.KindNamed(t.name.Kind)
	object := kind.New()
	err := w.Source.Client.Get(ctx, client.ObjectKey{Namespace: t.name.Namespace, Name: t.name.Name}, object)
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading %s/%s: %w", t.name.Kind, t.name.Name, err)
	}
	if w.reached, t.workload, t.now = true, nil, time.Now(); err == nil {
		t.workload = rollout.AsWorkload(object)
	}
	if t.history = t.after(t.workload, t.now); t.movedAt.Equal(t.now) {
		t.look, t.suspectedAt = nil, time.Time{}
	}
	if t.workload != nil && t.goneAt.IsZero() && !progressOf(t.workload).complete && (last || t.lookIsDue()) {
		if err := w.examine(ctx, t); err != nil {
			return err
		}
	}
	t.status = judge(t.situation)
	t.status.Namespace, t.status.Kind, t.status.Name = t.name.Namespace, t.name.Kind, t.name.Name
	switch {
	case t.status.State != Failed:
		t.suspectedAt = time.Time{}
	case t.suspectedAt.IsZero() && !last: // It was judged on reads of different ages, so the next round reads them all again.
		t.suspectedAt, t.status.State = t.now, Waiting
	}
	return nil
}

// lookIsDue spaces the examinations out the longer that a rollout stands still.
func (t *target) lookIsDue() bool {
	const backOff = 12
	pause := min(lookEvery, ptr.Deref(t.stuckAfter, lookEvery))
	pause = min(max(pause, t.now.Sub(t.movedAt)/backOff), settleTime)
	return !t.suspectedAt.IsZero() || t.passed(rollout.Latest(t.movedAt, t.lookedAt), pause)
}

func (w *waiter) examine(ctx context.Context, t *target) (err error) {
	source, options := w.Source, w.Options
	source.Namespace, options.Now = t.name.Namespace, t.now
	follower := w.followers[source.Namespace]
	if follower == nil {
		if follower, err = scan.Follow(source); err != nil {
			return err
		}
		w.followers[source.Namespace] = follower
	}
	look, err := follower.Look(ctx, t.workload, rollout.Latest(t.now.Add(-listEvery), t.suspectedAt), options)
	if err != nil {
		return err
	}
	t.look, t.lookedAt, t.history = &look, t.now, t.afterLook(look, t.now)
	w.notes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(w.notes, look.Notes))))
	return nil
}

func (w *waiter) state() State {
	switch {
	case slices.ContainsFunc(w.targets, func(t *target) bool { return t.status.State == Failed }):
		return Failed
	case len(w.targets) > 0 && len(w.unfinished()) == 0:
		return Complete
	default:
		return Waiting
	}
}

// result ends the wait. If nothing else has, that is the timeout.
func (w *waiter) result() Result {
	result := Result{State: w.state(), Workloads: []Status{}}
	if result.State == Waiting {
		result.State = TimedOut
	}
	if len(w.targets) == 0 {
		result.Message = w.noMatch()
	}
	if result.State != Complete {
		result.Notes = w.notes
	}
	for _, t := range w.targets {
		status := t.status
		if status.State == "" { // Another failed before it was read.
			status = Status{Namespace: t.name.Namespace, Kind: t.name.Kind, Name: t.name.Name, State: Waiting}
		}
		if status.State == Waiting && result.State == TimedOut {
			status.State = TimedOut
		}
		result.Workloads = append(result.Workloads, status)
	}
	return result
}
