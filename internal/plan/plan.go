// Package plan decides what to do about findings: which vetoes apply, whether a remedy starts,
// and the next step of the one in flight. It is pure: values and a time in, values out.
package plan

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Input is all that a decision depends on.
type Input struct {
	Guard *v1alpha1.RolloutGuard
	// Peers are the other guards of the same workload.
	Peers []*v1alpha1.RolloutGuard
	// Relabelled is true for a generated guard that has yet to follow a change of its labels.
	Relabelled bool
	Policy     policy.Policy
	Snapshot   rollout.Snapshot
	Findings   []diagnose.Finding
	Now        time.Time

	Brakes
}

// Decision is the guard's next state and at most one change to the cluster. The state must be
// stored before the change is made.
type Decision struct {
	Verdicts []Verdict
	// Remedy is the remedy in flight after this decision.
	Remedy *v1alpha1.Remedy
	// Starts is true if this decision starts one that counts towards the installation's rate.
	Starts bool
	// Ended is the remedy that this decision ends.
	Ended               *v1alpha1.RemedyRecord
	Attempts            v1alpha1.Attempts
	Undone              *v1alpha1.Undone
	FailedFixes         *v1alpha1.FailedFixes
	LastWorkingRevision string
	// BrokenRevision is the target revision, if one of its pods has been seen to fail.
	BrokenRevision string
	Effect         Effect
	Measures       Measures
	// LookAgain is when the decision may change by time alone, or zero.
	LookAgain time.Time
}

type planner struct {
	Input

	clock       *rollout.Clock
	attempts    v1alpha1.Attempts
	undone      *v1alpha1.Undone
	failedFixes *v1alpha1.FailedFixes
}

func newPlanner(in Input) planner {
	p := planner{Input: in, clock: rollout.NewClock(in.Now)}
	p.attempts, p.undone, p.failedFixes = p.attemptsAtTarget(), p.undoneAtTarget(), p.failedFixesAtTarget()
	return p
}

// Decide advances the remedy in flight, or else starts one for the first finding that allows it.
func Decide(in Input) Decision {
	p := newPlanner(in)
	decision := Decision{Verdicts: p.verdicts(), BrokenRevision: p.brokenRevision()}
	decision.Measures = p.measures(decision.Verdicts)

	remedy := in.Guard.Status.Remedy.DeepCopy()
	if remedy == nil {
		if i := slices.IndexFunc(decision.Verdicts, func(v Verdict) bool { return RemovesPods(v.Type) && v.Due() }); i >= 0 {
			remedy, decision.Starts = p.start(decision.Verdicts[i]), decision.Verdicts[i].LockEvidence != diagnose.Retaken
		}
	}
	if remedy != nil {
		next := p.gate(p.advance(remedy, decision.Verdicts))
		decision.Remedy, decision.Ended, decision.Effect = next.remedy, next.ended, next.effect
	}
	switch {
	case decision.Ended != nil:
		p.attempts = counted(p.attempts, remedy, decision.Ended.Outcome)
		p.undone = p.undoneAfter(remedy, decision.Ended.Outcome)
		p.failedFixes = p.failedFixesAfter(remedy)
		decision.Verdicts = p.afterRemedy(decision.Verdicts, remedy)
	case p.underWay(remedy):
		decision.Verdicts = slices.DeleteFunc(decision.Verdicts, aboutTheRollout) // What looks wrong now is the remedy's own doing.
	}
	p.attempts.Total += int64(len(decision.Measures.Ended))
	decision.FailedFixes, decision.LastWorkingRevision = p.failedFixes, p.lastWorkingRevision(remedy, decision.Ended)
	decision.Attempts, decision.Undone, decision.LookAgain = p.attempts, p.undone, p.clock.Next()
	return decision
}

// Judge gives the verdicts alone, for somebody who asks what would be done.
func Judge(in Input) []Verdict { return newPlanner(in).verdicts() }

// afterRemedy judges the findings again, with the remedy counted. After a handover they are out of
// date, and are left to the next pass.
func (p planner) afterRemedy(verdicts []Verdict, remedy *v1alpha1.Remedy) []Verdict {
	if remedy.Handover != nil {
		return slices.DeleteFunc(verdicts, aboutTheRollout)
	}
	for i := range verdicts {
		if aboutTheRollout(verdicts[i]) {
			verdicts[i] = p.judge(verdicts[i].Finding)
		}
	}
	return verdicts
}

func aboutTheRollout(v Verdict) bool {
	return RemovesPods(v.Type) || v.Type == v1alpha1.FindingFailingRevision
}

// NextEffect returns the one change to make, or nil.
func (d Decision) NextEffect() Effect { return firstEffect(d.Effect, d.Measures.Effect) }

// Records returns every remedy and measure that this decision ends.
func (d Decision) Records() []v1alpha1.RemedyRecord {
	if d.Ended == nil {
		return d.Measures.Ended
	}
	return append([]v1alpha1.RemedyRecord{*d.Ended}, d.Measures.Ended...)
}

// LastPodRemedy returns the newest record of a pod remedy, or nil.
func LastPodRemedy(history []v1alpha1.RemedyRecord) *v1alpha1.RemedyRecord {
	if i := slices.IndexFunc(history, func(record v1alpha1.RemedyRecord) bool { return RemovesPods(record.Type) }); i >= 0 {
		return &history[i]
	}
	return nil
}

// underWay reports whether a handover has retired old pods for the present template.
func (p planner) underWay(remedy *v1alpha1.Remedy) bool {
	if remedy == nil || remedy.Handover == nil || preparing(remedy) {
		return false
	}
	return remedy.Step != v1alpha1.StepProbation || remedy.Evidence.TargetRevision == p.Snapshot.Workload().TargetRevision()
}

// MustFinish reports whether the guard has to outlive its deletion, to finish or undo a remedy.
func (d Decision) MustFinish() bool { return d.Remedy != nil && d.Remedy.Handover != nil }

// attemptsAtTarget gives each new target revision a fresh count of failures.
func (p planner) attemptsAtTarget() v1alpha1.Attempts {
	attempts := p.Guard.Status.Attempts
	if p.targetIsKnown() && p.Snapshot.Workload().TargetRevision() != attempts.Revision {
		return v1alpha1.Attempts{Total: attempts.Total}
	}
	return attempts
}

// targetIsKnown is false for a moment after a change, and while an undone ReplicaSet is created anew.
func (p planner) targetIsKnown() bool {
	workload := p.Snapshot.Workload()
	return workload != nil && workload.StatusIsCurrent() && workload.TargetRevision() != ""
}

func counted(attempts v1alpha1.Attempts, remedy *v1alpha1.Remedy, outcome v1alpha1.Outcome) v1alpha1.Attempts {
	if attempts.Revision != remedy.Evidence.TargetRevision {
		attempts.Revision, attempts.Failed = remedy.Evidence.TargetRevision, 0
	}
	attempts.Total++
	if outcome.IsFailure() {
		attempts.Failed++
	}
	return attempts
}

func (p planner) now() metav1.Time { return p.after(0) }

// after rounds as the API server does, so that a stored time reads back the same.
func (p planner) after(d time.Duration) metav1.Time {
	return metav1.NewTime(p.Now.Add(d)).Rfc3339Copy()
}

// stamp is the time as an annotation's value.
func (p planner) stamp() string { return p.Now.UTC().Format(time.RFC3339) }
