package plan

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// judgeHeldResource weighs retiring one old pod.
func (p planner) judgeHeldResource(finding diagnose.Finding) Verdict {
	verdict := Verdict{Finding: finding, Action: p.Policy.HeldResourceAction, Proposal: "retire the old pods one at a time"}
	staying := slices.DeleteFunc(slices.Clone(p.Snapshot.Pods), finding.Pod.Is)
	verdict.Vetoes = standing(p.cannotReleaseResource(finding), p.failingSuccessor(finding))
	// The ReplicaSet chooses which of its pods goes.
	verdict.Vetoes = append(verdict.Vetoes, p.recreateVetoes(p.activePodsOf(finding.Pod.Revision), staying)...)
	for _, pod := range p.placedSuccessors(finding) {
		if !pod.Available(p.Snapshot.Deployment.MinReady(), p.clock) {
			verdict.WaitingFor = "pod " + pod.Name + " to be available" // Kubernetes then retires an old pod itself.
		}
	}
	return p.withPolicyVetoes(verdict, "heldResource.action")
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
	if turn := handover.Turn; turn != nil && turn.ReplicaSet != "" && replicasOf(deployment.Set(turn.ReplicaSet)) <= turn.Replicas {
		return p.proceed(remedy, v1alpha1.StepAwaitRelease, p.shutdownTimeout())
	}
	between := handover.Turn != nil && handover.Turn.ReplicaSet == ""
	if between && !slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.Type == remedy.Type }) {
		if deployment.Overlapping() && !p.clock.Reached(remedy.Deadline.Time) {
			return transition{remedy: remedy}
		}
		return p.conclude(remedy, v1alpha1.OutcomeSucceeded, fmt.Sprintf("No old pod is in the way of revision %s any more.", deployment.TargetRevision()))
	}

	verdict, halt := p.clearance(remedy, verdicts)
	if halt != nil {
		return *halt
	}
	if effect := p.keepFallback(handover); effect != nil {
		return p.apply(remedy, effect)
	}
	set := deployment.Set(verdict.Pod.Revision)
	ready := len(slices.DeleteFunc(p.Snapshot.TargetPods(), func(pod rollout.Pod) bool { return !pod.Ready() }))
	handover.Turn = &v1alpha1.Turn{ReplicaSet: set.Name, Replicas: max(0, rollout.WantedPods(set)-1), Successors: bounded(ready + 1)}
	return p.apply(remedy, scaleDown(set, handover.Turn.Replicas, p.activePodsOf(set.Name)))
}

// healthiestOldRevision is the one that an undo brings back.
func (p planner) healthiestOldRevision() string {
	return slices.MaxFunc(p.Snapshot.Deployment.Old, func(a, b *appsv1.ReplicaSet) int {
		if a.Status.ReadyReplicas != b.Status.ReadyReplicas {
			return int(a.Status.ReadyReplicas - b.Status.ReadyReplicas)
		}
		return int(rollout.WantedPods(a) - rollout.WantedPods(b))
	}).Name
}
