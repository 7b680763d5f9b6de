package controllers

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// ownWrites remembers what was last written for each guard, until the cache shows it. A review of the state
// before would come to the same step again, and waste a live read on it.
type ownWrites struct {
	mu      sync.Mutex
	byGuard map[types.NamespacedName]ownWrite
}

type ownWrite struct {
	// version is the guard's resource version.
	version string
	// removed is the name of a pod that a plain removal has removed, and removedUID its UID.
	removed    string
	removedUID types.UID
	at         time.Time
}

// stored notes a guard's new version.
func (w *ownWrites) stored(guard *v1alpha1.RolloutGuard, now time.Time) {
	w.put(guard, ownWrite{version: guard.ResourceVersion, at: now})
}

// acted notes that the API server has accepted the write of a guard's remedy.
func (w *ownWrites) acted(guard *v1alpha1.RolloutGuard, now time.Time) {
	if remedy := guard.Status.Remedy; remedy != nil && remedy.Handover == nil {
		w.put(guard, ownWrite{version: guard.ResourceVersion, removed: remedy.Pod, removedUID: remedy.PodUID, at: now})
	}
}

func (w *ownWrites) put(guard *v1alpha1.RolloutGuard, write ownWrite) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byGuard == nil {
		w.byGuard = map[types.NamespacedName]ownWrite{}
	}
	w.byGuard[types.NamespacedName{Namespace: guard.Namespace, Name: guard.Name}] = write
}

// awaited reports whether the cache has yet to show the last write, and until when to wait for that. The wait
// is short, so that a watch which lags does not hold up a remedy.
func (w *ownWrites) awaited(guard *v1alpha1.RolloutGuard, cached rollout.Snapshot, now time.Time) (until time.Time, waits bool) {
	const patience = 250 * time.Millisecond
	key := types.NamespacedName{Namespace: guard.Namespace, Name: guard.Name}
	w.mu.Lock()
	defer w.mu.Unlock()
	last := w.byGuard[key]
	order, err := resourceversion.CompareResourceVersion(guard.ResourceVersion, last.version)
	pod, present := cached.PodNamed(last.removed)
	unseen := err == nil && order < 0 || last.removed != "" && (!present || pod.UID == last.removedUID && !pod.Terminating())
	if until = last.at.Add(patience); unseen && now.Before(until) {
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
