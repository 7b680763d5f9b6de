package controllers

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ownWrites remembers the last status that was stored for each guard, until the cache has it. A review of
// the version before would come to the same step again, and waste a live read on it.
type ownWrites struct {
	mu      sync.Mutex
	byGuard map[types.NamespacedName]ownWrite
}

type ownWrite struct {
	version string
	at      time.Time
}

func (w *ownWrites) note(stored client.Object, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byGuard == nil {
		w.byGuard = map[types.NamespacedName]ownWrite{}
	}
	w.byGuard[client.ObjectKeyFromObject(stored)] = ownWrite{stored.GetResourceVersion(), now}
}

// awaited reports whether a cached guard is older than its last write, and until when to wait for that.
// The wait is short, so that a watch which lags does not hold up a remedy.
func (w *ownWrites) awaited(cached client.Object, now time.Time) (until time.Time, waits bool) {
	const patience = 250 * time.Millisecond
	key := client.ObjectKeyFromObject(cached)
	w.mu.Lock()
	defer w.mu.Unlock()
	last := w.byGuard[key]
	order, err := resourceversion.CompareResourceVersion(cached.GetResourceVersion(), last.version)
	if until = last.at.Add(patience); err == nil && order < 0 && now.Before(until) {
		return until, true
	}
	delete(w.byGuard, key)
	return time.Time{}, false
}

func (w *ownWrites) forget(guard types.NamespacedName) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.byGuard, guard)
}
