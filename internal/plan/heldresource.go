package plan

import (
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// judgeHeldResource weighs retiring one old pod.
func (p planner) judgeHeldResource(finding diagnose.Finding) Verdict {
	const actionField = "heldResource.action"
	if finding.LockEvidence == diagnose.Retaken {
		return p.judgeRetaken(finding, p.Policy.HeldResourceAction, actionField)
	}
	verdict := Verdict{Finding: finding, Action: p.Policy.HeldResourceAction, Proposal: "retire the old pods one at a time"}
	verdict.Removes = append(p.Snapshot.ActivePodsOf(finding.Pod.Revision), p.Snapshot.TargetPods()...)
	staying := slices.DeleteFunc(slices.Clone(p.Snapshot.Pods), finding.Pod.Is)
	verdict.Vetoes = standing(p.cannotReleaseResource(finding), p.failingSuccessor(finding))
	// The ReplicaSet chooses which of its pods goes.
	verdict.Vetoes = append(verdict.Vetoes, p.recreateVetoes(p.Snapshot.ActivePodsOf(finding.Pod.Revision), staying)...)
	for _, pod := range p.placedSuccessors(finding) {
		if !pod.Available(p.Snapshot.Deployment.MinReady(), p.clock) {
			verdict.WaitingFor = "pod " + pod.Name + " to be available" // Kubernetes then retires an old pod itself.
		}
	}
	return p.withPolicyVetoes(verdict, actionField)
}

func (planner) cannotReleaseResource(finding diagnose.Finding) *Veto {
	if finding.Obstacle == "" {
		return nil
	}
	return &Veto{Reason: v1alpha1.BlockCannotRelease, Advice: finding.Obstacle, Next: "Change the manifest"}
}

// placedSuccessors returns the new pods that have what they need.
func (p planner) placedSuccessors(finding diagnose.Finding) []rollout.Pod {
	return slices.DeleteFunc(p.witnesses(), func(pod rollout.Pod) bool {
		waitsForVolume := finding.Health.State == rollout.Starting && p.clock.Health(pod).State == rollout.Starting
		return pod.Spec.NodeName == "" || waitsForVolume
	})
}

func (p planner) failingSuccessor(finding diagnose.Finding) *Veto {
	for _, pod := range p.placedSuccessors(finding) {
		if health := p.clock.Health(pod); health.Broken() || health.State != rollout.Working && p.clock.Reached(health.Since.Add(p.Policy.StuckAfter)) {
			return revisionBrokenAt(pod, health)
		}
	}
	return nil
}

// takeTurn retires one old pod. The deadlock returns after each, so the remedy comes back here
// once that pod's successor has proven itself.
func (p planner) takeTurn(remedy *v1alpha1.Remedy, verdicts []Verdict) transition {
	handover, deployment := remedy.Handover, p.Snapshot.Deployment
	if between := handover.Turn != nil && handover.Turn.ReplicaSet == ""; between {
		if next, decided := p.betweenTurns(remedy, verdictOn(verdicts, remedy.Type)); decided {
			return next
		}
	}
	// A new pod may have found room by other means. Kubernetes then retires an old pod for it, so it is verified too.
	if verdictOn(verdicts, remedy.Type) == nil && slices.ContainsFunc(p.Snapshot.TargetPods(), func(pod rollout.Pod) bool { return pod.Spec.NodeName != "" }) {
		handover.Turn = &v1alpha1.Turn{Successors: 1}
		return p.proceed(remedy, v1alpha1.StepVerify, p.takeoverTimeout(handover, deployment.TargetRevision()))
	}
	verdict, halt := p.clearance(remedy, verdicts)
	if halt != nil {
		return *halt
	}
	set := deployment.Set(verdict.Pod.Revision)
	if effect := p.keepLastOfFallback(handover.Fallback); effect != nil {
		return p.apply(remedy, effect)
	}
	ready := p.Snapshot.ReadyPodsOf(deployment.TargetRevision())
	handover.Turn = &v1alpha1.Turn{ReplicaSet: set.Name, Replicas: max(0, rollout.WantedPods(set)-1), Successors: bounded(ready + 1)}
	return p.apply(remedy, scaleDown(set, handover.Turn.Replicas, p.Snapshot.ActivePodsOf(set.Name)))
}

// betweenTurns watches the successors so far. With decided false, the next turn is due.
func (p planner) betweenTurns(remedy *v1alpha1.Remedy, verdict *Verdict) (next transition, decided bool) {
	switch failure := p.seenToFail(remedy); {
	case failure != "":
		return p.fail(remedy, failure), true
	case !p.successors(remedy).enough(rollout.Pod.Ready):
		remedy.Handover.Relapses++
		return p.proceed(remedy, v1alpha1.StepVerify, p.takeoverTimeout(remedy.Handover, remedy.Evidence.TargetRevision)), true
	case verdict != nil:
		return transition{}, false
	case p.Snapshot.Deployment.Overlapping() && !p.clock.Reached(remedy.Deadline.Time):
		return transition{remedy: remedy}, true
	default:
		return p.beginProbation(remedy), true
	}
}
