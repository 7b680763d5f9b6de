package plan

import (
	"fmt"
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

const lockActionField = "leaderLock.action"

// judgeLeaderLock weighs retiring every old pod, the only one that works among them.
func (p planner) judgeLeaderLock(finding diagnose.Finding) Verdict {
	if finding.LockEvidence == diagnose.Retaken {
		return p.judgeRetaken(finding, p.Policy.LeaderLock.Action, lockActionField)
	}
	action, old := p.Policy.LeaderLock.Action, p.Snapshot.OldPods()
	verdict := Verdict{Finding: finding, Action: action, Removes: old, Vetoes: standing(p.lockEvidence(finding), p.cannotReleaseLock(finding))}
	if p.Snapshot.Deployment != nil {
		verdict.Proposal = "retire " + finding.Pod.Name
		verdict.Removes = slices.Concat(old, p.Snapshot.TargetPods()) // The waiters are restarted.
		verdict.Vetoes = append(verdict.Vetoes, p.recreateVetoes(old, nil)...)
		if rollout.WantedPods(p.Snapshot.Deployment.New) == 0 {
			verdict.WaitingFor = "the rollout to resume"
		}
	} else {
		verdict.Proposal = removal(action, finding.Pod.Name)
		verdict.Vetoes = append(verdict.Vetoes, standing(
			firstOf(old, nodeUnreachable), firstOf(old, p.sameRevision), p.onDeleteStrategy(), p.lastWebhookBackend(old, nil))...)
		if action == v1alpha1.ActionEvict {
			verdict.Vetoes = append(verdict.Vetoes, standing(p.disruptionBudget(old, lockActionField))...)
		}
	}
	return p.withPolicyVetoes(verdict, lockActionField)
}

// judgeRetaken carries on a Recreate that was allowed before, so it needs no new approval.
// It still starts nothing on a guard that has been told to stop.
func (p planner) judgeRetaken(finding diagnose.Finding, action v1alpha1.Action, actionField string) Verdict {
	verdict := Verdict{Finding: finding, Action: action, Proposal: "undo the rollout again if " + finding.Pod.Name + " fails", Removes: []rollout.Pod{finding.Pod}}
	verdict.Vetoes = standing(nodeUnreachable(finding.Pod), p.workloadPaused(), p.statusOutdated(), reportOnly(verdict, actionField))
	verdict.Vetoes = append(verdict.Vetoes, p.halted()...)
	if p.Policy.Mode == v1alpha1.ModeObserve {
		verdict.Vetoes = append(verdict.Vetoes, *p.mode(verdict))
	}
	if p.attempts.Failed > p.Policy.MaxAttempts {
		verdict.Vetoes = append(verdict.Vetoes, *p.attemptsExhausted())
	}
	return verdict
}

func (p planner) lockEvidence(finding diagnose.Finding) *Veto {
	switch {
	case finding.LockEvidence == diagnose.HolderAmbiguous:
		return &Veto{
			Reason: v1alpha1.BlockAmbiguousHolder,
			Advice: "The lock's holder identity fits more than one pod, as it does when pods share a hostname or the host's network. " +
				"Have the program use its pod's name as its identity.",
			Next: "Find the holder",
		}
	case finding.LockEvidence != diagnose.WaitUnproven:
		return nil
	}
	advice := "Nothing shows that the new pod waits for the lock; this may be an ordinary bad release, with the old pod the only one that works. " +
		"Read the new pod's logs. If a pod cannot be Ready without the lock, say so by naming it in leaderLock.lockRef."
	if finding.Lock.Namespace != p.Guard.Namespace {
		advice = "The lock is in another namespace, so anybody who can write there could have forged it. Check it and the new pod's logs."
	}
	return &Veto{Reason: v1alpha1.BlockLockWaitUnproven, Advice: advice, Next: "Read the new pod's logs", Waivable: true}
}

// cannotReleaseLock foresees a lasting outage. A waiter must watch an expiring lock for its whole
// duration, so one that dies sooner leads only if the lock is freed for it. The same would
// then hold for the old revision in an undo.
func (p planner) cannotReleaseLock(finding diagnose.Finding) *Veto {
	for _, lock := range p.Snapshot.Locks {
		// A program with several locks needs them all: some write a ConfigMap and a Lease.
		holder, held := p.Snapshot.Holder(lock)
		if !held || !holder.Is(finding.Pod) || lock.ForLife() || p.canFree(lock, holder) {
			continue
		}
		if slices.ContainsFunc(p.Snapshot.TargetPods(), func(pod rollout.Pod) bool { return !pod.CanWait(lock.Duration) }) {
			return &Veto{
				Reason: v1alpha1.BlockCannotRelease,
				Advice: fmt.Sprintf("The guardian may not free %s, and the new pod does not live long enough to see it expire, "+
					"so nobody would lead. Give the pod's probes more time than the lock's duration.", lock),
				Next: "Lengthen the probes",
			}
		}
	}
	return nil
}

// judgeTerminatedLockHolder has few vetoes, since the pod does nothing any more.
func (p planner) judgeTerminatedLockHolder(finding diagnose.Finding) Verdict {
	verdict := Verdict{
		Finding:  finding,
		Action:   v1alpha1.ActionDelete,
		Proposal: removal(v1alpha1.ActionDelete, finding.Pod.Name),
		Removes:  []rollout.Pod{finding.Pod},
		Vetoes:   standing(nodeUnreachable(finding.Pod)),
	}
	if p.Policy.LeaderLock.Action == v1alpha1.ActionReport {
		verdict.Action = v1alpha1.ActionReport
	}
	return p.withPolicyVetoes(verdict, lockActionField)
}
