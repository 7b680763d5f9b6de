package controllers

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/plan"
)

// rateLedger keeps the accounts for limits.remediesPerMinute.
type rateLedger struct {
	limit int

	mu       sync.Mutex
	restored bool
	recent   []plan.Start
	waiting  map[types.NamespacedName]bool
	demand   map[string]plan.Demand
}

func newRateLedger(limit int) *rateLedger {
	return &rateLedger{limit: limit, waiting: map[types.NamespacedName]bool{}, demand: map[string]plan.Demand{}}
}

// restore reads the starts of earlier leaders from the guards, once. So a controller that
// crash-loops gets no fresh budget each time.
func (l *rateLedger) restore(list func() ([]*v1alpha1.RolloutGuard, error)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.restored {
		return nil
	}
	guards, err := list()
	if err != nil {
		return err
	}
	for _, guard := range guards {
		add := func(intent *v1alpha1.Intent) {
			if plan.RemovesPods(intent.Type) { // A stored time is rounded down.
				l.recent = append(l.recent, plan.Start{Namespace: guard.Namespace, At: intent.StartedAt.Add(time.Second)})
			}
		}
		if guard.Status.Remedy != nil {
			add(&guard.Status.Remedy.Intent)
		}
		for i := range guard.Status.History {
			add(&guard.Status.History[i].Intent)
		}
	}
	slices.SortFunc(l.recent, func(a, b plan.Start) int { return a.At.Compare(b.At) })
	l.restored = true
	return nil
}

// ask returns when to ask again, or zero if the guard may start. With take, it then has started.
func (l *rateLedger) ask(guard types.NamespacedName, now time.Time, take bool) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recent = slices.DeleteFunc(l.recent, func(start plan.Start) bool { return now.Sub(start.At) >= plan.RateWindow })
	demand := l.demand[guard.Namespace]
	if !l.waiting[guard] {
		if demand.Waiting++; demand.Waiting == 1 {
			demand.Since = now
		}
		l.waiting[guard], l.demand[guard.Namespace] = true, demand
	}
	until := plan.NextTurn(guard.Namespace, l.limit, l.recent, l.demand, now)
	if until.IsZero() && take {
		demand.Since = now
		l.recent, l.demand[guard.Namespace] = append(l.recent, plan.Start{Namespace: guard.Namespace, At: now}), demand
		l.leaveLocked(guard)
	}
	return until
}

// refund takes back a start that could not be recorded.
func (l *rateLedger) refund(start plan.Start) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.recent, start); i >= 0 {
		l.recent = slices.Delete(l.recent, i, i+1)
	}
}

// leave gives up a guard's place in the queue.
func (l *rateLedger) leave(guard types.NamespacedName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.leaveLocked(guard)
}

func (l *rateLedger) leaveLocked(guard types.NamespacedName) {
	if !l.waiting[guard] {
		return
	}
	delete(l.waiting, guard)
	demand := l.demand[guard.Namespace]
	if demand.Waiting--; demand.Waiting == 0 {
		delete(l.demand, guard.Namespace)
	} else {
		l.demand[guard.Namespace] = demand
	}
}
