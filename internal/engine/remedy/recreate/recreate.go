// Package recreate is the remedy that retires a Deployment's old pods before their successors are Ready, and brings the old
// revision back if the successors fail. docs/design/recreate.md explains each step. This file runs the steps in order.
package recreate

import (
	"strings"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/handover"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// recreate is one pass over a Recreate in flight.
type recreate struct{ handover.Handover }

// held is what the old pods hold, with the steps in which a lock and a resource differ.
type held interface {
	handover.Held
	// podByPod is true if the handover goes one pod at a time, so that old and new pods serve side by side.
	podByPod() bool
	// firstRetirement is the step that follows the rehearsal.
	firstRetirement() v1alpha1.RemedyStep
	// waitsAgain reports whether the rehearsal's replacement has come as far as it can while the old pod is there.
	waitsAgain(replacement rollout.Pod) bool
	// retire runs the steps that retire old pods, and retired reports whether their last write has been made.
	retire() step.Result
	retired() bool
	// takenByLatest reports whether a pod of the latest template has the lock or resource, and backWithFallback whether the old revision serves again.
	takenByLatest() bool
	backWithFallback() bool
}

func (r recreate) held() held {
	if r.State.Lock == nil {
		return resource{r}
	}
	return lock{r, r.HeldLock()}
}

// Start puts a new remedy at the first step that a verdict calls for.
func Start(g gate.Gate, runner step.Runner, v gate.Verdict) {
	runner.Remedy.Handover = &v1alpha1.Handover{}
	r := recreate{handover.New(g, runner, nil)}
	if undone := g.Guard.Status.Undone; v.Remedy.Kind == diagnose.ResumeHandOver {
		if r.State.Lock, r.State.Fallback = undone.Lock, undone.Fallback; r.held().podByPod() {
			r.State.Turn = &v1alpha1.Turn{Successors: 1}
		}
		r.Enter(v1alpha1.StepVerify, r.StartTimeout())
		return
	}
	if r.State.Fallback = g.Fallback(v.Pod.Revision); v.Lock != nil {
		if r.State.Lock = &v.Lock.LockReference; r.State.Fallback != v.Pod.Revision {
			r.State.OtherFallback = v.Pod.Revision
		}
	}
	r.beginRehearsal(v)
}

// Advance runs the remedy's present step.
func Advance(pass handover.Handover) step.Result {
	r := recreate{pass}
	if !r.wellFormed() {
		return r.End(v1alpha1.OutcomeCancelled, step.Unknown)
	}
	if !r.UndoFrom.IsZero() && r.Clock.Reached(r.UndoFrom) {
		r.cutShort()
	}
	return r.run()
}

// Cancel calls a Recreate off. It may take more steps to leave nothing behind.
func Cancel(pass handover.Handover, message string) step.Result {
	return recreate{pass}.conclude(v1alpha1.OutcomeCancelled, message)
}

// wellFormed reports whether the stored state has what its step needs. A state that was read from a file may be incomplete.
func (r recreate) wellFormed() bool {
	return r.Deployment() != nil && (r.Remedy.Step != v1alpha1.StepRehearse || r.State.Rehearsal != nil || r.State.Preflight != nil)
}

func (r recreate) run() step.Result {
	switch r.WatchPods(r.held()); {
	case r.Remedy.Step == v1alpha1.StepFinish:
		return r.finish()
	case r.Workload.Replicas() == 0:
		return r.EndAtZeroReplicas(r.conclude)
	case r.Remedy.Step == v1alpha1.StepRehearse && Unfinished(r.Gate):
		return r.End(v1alpha1.OutcomeCancelled, "An earlier remedy was cut short, and the guardian finishes that one first.")
	}
	retargeted := r.Workload.TargetRevision() != r.Target()
	// A rehearsal has removed no old pod, so a new template ends it, even if Kubernetes has removed the holder for that template.
	if !retargeted || r.Remedy.Step != v1alpha1.StepRehearse {
		r.noticeRetirement()
	}
	if retargeted {
		if next, decided := r.templateChanged(); decided {
			return next
		}
	}
	if effect := effects.First(r.removeLeftoverPreflight(), r.RemoveEndedHolder()); effect != nil {
		return r.Apply(effect)
	}
	switch r.Remedy.Step {
	case v1alpha1.StepRehearse:
		return r.rehearse()
	case v1alpha1.StepRetireStandbys, v1alpha1.StepRetireHolder:
		return r.held().retire()
	case v1alpha1.StepRetireFailed:
		return r.retireFailed()
	case v1alpha1.StepAwaitRelease:
		return r.awaitRelease()
	case v1alpha1.StepRestartWaiters:
		return r.restartWaiters(v1alpha1.StepVerify)
	case v1alpha1.StepVerify, v1alpha1.StepProbation:
		return r.verify()
	case v1alpha1.StepUndoPause, v1alpha1.StepUndoRescale, v1alpha1.StepUndoRestartWaiters, v1alpha1.StepUndoVerify:
		return r.undo()
	default:
		return r.conclude(v1alpha1.OutcomeCancelled, step.Unknown)
	}
}

// proceed enters a step that needs no verdict, and runs it.
func (r recreate) proceed(next v1alpha1.RemedyStep, timeout time.Duration) step.Result {
	r.Enter(next, timeout)
	r.Verdicts = nil
	return r.run()
}

// conclude is the handover.Conclusion of a Recreate.
func (r recreate) conclude(outcome v1alpha1.Outcome, message string) step.Result {
	if holder, resume := r.holderOnProbation(); resume {
		return r.resumeProbation(holder, outcome, message)
	}
	r.EnterFinish(outcome, message)
	return r.finish()
}

// finish gives the ReplicaSets back to the Deployment, however long that takes.
func (r recreate) finish() step.Result {
	if effect := effects.First(r.removeLeftoverPreflight(), r.unmarkWhere(rollout.Held)); effect != nil {
		r.noteOwnerless(effect)
		return r.Apply(effect)
	}
	if effect := r.removeRetryStamp(); effect != nil && !r.refusedForGood() {
		return r.Apply(effect)
	}
	owed := BorrowedAdvice(r.Deployment(), r.Remedy)
	next := r.Finish(strings.TrimSpace(r.ownerlessAdvice() + " " + owed))
	if next.Ended != nil && owed != "" && !r.Draining {
		return r.Wait() // The remedy has the only copy of the Deployment's original values.
	}
	return next
}

// refusalPatience is how long after a step's deadline a refused write is still retried. Even a
// denial may come from a temporary change freeze, and giving up would leave the workload down.
const refusalPatience = 10 * time.Minute

// refusedForGood reports whether to give up a write that the workload needs to serve again.
func (r recreate) refusedForGood() bool {
	return r.Remedy.LastError != "" && r.Clock.Reached(r.Remedy.Deadline.Add(refusalPatience))
}
