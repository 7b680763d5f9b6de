package controllers

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// explanations remembers when each stalled guard's evidence was read. Events and logs are not watched,
// so they are read again when the cache shows something new, and otherwise less and less often.
type explanations struct {
	mu      sync.Mutex
	byGuard map[types.NamespacedName]explanation
	// nextTurn is when the next routine reading may begin.
	nextTurn time.Time
}

type explanation struct {
	// version is the guard's resource version once the result was stored.
	version string
	// situation is what the cache showed.
	situation string
	// readAt is when the reading began, and until when it is to be repeated at the latest. That may be zero.
	readAt, until time.Time
	// routineAt is when to repeat it although nothing waits for that. hasTurn is true once that is its turn.
	routineAt time.Time
	hasTurn   bool
	// changedAt is when a ConfigMap of the evidence was last seen to change.
	changedAt time.Time
}

// stillHolds reports whether the stored status is the answer to what the cache shows now, and until when.
func (e *explanations) stillHolds(cached review.Result) (until time.Time, holds bool) {
	guard := cached.Input.Guard
	if !cached.NeedsEvidence() || cached.NeedsLiveRead() {
		return time.Time{}, false
	}
	now := cached.Input.Now
	e.update(client.ObjectKeyFromObject(guard), func(last *explanation) {
		if last.version != guard.ResourceVersion || last.situation != situationOf(cached) {
			return
		}
		if !last.routineAt.IsZero() && !now.Before(last.routineAt) && !last.hasTurn {
			last.routineAt, last.hasTurn = e.takeTurn(now), true
		}
		if until = rollout.Earliest(last.until, last.routineAt); last.changedAt.After(last.readAt) {
			const pause = 3 * time.Second // For a ConfigMap that is written all the time.
			until = rollout.Earliest(until, last.readAt.Add(pause))
		}
	})
	return until, now.Before(until)
}

// takeTurn spaces routine readings out. Workloads that stalled together would otherwise all be read at the
// same moments, at the cost of the API server and of any repair.
func (e *explanations) takeTurn(now time.Time) time.Time {
	const spacing = 200 * time.Millisecond
	turn := rollout.Latest(now, e.nextTurn)
	e.nextTurn = turn.Add(spacing)
	return turn
}

// changed notes that a guard's evidence is out of date.
func (e *explanations) changed(guard types.NamespacedName, now time.Time) {
	e.update(guard, func(last *explanation) { last.changedAt = now })
}

func (e *explanations) update(guard types.NamespacedName, change func(*explanation)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.byGuard == nil {
		e.byGuard = map[types.NamespacedName]explanation{}
	}
	last := e.byGuard[guard]
	change(&last)
	e.byGuard[guard] = last
}

// note remembers a result that has been stored. It returns when to read the evidence again, or zero.
func (e *explanations) note(cached, result review.Result, stored *v1alpha1.RolloutGuard) time.Time {
	key := client.ObjectKeyFromObject(stored)
	if !cached.NeedsEvidence() || result.Effect != nil {
		e.forget(key)
		return time.Time{}
	}
	until, routineAt := result.LookAgain, result.Input.Now.Add(evidenceInterval(cached, result))
	if result.MayActOnEvidence() {
		until, routineAt = rollout.Earliest(until, routineAt), time.Time{}
	}
	e.update(key, func(last *explanation) {
		*last = explanation{
			version: stored.ResourceVersion, situation: situationOf(cached),
			readAt: cached.Input.Now, until: until, routineAt: routineAt, changedAt: last.changedAt,
		}
	})
	return rollout.Earliest(until, routineAt)
}

// evidenceInterval grows with the age of the stall, unless a remedy may be waiting for what is read.
func evidenceInterval(cached, result review.Result) time.Duration {
	const soonest, latest, latestForRemedy, partOfAge = 10 * time.Second, 10 * time.Minute, 30 * time.Second, 4
	var newest time.Time
	for _, v := range cached.Decision.Verdicts {
		newest = rollout.Latest(newest, v.Since)
	}
	interval := max(result.Input.Now.Sub(newest)/partOfAge, soonest)
	if result.MayActOnEvidence() {
		return min(interval, latestForRemedy)
	}
	return min(interval, latest)
}

func (e *explanations) forget(guard types.NamespacedName) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.byGuard, guard)
}

// situationOf sums up all that a result from the cache would put in the status, but for causes.
func situationOf(cached review.Result) string {
	digest := sha256.New()
	encoder := json.NewEncoder(digest)
	status := &cached.Status
	// These always convert.
	_ = encoder.Encode([]any{status.EffectivePolicy, status.ShortOfSpec, status.CrashLoops, status.Attempts, status.FailedFixes, status.BrokenRevision})
	for _, v := range cached.Decision.Verdicts {
		fmt.Fprintf(digest, "%s %s %s %v\n", v.ID, v.Summary, v.WaitingFor, v.BlockedBy())
	}
	return string(digest.Sum(nil))
}
