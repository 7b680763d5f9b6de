// Package report tells people what was decided: in a guard's status, in Events and in metrics.
package report

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Review is one pass over one guard, from what was read to what was decided.
type Review struct {
	// Guard is as it was read, with the status of the pass before.
	Guard      *v1alpha1.RolloutGuard
	Resolution policy.Resolution
	Snapshot   rollout.Snapshot
	Diagnosis  diagnose.Diagnosis
	Decision   plan.Decision
	// ReleasesWatched is false if the installation does not watch the namespace's Helm releases.
	ReleasesWatched bool
	Now             time.Time
}

// Status returns the guard's next status. It equals the present one when nothing has changed.
func (r Review) Status() v1alpha1.RolloutGuardStatus {
	status := v1alpha1.RolloutGuardStatus{
		ObservedGeneration:  r.Guard.Generation,
		Conditions:          r.conditions(),
		Next:                Shorten(r.next(), v1alpha1.MaxMessageLength),
		CrashLoops:          r.Diagnosis.CrashLoops,
		Remedy:              r.Decision.Remedy,
		FencedPods:          r.Decision.Measures.FencedPods,
		Hold:                r.Decision.Measures.Hold,
		Pruning:             r.Decision.Measures.Pruning,
		Attempts:            r.Decision.Attempts,
		Undone:              r.Decision.Undone,
		FailedFixes:         r.Decision.FailedFixes,
		LastWorkingRevision: r.Decision.LastWorkingRevision,
		BrokenRevision:      r.Decision.BrokenRevision,
		History:             r.Guard.Status.History,
	}
	if r.Resolution.Problem == nil {
		status.EffectivePolicy = r.Resolution.Policy.Effective()
	}
	for _, verdict := range r.Decision.Verdicts {
		pod, _ := verdict.Subject()
		status.Findings = append(status.Findings, v1alpha1.Finding{
			ID:         verdict.ID,
			Type:       verdict.Type,
			Pod:        pod,
			Since:      metav1.NewTime(verdict.Since),
			Message:    r.findingMessage(verdict),
			Approvable: verdict.Approvable() && !verdict.Approved,
			BlockedBy:  verdict.BlockedBy(),
		})
	}
	for _, record := range r.Decision.Records() {
		record.Message = Shorten(record.Message, v1alpha1.MaxMessageLength)
		history := slices.Concat([]v1alpha1.RemedyRecord{record}, status.History)
		status.History = history[:min(len(history), v1alpha1.MaxHistory)]
	}
	return status
}
