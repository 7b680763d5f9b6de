// Package handover passes a lock or a resource from old pods to new ones, and undoes that if the new
// ones fail. docs/architecture.md has a diagram of its steps. This file has their order.
package handover

import (
	"math"
	"strings"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// handover is one pass over a handover in flight.
type handover struct {
	gate.Gate
	step.Runner

	// state is the remedy's Handover.
	state    *v1alpha1.Handover
	verdicts []gate.Verdict
}

func newHandover(g gate.Gate, remedy *v1alpha1.Remedy, verdicts []gate.Verdict) handover {
	return handover{Gate: g, Runner: step.NewRunner(remedy, g.Clock), state: remedy.Handover, verdicts: verdicts}
}

// Start puts a new remedy at the first step of the handover that a verdict calls for.
func Start(g gate.Gate, remedy *v1alpha1.Remedy, v gate.Verdict) {
	remedy.Handover = &v1alpha1.Handover{}
	h := newHandover(g, remedy, nil)
	if v.Lock != nil {
		h.state.Lock = &v.Lock.LockReference
	}
	switch {
	case v.Remedy.Kind == diagnose.RemovePod:
		h.Enter(v1alpha1.StepRemovePod, step.Timeout)
	case v.Remedy.Kind == diagnose.ResumeHandOver:
		undone := g.Guard.Status.Undone
		if h.state.Lock, h.state.Fallback = undone.Lock, undone.Fallback; undone.Lock == nil {
			h.state.Turn = &v1alpha1.Turn{Successors: 1}
		}
		h.Enter(v1alpha1.StepVerify, h.verifyTimeout())
	case g.Deployment() != nil:
		if h.state.Fallback = g.Fallback(v.Pod.Revision); h.state.Fallback != v.Pod.Revision && v.Lock != nil {
			h.state.OtherFallback = v.Pod.Revision
		}
		h.beginRecreate(v)
	default:
		h.state.Fallback = v.Pod.Revision
		h.Enter(v1alpha1.StepRetireStandbys, h.shutdownTimeout())
	}
}

// Advance runs the present step of a handover, and modifies the remedy.
func Advance(g gate.Gate, remedy *v1alpha1.Remedy, verdicts []gate.Verdict) step.Result {
	h := newHandover(g, remedy, verdicts)
	if !h.wellFormed() {
		return h.End(v1alpha1.OutcomeCancelled, step.Unknown)
	}
	return h.run()
}

// Cancel calls a handover off. It may take more steps to leave nothing behind.
func Cancel(g gate.Gate, remedy *v1alpha1.Remedy, message string) step.Result {
	return newHandover(g, remedy, nil).conclude(v1alpha1.OutcomeCancelled, message)
}

// wellFormed reports whether the stored state has what its step needs. One from a file may not.
func (h handover) wellFormed() bool {
	recreate, at := h.Remedy.Action == v1alpha1.ActionRecreate, h.Remedy.Step
	switch {
	case recreate && h.Deployment() == nil, at == v1alpha1.StepRehearse && h.state.Rehearsal == nil:
		return false
	case at == v1alpha1.StepRehearse || at == v1alpha1.StepRetireFailed || strings.HasPrefix(string(at), "Undo"):
		return recreate
	default:
		return recreate || h.state.Lock != nil
	}
}

// target returns the revision that the handover is for. The owner may have applied another since.
func (h handover) target() string { return h.Remedy.Evidence.TargetRevision }

// waitersRun reports whether the new pods start and then fail while they wait, as they do for a lock or a port.
func (h handover) waitersRun() bool {
	return h.state.Lock != nil || rollout.ReasonOfRunningPod(h.Remedy.Evidence.Reason)
}

// verdict returns the present verdict on the remedy's finding, or nil. A resource may by now be held
// by another pod than at the start.
func (h handover) verdict() *gate.Verdict {
	for i := range h.verdicts {
		if v := &h.verdicts[i]; v.Type == h.Remedy.Type && (h.state.Lock == nil || v.Pod.UID == h.Remedy.PodUID) {
			return v
		}
	}
	return nil
}

func (h handover) run() step.Result {
	h.watchPods()
	if h.Remedy.Step == v1alpha1.StepFinish {
		return h.finish()
	}
	if h.Workload.Replicas() == 0 {
		if !h.Workload.StatusIsCurrent() && !h.TimedOut() {
			return h.Wait() // If it is scaled up again before its controller acts, the remedy is still needed.
		}
		return h.conclude(v1alpha1.OutcomeCancelled, "The workload was scaled to zero.")
	}
	retargeted := h.Workload.TargetRevision() != h.target()
	// A rehearsal has taken nothing away, so a new template ends it even if Kubernetes has removed the holder for that.
	if !retargeted || h.Remedy.Step != v1alpha1.StepRehearse {
		h.noticeRetirement()
	}
	if retargeted {
		if next, decided := h.templateChanged(); decided {
			return next
		}
	}
	if effect := h.removeEndedHolder(); effect != nil {
		return h.Apply(effect)
	}

	switch h.Remedy.Step {
	case v1alpha1.StepRemovePod:
		return h.removeTerminatedHolder()
	case v1alpha1.StepRehearse:
		return h.rehearse()
	case v1alpha1.StepRetireStandbys, v1alpha1.StepRetireHolder:
		return h.retire()
	case v1alpha1.StepRetireFailed:
		return h.retireFailed()
	case v1alpha1.StepAwaitRelease:
		return h.awaitRelease()
	case v1alpha1.StepRestartWaiters:
		return h.restartWaiters(v1alpha1.StepVerify)
	case v1alpha1.StepVerify, v1alpha1.StepProbation:
		return h.verify()
	case v1alpha1.StepUndoPause, v1alpha1.StepUndoRescale, v1alpha1.StepUndoRestartWaiters, v1alpha1.StepUndoVerify:
		return h.undo()
	default:
		return h.conclude(v1alpha1.OutcomeCancelled, step.Unknown)
	}
}

// proceed enters a step that needs no verdict, and runs it.
func (h handover) proceed(next v1alpha1.RemedyStep, timeout time.Duration) step.Result {
	h.Enter(next, timeout)
	h.verdicts = nil
	return h.run()
}

// conclude records the outcome and goes to the last step, which cleans up before the remedy ends.
func (h handover) conclude(outcome v1alpha1.Outcome, message string) step.Result {
	if holder, resume := h.holderOnProbation(); resume {
		return h.resumeProbation(holder, outcome, message)
	}
	h.state.Outcome, h.state.Message = outcome, message
	return h.proceed(v1alpha1.StepFinish, h.shutdownTimeout())
}

// finish gives the ReplicaSets back to the Deployment, however long that takes, and then frees a Lease that
// a departing pod would otherwise keep.
func (h handover) finish() step.Result {
	if effect := effects.First(restoreBorrowed(h.Deployment(), h.state.Borrowed), h.unmarkWhere(rollout.Held)); effect != nil {
		h.mentionOwnerless(effect)
		return h.Apply(effect)
	}
	if effect := h.removeRetryStamp(); effect != nil && !h.refusedForGood() {
		return h.Apply(effect)
	}
	if !h.TimedOutOrDenied() {
		if effect := effects.First(disown(h.Deployment()), h.freeLease()); effect != nil {
			return h.Apply(effect)
		}
		if h.leaseHolderIsLeaving() {
			return h.Wait()
		}
	}
	return h.End(h.state.Outcome, h.state.Message)
}

// refusalPatience is how long past a step's deadline a refusal is waited out. Even a denial may come
// from a change freeze, and giving up leaves the outage.
const refusalPatience = 10 * time.Minute

// refusedForGood reports whether to give up a write that the workload needs to serve again.
func (h handover) refusedForGood() bool {
	return h.Remedy.LastError != "" && h.Clock.Reached(h.Remedy.Deadline.Add(refusalPatience))
}

// shutdownTimeout is how long a step may take that waits for pods to go.
func (h handover) shutdownTimeout() time.Duration {
	var grace time.Duration
	for _, pod := range h.Pods {
		grace = max(grace, pod.GracePeriod())
	}
	return step.Timeout + grace
}

func toInt32(n int) int32 { return int32(min(n, math.MaxInt32)) } //nolint:gosec // It is a count.
