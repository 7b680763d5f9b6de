package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
)

// largestBatch is the highest rate that the configuration allows, for one interval.
const largestBatch = 5000

// PruneInterval spaces out batches, before each of which all references are read again.
const PruneInterval = 5 * time.Second

func (p planner) judgeSecretLeak(finding diagnose.Finding) Verdict {
	verdict := Verdict{Finding: finding, Action: v1alpha1.ActionPrune, Proposal: fmt.Sprintf("delete %d Secrets", len(finding.Orphans))}
	if !p.Policy.Release.PruneSecrets {
		verdict.Action, verdict.Vetoes = v1alpha1.ActionReport, []Veto{{
			Reason: v1alpha1.BlockReportOnly,
			Advice: fmt.Sprintf("Set releaseLoop.pruneSecrets on the guard to have the guardian %s. "+
				"First check that no custom resource, and nothing outside the cluster, uses one of them.",
				verdict.Proposal),
			Next: "Set pruneSecrets",
		}}
	}
	verdict.Vetoes = slices.Concat(verdict.Vetoes, p.halted(), standing(p.outsideWindow(), p.mode(verdict)))

	const pauseAfterFailure = 10 * time.Minute
	history := p.Guard.Status.History
	if i := slices.IndexFunc(history, func(r v1alpha1.RemedyRecord) bool { return r.Type == finding.Type }); i >= 0 &&
		history[i].Outcome == v1alpha1.OutcomeFailed && !p.clock.Reached(history[i].FinishedAt.Add(pauseAfterFailure)) {
		verdict.WaitingFor = "the next attempt"
	}
	return verdict
}

// pruneSecrets deletes a batch at a time, each judged on references that were just read.
func (p planner) pruneSecrets(m *Measures, v *Verdict) {
	pruning := p.Guard.Status.Pruning.DeepCopy()
	if pruning == nil {
		if v == nil || !v.Due() {
			return
		}
		pruning = &v1alpha1.Remedy{Intent: p.begin(m, v)}
		p.enter(pruning, v1alpha1.StepPrune, 0)
	}
	switch release := p.Snapshot.Release; {
	case release == nil || release.Name != pruning.Evidence.Release || !p.Policy.Release.PruneSecrets:
		p.close(m, pruning.Intent, v1alpha1.OutcomeCancelled, "The remaining Secrets were left alone because the guard no longer asks for pruning.")
	case !release.Known || release.SecretsUnreadable:
		m.Pruning = pruning
		p.clock.WakeAt(p.Now.Add(retryInterval))
	case v == nil:
		p.close(m, pruning.Intent, v1alpha1.OutcomeSucceeded, fmt.Sprintf("The leaked Secrets of Helm release %s are gone.", release.Name))
	case objection(v, pruning.Intent) != nil:
		p.close(m, pruning.Intent, v1alpha1.OutcomeCancelled,
			fmt.Sprintf("The remaining Secrets were left alone because of %s.", objection(v, pruning.Intent).Reason))
	case pruning.Denied:
		p.close(m, pruning.Intent, v1alpha1.OutcomeFailed, "Could not delete a leaked Secret. Remove the cause. The API server said: "+pruning.LastError)
	default:
		m.Pruning = pruning
		if m.Effect == nil && v.WaitingFor == "" {
			if m.Effect = p.apply(pruning, batchOf(v)).effect; m.Effect != nil {
				pruning.RetryAt = new(p.after(PruneInterval))
			}
		}
		v.inForce(pruning.Intent, "Prune Secrets", "The guardian is deleting them, a few each second.")
	}
}

func batchOf(v *Verdict) Effect {
	var effect DeleteSecrets
	for _, secret := range v.Orphans[:min(len(v.Orphans), largestBatch)] {
		effect.Secrets = append(effect.Secrets, Object{Name: secret.Name, UID: secret.UID, ResourceVersion: secret.ResourceVersion})
	}
	return effect
}
