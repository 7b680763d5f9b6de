package handover

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file hurries a Recreate whose guardian is being removed. Nobody could undo it afterwards.

// CutShort moves a Recreate to its undo, unless a successor works or there is nothing to undo. It reports
// whether it has modified the remedy in that way.
func CutShort(g gate.Gate, remedy *v1alpha1.Remedy) bool {
	h := newHandover(g, remedy, nil)
	if !h.isForPresentTemplate() || h.state.UndoReason != "" || h.state.Fallback == h.target() || h.Workload.Replicas() == 0 {
		return false
	}
	if h.noticeRetirement(); remedy.Preparing() || remedy.Step == v1alpha1.StepFinish {
		return false
	}
	failure := h.failureSoFar()
	if failure == "" && slices.ContainsFunc(h.successors().pods, rollout.Pod.Ready) {
		return false
	}
	h.state.UndoReason = cmp.Or(failure, fmt.Sprintf("Revision %s was not Ready when the guardian was being removed.", h.target()))
	h.Enter(v1alpha1.StepUndoRescale, h.shutdownTimeout())
	return true
}

// HurryUndo is Advance for an undo, but does not wait for old pods that cannot start. It reports false if
// there is no undo, or if the owner has applied another template since.
func HurryUndo(g gate.Gate, remedy *v1alpha1.Remedy) (next step.Result, undoing bool) {
	h := newHandover(g, remedy, nil)
	if h.state.UndoReason == "" || !h.isForPresentTemplate() && remedy.Step != v1alpha1.StepFinish {
		return next, false
	}
	old := h.ActivePodsOf(h.state.Fallback)
	mayStart := func(pod rollout.Pod) bool { return h.Clock.Health(pod).State != rollout.CannotStart }
	if remedy.Step == v1alpha1.StepUndoVerify && len(old) > 0 && !slices.ContainsFunc(old, mayStart) {
		return h.abandonUndo(fmt.Sprintf("its pod %s %s", old[0].Name, h.Clock.Health(old[0]).Describe())), true
	}
	return Advance(g, remedy, nil), true
}

func (h handover) isForPresentTemplate() bool {
	return h.Remedy.Action == v1alpha1.ActionRecreate && h.wellFormed() && h.Workload.TargetRevision() == h.target()
}
