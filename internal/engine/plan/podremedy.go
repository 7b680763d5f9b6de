package plan

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/cause"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/handover"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
)

// This file starts and advances the one remedy of a workload that removes pods.

// newIntent writes down what a verdict's remedy sets out to do, and why.
func newIntent(g gate.Gate, v gate.Verdict) v1alpha1.Intent {
	workload := g.Workload
	intent := v1alpha1.Intent{
		FindingID: v.ID,
		Type:      v.Type,
		Action:    v.Action,
		TargetUID: workload.GetUID(),
		Evidence: v1alpha1.RemedyEvidence{
			Reason:          fmt.Sprintf("%.64s", v.Health.Reason),
			Container:       v.Health.Container,
			ExitCode:        v.Health.ExitCode,
			Waiter:          v.Waiter,
			Held:            v.Held,
			Release:         v.Release,
			OperatorError:   cause.Masked(v.OperatorError),
			Unwatched:       v.Unwatched,
			PodRevision:     v.Pod.Revision,
			CurrentRevision: workload.CurrentRevision(),
			TargetRevision:  workload.TargetRevision(),
		},
		Waived:    v.BlockedBy(),
		Since:     metav1.NewTime(v.Since),
		StartedAt: g.Clock.After(0),
	}
	if !v.ChangedAt.IsZero() {
		intent.Evidence.ChangedAt = new(metav1.NewTime(v.ChangedAt))
	}
	if intent.Pod, intent.PodUID = v.Subject(); v.Approved {
		intent.Approval = approvalOf(g.Guard, v.ID)
	}
	return intent
}

// start returns a verdict's remedy at its first step, or nil for a kind that removes no pod.
func start(g gate.Gate, v gate.Verdict) *v1alpha1.Remedy {
	remedy := &v1alpha1.Remedy{Intent: newIntent(g, v)}
	switch kind := v.Remedy.Kind; {
	case kind == diagnose.RemovePod && v.Lock == nil:
		step.NewRunner(remedy, g.Clock).Enter(v1alpha1.StepRemovePod, step.Timeout)
	case kind == diagnose.RemovePod, kind == diagnose.HandOver, kind == diagnose.ResumeHandOver:
		handover.Start(g, remedy, v)
	default:
		return nil
	}
	return remedy
}

// resumed returns a Recreate that has lost its record, if there is one and this guard is the one to carry it on.
func resumed(g gate.Gate) *v1alpha1.Remedy {
	const pause = 30 * time.Second // After a resumed remedy that could not remove its marks.
	leaving := !g.Guard.DeletionTimestamp.IsZero() && len(g.Peers) > 0
	if g.Guard.Status.Remedy != nil || g.Outranked || leaving || slices.ContainsFunc(g.Peers, Recreating) {
		return nil
	}
	remedy, last := handover.Resume(g), gate.LastPodRemedy(g.Guard.Status.History)
	if remedy != nil && last != nil && last.Evidence.Resumed && last.TargetUID == remedy.TargetUID && !g.Clock.Reached(last.FinishedAt.Add(pause)) {
		return nil
	}
	return remedy
}

// advance runs the remedy's present step, and modifies the remedy.
func advance(g gate.Gate, remedy *v1alpha1.Remedy, verdicts []gate.Verdict) step.Result {
	runner := step.NewRunner(remedy, g.Clock)
	switch workload := g.Workload; {
	case workload == nil || workload.GetUID() != remedy.TargetUID || workload.GetDeletionTimestamp() != nil:
		return runner.End(v1alpha1.OutcomeCancelled, "The workload was deleted.")
	case remedy.Handover != nil:
		return handover.Advance(g, remedy, verdicts)
	case remedy.Step == v1alpha1.StepRemovePod:
		return removal{g, runner}.removePod(verdicts)
	case remedy.Step == v1alpha1.StepAwaitReplacement:
		return removal{g, runner}.awaitReplacement()
	case remedy.Step == v1alpha1.StepAwaitRecovery:
		return removal{g, runner}.awaitRecovery()
	default:
		return runner.End(v1alpha1.OutcomeCancelled, step.Unknown)
	}
}

// checked cancels a remedy whose step asks for an effect that the gate vetoes.
func checked(g gate.Gate, next step.Result) step.Result {
	veto := g.CheckEffect(next.Effect, next.Remedy)
	if veto == nil {
		return next
	}
	remedy, message := next.Remedy, fmt.Sprintf("The remedy was stopped because of %s. %s", veto.Reason, veto.Advice)
	if remedy.Handover != nil {
		if next = handover.Cancel(g, remedy, message); g.CheckEffect(next.Effect, remedy) == nil {
			return next
		}
	}
	return step.NewRunner(remedy, g.Clock).End(v1alpha1.OutcomeCancelled, message)
}
