// Package plan takes findings through the gate, starts a remedy for one of them, and advances the
// remedies in flight. It is pure: it does no I/O, and takes the time as an input.
package plan

import (
	"cmp"
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/change"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/recreate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// Decision is the guard's next state and at most one change to the cluster. The state must be
// stored before the change is made.
type Decision struct {
	// Judged has the gate's verdict on every finding, before any remedy was advanced.
	Judged []gate.Verdict
	// Verdicts are the verdicts that the status shows.
	Verdicts []gate.Verdict

	// Remedy is the pod remedy in flight after this decision.
	Remedy *v1alpha1.Remedy
	// Starts is true if this decision starts a remedy that counts towards the installation's rate limit.
	Starts bool
	// Ended is the pod remedy that this decision ends.
	Ended *v1alpha1.RemedyRecord
	// Transitions are the pod remedy's moves from step to step.
	Transitions []step.Transition
	// Effect is the pod remedy's next change.
	Effect effects.Effect
	// MissingInputs are the inputs that the gate lacks to check the effect. If there are any, Effect is nil.
	MissingInputs rollout.Inputs
	// DryRuns are the writes of a Recreate that could start now or on approval.
	DryRuns    []effects.Effect
	Background Background

	// These are the next values of the status fields of the same names.
	Attempts            v1alpha1.Attempts
	Undone              *v1alpha1.Undone
	FailedFixes         *v1alpha1.FailedFixes
	LastWorkingRevision string
	BrokenRevision      string
	WorkingInputs       *v1alpha1.WorkingInputs
	SuspectedMigration  *v1alpha1.SuspectedMigration
}

// Decide advances the remedy in flight, or else starts one for the first finding that allows it.
func Decide(in diagnose.Input, brakes gate.Brakes) Decision {
	g := gate.Gate{Input: in, Brakes: brakes}
	g.Attempts, g.Undone, g.FailedFixes = attemptsAtTarget(g), undoneAtTarget(g), failedFixesAtTarget(g)
	d := Decision{BrokenRevision: in.BrokenRevision(), WorkingInputs: change.Remember(&in.Guard.Status, in.Snapshot, in.Clock.Now())}
	for _, finding := range in.Findings {
		d.Judged = append(d.Judged, g.Judge(finding))
	}
	d.Verdicts, d.DryRuns = slices.Clone(d.Judged), dryRuns(g, d.Judged)
	d.SuspectedMigration = g.SuspectedMigration(d.Judged)
	d.Background = advanceBackground(g, d.Verdicts)

	trail := &step.Trail{Clock: g.Clock}
	remedy := cmp.Or(in.Guard.Status.Remedy.DeepCopy(), resumed(g, trail))
	if i := slices.IndexFunc(d.Verdicts, func(v gate.Verdict) bool { return mayStart(g, v) }); i >= 0 && remedy == nil {
		remedy, d.Starts = start(g, trail, d.Verdicts[i]), d.Verdicts[i].CountsTowardsRate()
	}
	if remedy != nil {
		d.take(g, trail, advance(g, trail.Runner(remedy), d.Verdicts))
	}
	if d.Ended != nil {
		g.Attempts = attemptsAfter(g.Attempts, remedy, d.Ended.Outcome)
		g.Undone, g.FailedFixes = undoneAfter(g, remedy, d.Ended.Outcome), failedFixesAfter(g, remedy)
	}
	d.Verdicts = mostUrgent(afterStep(g, d.Verdicts, remedy, d.Ended))
	d.Attempts, d.Undone, d.FailedFixes = g.Attempts, g.Undone, g.FailedFixes
	d.Attempts.Total += int64(len(d.Background.Ended))
	d.LastWorkingRevision = lastWorkingRevision(g, remedy, d.Ended)
	return d
}

// take makes a step's result the decision, as far as the gate allows.
func (d *Decision) take(g gate.Gate, trail *step.Trail, next step.Result) {
	next = checked(g, trail, next)
	d.Remedy, d.Ended, d.Transitions, d.MissingInputs = next.Remedy, next.Ended, trail.Transitions, g.MissingInputs(next.Effect)
	if d.MissingInputs == 0 {
		d.Effect = next.Effect
	}
}

func dryRuns(g gate.Gate, verdicts []gate.Verdict) []effects.Effect {
	for _, v := range verdicts {
		if v.Remedy.Kind == diagnose.HandOver && v.Action == v1alpha1.ActionRecreate && (v.Allowed() || v.Approvable()) && g.Guard.Status.Remedy == nil {
			return recreate.DryRuns(g, v)
		}
	}
	return nil
}

// afterStep brings the verdicts about the rollout up to date. While a handover runs, these verdicts
// are dropped, because the handover itself causes what looks wrong. When any other remedy ends, they
// are judged again, because the remedy counts as an attempt.
func afterStep(g gate.Gate, verdicts []gate.Verdict, remedy *v1alpha1.Remedy, record *v1alpha1.RemedyRecord) []gate.Verdict {
	ended := record != nil
	if ended && holderStays(g, remedy) {
		next := *g.Guard // The verdict quotes the failure, and waits before the next attempt.
		next.Status.Remedy, next.Status.History = nil, slices.Concat([]v1alpha1.RemedyRecord{*record}, next.Status.History)
		g.Guard = &next
	} else if remedy != nil && remedy.Handover != nil && (ended || hasRetiredPods(g, remedy)) {
		return slices.DeleteFunc(verdicts, func(v gate.Verdict) bool {
			// After a setback or a new template, keep the verdicts that say why the pods fail, because a person must step in.
			return v.AboutRollout && (ended || remedy.Handover.Setback == "" && remedy.Handover.Retargets == 0 || !v.BlamesTarget)
		})
	}
	for i := range verdicts {
		if ended && verdicts[i].AboutRollout {
			verdicts[i] = g.Judge(verdicts[i].Finding)
		}
	}
	return verdicts
}

// holderStays reports whether a Recreate has failed before it retired anything, so that the deadlock is as it was.
func holderStays(g gate.Gate, remedy *v1alpha1.Remedy) bool {
	holder, present := g.PodWithUID(remedy.PodUID)
	return present && holder.Active() && remedy.IsRecreate() && remedy.Handover.Turn == nil && remedy.Handover.Outcome == v1alpha1.OutcomeFailed
}

// hasRetiredPods reports whether a handover has retired old pods for the latest template.
func hasRetiredPods(g gate.Gate, remedy *v1alpha1.Remedy) bool {
	return !remedy.Preparing() && (remedy.Step != v1alpha1.StepProbation || remedy.Evidence.TargetRevision == g.Workload.TargetRevision())
}

// mostUrgent cuts the verdicts down to what the status has room for, and keeps their order. It
// prefers the verdicts that are being acted on, and then the verdicts that an approval would unblock.
func mostUrgent(verdicts []gate.Verdict) []gate.Verdict {
	for _, keep := range []func(gate.Verdict) bool{
		func(v gate.Verdict) bool { return v.Allowed() || v.Approvable() }, gate.Verdict.Allowed,
	} {
		for i := len(verdicts) - 1; i >= 0 && len(verdicts) > v1alpha1.MaxFindings; i-- {
			if !keep(verdicts[i]) {
				verdicts = slices.Delete(verdicts, i, i+1)
			}
		}
	}
	return verdicts[:min(len(verdicts), v1alpha1.MaxFindings)]
}

// NextEffect returns the one change to make, or nil.
func (d Decision) NextEffect() effects.Effect { return effects.First(d.Effect, d.Background.Effect) }

// Records returns every remedy that this decision ends.
func (d Decision) Records() []v1alpha1.RemedyRecord {
	if d.Ended == nil {
		return d.Background.Ended
	}
	return append([]v1alpha1.RemedyRecord{*d.Ended}, d.Background.Ended...)
}

// MustFinish reports whether the guard has to outlive its deletion, to finish or undo a remedy.
func (d Decision) MustFinish() bool { return d.Remedy != nil && d.Remedy.Handover != nil }
