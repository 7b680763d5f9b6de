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
	"github.com/rollout-guardian/rollout-guardian/internal/review"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// explanations remembers when each stalled guard's evidence was read. Events and logs are not watched,
// so they are read again when the cache shows something new, and otherwise less and less often.
type explanations struct {
	mu      sync.Mutex
	byGuard map[types.NamespacedName]explanation
}

type explanation struct {
	// version is the guard's resource version once the result was stored.
	version string
	// situation is what the cache showed.
	situation string
	until     time.Time
}

// stillHolds reports whether the stored status is the answer to what the cache shows now, and until when.
func (e *explanations) stillHolds(cached review.Result) (until time.Time, holds bool) {
	guard := cached.Input.Guard
	if !cached.NeedsEvidence() || cached.NeedsLiveRead() {
		return time.Time{}, false
	}
	e.mu.Lock()
	last := e.byGuard[client.ObjectKeyFromObject(guard)]
	e.mu.Unlock()
	return last.until, last.version == guard.ResourceVersion && last.situation == situationOf(cached) && cached.Input.Now.Before(last.until)
}

// note remembers a result that has been stored. It returns when to read the evidence again, or zero.
func (e *explanations) note(cached, result review.Result, stored *v1alpha1.RolloutGuard) time.Time {
	key := client.ObjectKeyFromObject(stored)
	if !cached.NeedsEvidence() || result.Effect != nil {
		e.forget(key)
		return time.Time{}
	}
	const soonest, latest, partOfAge = 10 * time.Second, 10 * time.Minute, 4
	var newest time.Time
	for _, v := range cached.Decision.Verdicts {
		newest = rollout.Latest(newest, v.Since)
	}
	now := result.Input.Now
	until := rollout.Earliest(now.Add(min(max(now.Sub(newest)/partOfAge, soonest), latest)), result.LookAgain)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.byGuard == nil {
		e.byGuard = map[types.NamespacedName]explanation{}
	}
	e.byGuard[key] = explanation{version: stored.ResourceVersion, situation: situationOf(cached), until: until}
	return until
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
	_ = encoder.Encode([]any{status.EffectivePolicy, status.CrashLoops, status.Attempts, status.FailedFixes, status.BrokenRevision}) // These always convert.
	for _, v := range cached.Decision.Verdicts {
		fmt.Fprintf(digest, "%s %s %s %v\n", v.ID, v.Summary, v.WaitingFor, v.BlockedBy())
	}
	return string(digest.Sum(nil))
}
