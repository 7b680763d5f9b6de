package sim

import (
	"fmt"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// explanation follows controllers/explanations.go: the evidence about a stall is read again when the cache
// shows something new, and otherwise less and less often.
type explanation struct {
	version, situation string
	until              time.Time
}

func explain(cached, result review.Result, stored *v1alpha1.RolloutGuard) explanation {
	if !cached.NeedsEvidence() || result.Effect != nil {
		return explanation{}
	}
	var newest time.Time
	for _, v := range cached.Decision.Verdicts {
		newest = rollout.Latest(newest, v.Since)
	}
	now := result.Input.Now
	interval := min(max(now.Sub(newest)/4, 10*time.Second), 10*time.Minute)
	return explanation{version: stored.ResourceVersion, situation: situationOf(cached), until: rollout.Earliest(now.Add(interval), result.LookAgain)}
}

func (e explanation) stillHolds(cached review.Result) bool {
	return cached.Input.Now.Before(e.until) && e.version == cached.Input.Guard.ResourceVersion &&
		cached.NeedsEvidence() && !cached.NeedsLiveRead() && e.situation == situationOf(cached)
}

func situationOf(cached review.Result) string {
	decision := cached.Decision
	situation := fmt.Append(nil, decision.Attempts, decision.FailedFixes, decision.BrokenRevision)
	for _, v := range decision.Verdicts {
		situation = fmt.Append(situation, v.ID, v.Summary, v.WaitingFor, v.BlockedBy())
	}
	return string(situation)
}
