package plan

import (
	"fmt"
	"strings"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
)

// judgeReleaseLoop holds only an operator. A person or a pipeline that keeps trying may be trying
// the fix.
func (p planner) judgeReleaseLoop(finding diagnose.Finding) Verdict {
	if finding.Loop == diagnose.OperatorChurns {
		return onlyReported(finding, "Fix the chart",
			"A hold would also stop upgrades that work. Look for something in the chart that renders differently each time, such as a random value.")
	}
	verdict := Verdict{Finding: finding, Action: p.Policy.Release.Action, Proposal: "hold release " + finding.Release}
	if finding.Loop == diagnose.SomebodyFails {
		verdict.Vetoes = []Veto{{
			Reason: v1alpha1.BlockReleaseNotOwned,
			Advice: "They do not come from an operator that owns the release, so they are never held. Read helm history for their errors.",
			Next:   "Read helm history",
		}}
		return verdict
	}
	fence := p.Guard.ReleaseFence(finding.Release)
	verdict.Vetoes = standing(p.fencingDisabled(fence), p.fenceLimit(fence))
	if owner := p.Snapshot.Release.Owner; owner != nil && len(verdict.Vetoes) > 0 {
		group, _, _ := strings.Cut(owner.APIVersion, "/")
		verdict.Vetoes[0].Advice += fmt.Sprintf(" Meanwhile, `kubectl annotate --overwrite -n %s %s.%s %s "+
			"helm.sdk.operatorframework.io/rollback-force=false` stops the leak of Secrets, though not the loop.",
			p.Guard.Namespace, strings.ToLower(owner.Kind), group, owner.Name)
	}
	return p.withConsentVetoes(verdict, "releaseLoop.action")
}

func judgeReleasePending(finding diagnose.Finding) Verdict {
	return onlyReported(finding, "Check the Helm operation", "The guardian never interrupts Helm or deletes a hook.")
}

func onlyReported(finding diagnose.Finding, next, advice string) Verdict {
	return Verdict{Finding: finding, Action: v1alpha1.ActionReport, Vetoes: []Veto{{Reason: v1alpha1.BlockReportOnly, Advice: advice, Next: next}}}
}
