package plan

import (
	"fmt"
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// judgeSplitBrain weighs denying the old leader's writes. Deleting it would not help: it is often
// terminating already, and a second deletion cannot shorten its grace period.
func (p planner) judgeSplitBrain(finding diagnose.Finding) Verdict {
	fence := p.Guard.PodFence(finding.Subject())
	verdict := Verdict{Finding: finding, Action: p.Policy.SplitBrainAction, Proposal: "fence " + finding.Pod.Name}
	verdict.Vetoes = standing(podOptedOut(finding.Pod), p.failingLeader(finding), p.fencingDisabled(fence), p.fenceLimit(fence), p.statusOutdated())
	return p.withConsentVetoes(verdict, "splitBrain.action")
}

// failingLeader leaves the old pod at work if the new one does not. The new one has verifyTimeout
// to become Ready.
func (p planner) failingLeader(finding diagnose.Finding) *Veto {
	successor, health := finding.Successor, finding.Health
	if successor.NodeUnreachable {
		return nodeUnreachable(successor)
	}
	if health.Broken() || health.State != rollout.Working && p.clock.Reached(rollout.Latest(health.Since, finding.Since).Add(p.verifyTimeout())) {
		return revisionBrokenAt(successor, health)
	}
	return nil
}

func (p planner) fencePods(m *Measures, verdicts []Verdict) {
	split := func(v Verdict) bool { return v.Type == v1alpha1.FindingSplitBrain }
	before := p.Guard.Status.FencedPods
	for i := range before {
		fence := before[i]
		j := slices.IndexFunc(verdicts, func(v Verdict) bool { return split(v) && v.Pod.UID == fence.PodUID })
		if j < 0 {
			outcome, message := p.endOfSplit(fence)
			p.close(m, fence.Intent, outcome, message)
		} else if veto := objection(&verdicts[j], fence.Intent); veto != nil {
			p.close(m, fence.Intent, v1alpha1.OutcomeCancelled, fmt.Sprintf("The fence on pod %s was lifted because of %s. %s", fence.Pod, veto.Reason, veto.Advice))
		} else {
			p.keepFenced(m, &verdicts[j], fence)
		}
	}
	for i := range verdicts {
		if v := &verdicts[i]; split(*v) && v.Due() && len(m.FencedPods) < v1alpha1.MaxFencedPods {
			p.keepFenced(m, v, v1alpha1.PodFence{Intent: p.begin(m, v), SuccessorLock: v.Lock.LockReference})
		}
	}
}

func (p planner) keepFenced(m *Measures, v *Verdict, fence v1alpha1.PodFence) {
	m.FencedPods = append(m.FencedPods, fence)
	if spec := p.Guard.PodFence(fence.Pod, fence.PodUID); p.Snapshot.Fencing.Exists(spec) {
		v.inForce(fence.Intent, "Wait for "+fence.Pod+" to go", "A RolloutFence denies the old pod's API writes until it is gone, or the new one fails.")
	} else {
		v.inForce(fence.Intent, "Fence "+fence.Pod, "The guardian is creating a RolloutFence for the old pod. If this lasts, read the guardian's log.")
	}
}

func (p planner) endOfSplit(fence v1alpha1.PodFence) (v1alpha1.Outcome, string) {
	if pod, present := p.Snapshot.PodWithUID(fence.PodUID); present && !pod.Finished() {
		return v1alpha1.OutcomeCancelled, fmt.Sprintf("The fence on pod %s was lifted because no newer pod is seen to lead any more.", fence.Pod)
	}
	return v1alpha1.OutcomeSucceeded, fmt.Sprintf("Pod %s was fenced until it ended.", fence.Pod)
}
