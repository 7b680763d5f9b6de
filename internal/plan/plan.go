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
	Peers    []*v1alpha1.RolloutGuard
	Policy   policy.Policy
	Snapshot rollout.Snapshot
	Findings []diagnose.Finding
	Now      time.Time
}

// Decision is the guard's next state and at most one change to the cluster. The state must be
// stored before the change is made.
type Decision struct {
	Verdicts []Verdict
	// Remedy is the remedy in flight after this decision.
	Remedy *v1alpha1.Remedy
	// Ended is the remedy that this decision ends.
	Ended    *v1alpha1.RemedyRecord
	Attempts v1alpha1.Attempts
	Effect   Effect
	// LookAgain is when the decision may change by time alone, or zero.
	LookAgain time.Time
}

type planner struct {
	Input

	clock    *rollout.Clock
	attempts v1alpha1.Attempts
}

// Decide advances the remedy in flight, or else starts one for the first finding that allows it.
func Decide(in Input) Decision {
	p := planner{Input: in, clock: rollout.NewClock(in.Now), attempts: attemptsAtTarget(in)}
	decision := Decision{Verdicts: p.verdicts()}

	remedy := in.Guard.Status.Remedy.DeepCopy()
	if remedy == nil {
		if i := slices.IndexFunc(decision.Verdicts, Verdict.Due); i >= 0 {
			remedy = p.start(decision.Verdicts[i])
		}
	}
	if remedy != nil {
		next := p.advance(remedy, decision.Verdicts)
		decision.Remedy, decision.Ended, decision.Effect = next.remedy, next.ended, next.effect
	}
	if decision.Ended != nil {
		p.attempts = counted(p.attempts, decision.Ended)
		decision.Verdicts = p.verdicts()
	}
	decision.Attempts, decision.LookAgain = p.attempts, p.clock.Next()
	return decision
}

// attemptsAtTarget gives each new target revision a fresh count of failures.
func attemptsAtTarget(in Input) v1alpha1.Attempts {
	attempts := in.Guard.Status.Attempts
	workload := in.Snapshot.Workload()
	if workload != nil && workload.StatusIsCurrent() && workload.TargetRevision() != attempts.Revision {
		return v1alpha1.Attempts{Total: attempts.Total}
	}
	return attempts
}

func counted(attempts v1alpha1.Attempts, ended *v1alpha1.RemedyRecord) v1alpha1.Attempts {
	if attempts.Revision != ended.Evidence.TargetRevision {
		attempts.Revision, attempts.Failed = ended.Evidence.TargetRevision, 0
	}
	attempts.Total++
	if ended.Outcome == v1alpha1.OutcomeFailed {
		attempts.Failed++
	}
	return attempts
}

func (p planner) now() metav1.Time { return p.after(0) }

// after rounds as the API server does, so that a stored time reads back the same.
func (p planner) after(d time.Duration) metav1.Time {
	return metav1.NewTime(p.Now.Add(d)).Rfc3339Copy()
}
