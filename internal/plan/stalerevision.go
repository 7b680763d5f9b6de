package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// judgeStaleRevision asks whether removing the pod can help, and what it could cost.
func (p planner) judgeStaleRevision(finding diagnose.Finding) Verdict {
	const actionField = "staleRevision.action"
	pod, action := finding.Pod, p.Policy.StaleRevision.Action
	verdict := Verdict{
		Finding:  finding,
		Action:   action,
		Proposal: removal(action, pod.Name),
		Removes:  []rollout.Pod{pod},
		Vetoes: standing(
			nodeUnreachable(pod), p.sameRevision(pod), p.newRevisionBroken(pod), p.mayBeRecovering(finding), p.onDeleteStrategy()),
		WaitingFor: p.staleRevisionWait(finding),
	}
	if action == v1alpha1.ActionEvict {
		verdict.Vetoes = append(verdict.Vetoes, standing(p.disruptionBudget([]rollout.Pod{pod}, actionField))...)
	}
	return p.withPolicyVetoes(verdict, actionField)
}

func (p planner) sameRevision(pod rollout.Pod) *Veto {
	set := p.Snapshot.StatefulSet
	position, wanted := set.Position(pod.Name)
	switch {
	case !wanted:
		return &Veto{
			Reason: v1alpha1.BlockSameRevision,
			Advice: fmt.Sprintf("Pod %s is left over from a scale-down and would not be replaced. Delete it when that is safe.", pod.Name),
			Next:   "Finish the scale-down",
		}
	case position < set.Partition():
		return &Veto{
			Reason: v1alpha1.BlockSameRevision,
			Advice: fmt.Sprintf("Pod %s is below the partition, where the StatefulSet updates nothing. "+
				"Lower spec.updateStrategy.rollingUpdate.partition to %d to include it.", pod.Name, position),
			Next: "Lower the partition",
		}
	case set.ReplacementRevision(position) != set.TargetRevision():
		return &Veto{
			Reason: v1alpha1.BlockSameRevision,
			Advice: fmt.Sprintf("The update strategy has no rollingUpdate block, so the pod could come back on revision %s. "+
				"Set spec.updateStrategy.rollingUpdate.partition to 0 on the StatefulSet.", set.CurrentRevision()),
			Next: "Set partition: 0",
		}
	default:
		return nil
	}
}

// newRevisionBroken looks for a pod that shows the target revision to be no better.
//
// A target pod that runs unready is weak evidence: it may only be waiting for a quorum that
// needs the stale pod. It counts when no target pod is Ready and there is something to lose,
// namely a stale pod that has worked and might work again.
func (p planner) newRevisionBroken(stale rollout.Pod) *Veto {
	witnesses := p.witnesses()
	unreadyCounts := stale.WasEverReady() && !slices.ContainsFunc(witnesses, rollout.Pod.Ready)
	for _, pod := range witnesses {
		health := p.clock.Health(pod)
		slow := health.State == rollout.Starting || health.State == rollout.Unready && unreadyCounts
		if health.Broken() || slow && p.clock.Reached(health.Since.Add(p.Policy.StuckAfter)) {
			return revisionBrokenAt(pod, health)
		}
	}
	if len(witnesses) > 0 || p.brokenRevision() == "" {
		return nil
	}
	return &Veto{
		Reason: v1alpha1.BlockNewRevisionBroken,
		Advice: "A pod that has since gone failed on the target revision. Fix or revert the template; " +
			"if the cause was elsewhere and is gone, delete the stale pod by hand.",
		Next: "Fix the template",
	}
}

// brokenRevision remembers that the target revision has failed. Deleting the failing pod is
// everybody's first reflex, and OrderedReady may not create it again to prove the point.
func (p planner) brokenRevision() string {
	if p.Snapshot.StatefulSet == nil || len(p.Snapshot.OldPods()) == 0 {
		return ""
	}
	target, witnesses := p.Snapshot.StatefulSet.TargetRevision(), p.witnesses()
	failing := slices.ContainsFunc(witnesses, func(pod rollout.Pod) bool {
		health := p.clock.Health(pod)
		return health.Broken() || health.State != rollout.Working && p.clock.Reached(health.Since.Add(p.Policy.StuckAfter))
	})
	if failing || p.Guard.Status.BrokenRevision == target && !slices.ContainsFunc(witnesses, rollout.Pod.Ready) {
		return target
	}
	return ""
}

func (p planner) mayBeRecovering(finding diagnose.Finding) *Veto {
	// An exporter that crashes until its database answers must not cost the database its recovery.
	pod := finding.Pod
	if finding.Health.State != rollout.Unready && !pod.HasBusyContainer(p.Now) {
		return nil
	}
	if p.onSettledRevision(pod) {
		return &Veto{
			Reason: v1alpha1.BlockMayBeRecovering,
			Advice: "The pod runs on the revision that the StatefulSet last settled on, " +
				"so it may be recovering its data or waiting for its peers. Read its logs.",
			Next:     "Read the pod's logs",
			Waivable: true,
		}
	}
	unreadyAfter := p.Policy.StaleRevision.UnreadyAfter
	if p.clock.Reached(rollout.Latest(finding.Health.Since.Add(unreadyAfter), pod.StartupEnds())) {
		return nil
	}
	return &Veto{
		Reason: v1alpha1.BlockMayBeRecovering,
		Advice: fmt.Sprintf("The pod runs and may still become Ready. It is given staleRevision.unreadyAfter (%s), "+
			"and at least its startup probe's budget.", policy.FormatDuration(unreadyAfter)),
		Next:     "Wait for unreadyAfter",
		Waivable: true,
		Passing:  true,
	}
}

func (p planner) onDeleteStrategy() *Veto {
	if !p.Snapshot.StatefulSet.OnDelete() {
		return nil
	}
	return &Veto{
		Reason: v1alpha1.BlockOnDeleteStrategy,
		Advice: "The update strategy is OnDelete, so a person or an operator chooses when pods are replaced. " +
			"Delete the pod when that is safe.",
		Next:     "Delete the pod when safe",
		Waivable: true,
	}
}

// staleRevisionWait holds back while the next few moments will tell more.
func (p planner) staleRevisionWait(finding diagnose.Finding) string {
	if finding.Health.BetweenCrashes {
		return finding.Pod.Name + " to crash again or recover"
	}
	for _, pod := range p.witnesses() {
		if health := p.clock.Health(pod); !pod.Ready() && !p.clock.Reached(health.Since.Add(p.Policy.StuckAfter)) {
			return pod.Name + " to start"
		}
	}
	if set := p.Snapshot.StatefulSet; set.Parallel() && p.parallelUpdateMoving() {
		return "the StatefulSet's other pods to be replaced or created"
	}
	return ""
}

// parallelUpdateMoving reports whether the controller may yet get to the stale pod by itself.
// Whether it does depends on the release and a feature gate, so the guardian watches instead of
// predicting: it steps in once no pod is coming, going or has just become available.
func (p planner) parallelUpdateMoving() bool {
	const reactionTime = 5 * time.Second
	set := p.Snapshot.StatefulSet
	members := set.Members(p.Snapshot.Pods)
	for _, pod := range members {
		leaving := !pod.Active() && !pod.NodeUnreachable
		arriving := pod.Ready() && pod.Revision == set.TargetRevision() && !pod.Available(set.MinReady()+reactionTime, p.clock)
		if leaving || arriving && !pod.NodeUnreachable {
			return true
		}
	}
	return len(members) < set.Replicas()
}
