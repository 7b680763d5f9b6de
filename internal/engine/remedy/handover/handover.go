// Package handover has the code shared by the remedies that pass a lock or a resource from old pods to new pods: watching
// the pods, freeing Leases, and judging the successors. Packages recreate, members and endedholder have the steps.
package handover

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
)

// Handover is one review's pass over a remedy that hands over a lock or a resource.
type Handover struct {
	gate.Gate
	step.Runner

	// State is the remedy's Handover.
	State *v1alpha1.Handover
	// Verdicts are the verdicts of this review.
	Verdicts []gate.Verdict
}

// New returns a pass over the runner's remedy.
func New(g gate.Gate, runner step.Runner, verdicts []gate.Verdict) Handover {
	return Handover{Gate: g, Runner: runner, State: runner.Remedy.Handover, Verdicts: verdicts}
}

// Conclusion records how a remedy ends, and takes it to its last step.
type Conclusion func(outcome v1alpha1.Outcome, message string) step.Result

// TemplateChanged is the message of a remedy that a new template ends.
const TemplateChanged = "A new template was applied, and Kubernetes now rolls that out."

// Target returns the revision that the handover is for. The owner may have applied another since.
func (h Handover) Target() string { return h.Remedy.Evidence.TargetRevision }

// Verdict returns the current verdict on the remedy's finding, or nil. For a resource any pod
// matches, because the holder may have changed since the remedy started.
func (h Handover) Verdict() *gate.Verdict {
	for i := range h.Verdicts {
		if v := &h.Verdicts[i]; v.Type == h.Remedy.Type && (h.State.Lock == nil || v.Pod.UID == h.Remedy.PodUID) {
			return v
		}
	}
	return nil
}

// Interruption handles what can interrupt any step of a remedy that has a lock and no undo, such as a new template. It returns nil if the step may run.
func (h Handover) Interruption() *step.Result {
	if h.State.Lock == nil { // A stored remedy can come from a file.
		return new(h.End(v1alpha1.OutcomeCancelled, step.Unknown))
	}
	switch h.WatchPods(h.HeldLock()); {
	case h.Remedy.Step == v1alpha1.StepFinish:
		return new(h.Finish(""))
	case h.Workload.Replicas() == 0:
		return new(h.EndAtZeroReplicas(h.Conclude))
	case h.Workload.TargetRevision() != h.Target():
		return new(h.Conclude(v1alpha1.OutcomeCancelled, TemplateChanged))
	case h.RemoveEndedHolder() != nil:
		return new(h.Apply(h.RemoveEndedHolder()))
	default:
		return nil
	}
}

// EndAtZeroReplicas ends the remedy of a workload that has been scaled to zero.
func (h Handover) EndAtZeroReplicas(conclude Conclusion) step.Result {
	if !h.Workload.StatusIsCurrent() && !h.TimedOut() {
		return h.Wait() // If it is scaled up again before its controller acts, the remedy is still needed.
	}
	return conclude(v1alpha1.OutcomeCancelled, "The workload was scaled to zero.")
}

// AskGateAgain rechecks the gate before each pod is removed. It returns a result if the remedy must wait
// or end. Both are harmless while the holder is still there.
func (h Handover) AskGateAgain(conclude Conclusion) *step.Result {
	stop := func(outcome v1alpha1.Outcome, format string, args ...any) *step.Result {
		return new(conclude(outcome, fmt.Sprintf(format, args...)))
	}
	verdict := h.Verdict()
	switch {
	case h.WritesKeepFailing():
		return stop(v1alpha1.OutcomeFailed, "Could not retire the old pods. Remove the cause. The API server said: %s", h.Remedy.LastError)
	case h.TimedOutOrDenied():
		return stop(v1alpha1.OutcomeFailed, "Step %s took too long. Check for old pods that are still terminating.", h.Remedy.Step)
	case verdict == nil:
		return stop(v1alpha1.OutcomeCancelled, "The remaining old pods were left alone because the problem has gone away.")
	}
	switch answer := h.Recheck(*verdict, h.Remedy.Intent); {
	case answer.Veto != nil:
		return stop(v1alpha1.OutcomeCancelled, "The remaining old pods were left alone because of %s.", answer.Veto.Reason)
	case answer.Wait:
		return new(h.Wait())
	default:
		return nil
	}
}

// Conclude is the Conclusion of a remedy that has left nothing on a ReplicaSet.
func (h Handover) Conclude(outcome v1alpha1.Outcome, message string) step.Result {
	h.EnterFinish(outcome, message)
	return h.Finish("")
}

// EnterFinish records the outcome, and enters the last step.
func (h Handover) EnterFinish(outcome v1alpha1.Outcome, message string) {
	h.State.Outcome, h.State.Message = outcome, message
	h.Enter(v1alpha1.StepFinish, h.ShutdownTimeout())
}

// Finish frees a Lease that a departing pod would otherwise keep, and then ends the remedy. The note is added to its message.
func (h Handover) Finish(note string) step.Result {
	if !h.TimedOutOrDenied() && (h.FreeLease() != nil || h.leaseHolderIsLeaving()) {
		return h.Apply(h.FreeLease())
	}
	return h.End(h.State.Outcome, strings.TrimSpace(h.State.Message+" "+note))
}

// ShutdownTimeout is the time allowed for a step that waits for pods to shut down.
func (h Handover) ShutdownTimeout() time.Duration {
	var grace time.Duration
	for _, pod := range h.Pods {
		grace = max(grace, pod.GracePeriod())
	}
	return step.Timeout + grace
}

// NotReleased returns the failure message for old pods that are still there after the ShutdownTimeout.
func (h Handover) NotReleased() string {
	if lock, held := h.Lock(h.State.Lock); held && lock.ForLife() && len(h.Claimants(lock)) == 0 {
		return fmt.Sprintf("%s has outlived its pod, so no pod can lead. A policy or a finalizer may keep Kubernetes from deleting it. "+
			"Run `kubectl delete -n %s configmap %s`.", lock, lock.Namespace, lock.Name)
	}
	return fmt.Sprintf("The old pods did not release %s in time. Check their finalizers and their nodes.", h.Remedy.Evidence.Held)
}

// Count returns a number of pods or seconds as the API stores it.
func Count(n int) int32 { return int32(min(n, math.MaxInt32)) } //nolint:gosec // It is not negative.
