package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Verdict is a finding and what may be done about it.
type Verdict struct {
	diagnose.Finding

	ID     string
	Action v1alpha1.Action
	// Proposal names the remedy as an order, such as "evict zk-2".
	Proposal string
	// Removes are the pods that the remedy may remove or restart.
	Removes []rollout.Pod
	Vetoes  []Veto
	// Approved is true when a person has waived all the vetoes.
	Approved bool
	// WaitingFor names something that passes by itself and must pass first. Unlike a veto it
	// is no refusal, needs nobody's attention and does not change the ID.
	WaitingFor string
	// InForce is set while a measure answers the finding.
	InForce *Account
}

// Account says what a measure does: in whole sentences, and what comes next in a few words.
type Account struct {
	Sentences, Next string
}

// Allowed reports whether no veto stands.
func (v Verdict) Allowed() bool { return len(v.Vetoes) == 0 || v.Approved }

// Due reports whether the remedy may be applied now.
func (v Verdict) Due() bool { return v.Allowed() && v.WaitingFor == "" && v.InForce == nil }

// Approvable reports whether an approval would let the remedy go ahead.
func (v Verdict) Approvable() bool {
	return len(v.Vetoes) > 0 && !slices.ContainsFunc(v.Vetoes, func(veto Veto) bool { return !veto.Waivable })
}

// BlockedBy names the vetoes.
func (v Verdict) BlockedBy() []v1alpha1.BlockReason {
	if len(v.Vetoes) == 0 {
		return nil
	}
	reasons := make([]v1alpha1.BlockReason, len(v.Vetoes))
	for i, veto := range v.Vetoes {
		reasons[i] = veto.Reason
	}
	return reasons
}

func (p planner) verdicts() []Verdict {
	findings := p.Findings[:min(len(p.Findings), v1alpha1.MaxFindings)]
	verdicts := make([]Verdict, len(findings))
	for i, finding := range findings {
		verdicts[i] = p.judge(finding)
	}
	return verdicts
}

func (p planner) judge(finding diagnose.Finding) Verdict {
	var verdict Verdict
	switch finding.Type {
	case v1alpha1.FindingStaleRevision:
		verdict = p.judgeStaleRevision(finding)
	case v1alpha1.FindingFailingRevision:
		verdict = p.judgeFailingRevision(finding)
	case v1alpha1.FindingLeaderLock:
		verdict = p.judgeLeaderLock(finding)
	case v1alpha1.FindingTerminatedLockHolder:
		verdict = p.judgeTerminatedLockHolder(finding)
	case v1alpha1.FindingHeldResource:
		verdict = p.judgeHeldResource(finding)
	case v1alpha1.FindingSplitBrain:
		verdict = p.judgeSplitBrain(finding)
	case v1alpha1.FindingReleaseLoop:
		verdict = p.judgeReleaseLoop(finding)
	case v1alpha1.FindingReleasePending:
		verdict = judgeReleasePending(finding)
	case v1alpha1.FindingSecretLeak:
		verdict = p.judgeSecretLeak(finding)
	}
	verdict.Vetoes = slices.Concat(p.removalVetoes(verdict.Removes), verdict.Vetoes)
	verdict.ID = p.findingID(verdict)
	verdict.Approved = verdict.Approvable() && strings.TrimSpace(p.Guard.Annotations[v1alpha1.AnnotationApprove]) == verdict.ID
	if verdict.Approved && verdict.Action == v1alpha1.ActionEvict && slices.Contains(verdict.BlockedBy(), v1alpha1.BlockDisruptionBudget) {
		verdict.Action = v1alpha1.ActionDelete // An eviction cannot be told to skip the budget.
	}
	if p.Relabelled {
		verdict.WaitingFor = "the guard to follow its labels"
	}
	if verdict.WaitingFor == "" && p.Guard.Status.Remedy == nil && RemovesPods(finding.Type) {
		verdict.WaitingFor = p.waitBeforeStarting()
		if verdict.Due() && finding.LockEvidence != diagnose.Retaken {
			verdict = verdict.behind(p.lastGate())
		}
	}
	return verdict
}

func (v Verdict) behind(gate *Veto) Verdict {
	if gate != nil {
		v.Vetoes, v.Approved = []Veto{*gate}, false
	}
	return v
}

// findingID covers all that an approver saw, so that an approval waives only that. It includes
// the number of remedies so far, so that an annotation which GitOps puts back does nothing.
func (p planner) findingID(v Verdict) string {
	_, podUID := v.Subject()
	digest := sha256.Sum256(fmt.Appendln(nil,
		p.Guard.UID, v.Type, v.Action, podUID, v.Release, p.Snapshot.Workload().TargetRevision(), p.attempts.Total, v.BlockedBy()))
	return hex.EncodeToString(digest[:6])
}

// waitBeforeStarting keeps to one remedy at a time for a workload, and spaces out failures.
func (p planner) waitBeforeStarting() string {
	for _, peer := range p.Peers {
		if peer.Status.Remedy != nil {
			return "the remedy of RolloutGuard " + peer.Name
		}
	}
	const pausePerFailure = 10 * time.Second
	if last := LastPodRemedy(p.Guard.Status.History); last != nil && last.Outcome == v1alpha1.OutcomeFailed {
		if !p.clock.Reached(last.FinishedAt.Add(time.Duration(p.attempts.Failed) * pausePerFailure)) {
			return "the next attempt"
		}
	}
	return ""
}
