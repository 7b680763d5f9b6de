package handover

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file decides what follows a failure. A Recreate has taken a serving pod, so it is not over until a pod serves.
// It gives the two revisions turns, because either may be the one that works: the new one may have migrated the data,
// or both may have failed for a reason that passes.

const (
	// longestTurn bounds the time of the target revision, which doubles after each failed undo.
	longestTurn = 10 * time.Minute
	// returnLimit is how many undos may fail before a successor that works at times is kept.
	returnLimit = 3
)

// fail begins the undo, if there is anything to go back to.
func (h handover) fail(reason string) step.Result {
	switch {
	case h.Remedy.Action != v1alpha1.ActionRecreate:
		return h.conclude(v1alpha1.OutcomeFailed, reason+" A StatefulSet has no undo: read the pods' logs, and revert the template if need be.")
	case h.state.Fallback == h.target():
		return h.stay(reason + " That is the last revision that worked, so there is none to go back to. Read the pods' logs.")
	}
	h.state.UndoReason = reason
	if h.whyNoUndo() != "" && h.swapFallbacks() && h.whyNoUndo() != "" {
		h.state.Fallback, h.state.OtherFallback = h.state.OtherFallback, h.state.Fallback
	}
	if obstacle := h.whyNoUndo(); obstacle != "" {
		message := h.undoFailure(obstacle)
		if !h.mayEnd() {
			h.state.UndoReason = ""
		}
		return h.stay(message)
	}
	return h.proceed(v1alpha1.StepUndoRescale, h.shutdownTimeout())
}

// whyNoUndo completes "could not be brought back, because ..." for an undo that has not begun, or returns "".
func (h handover) whyNoUndo() string {
	if h.state.Returns >= returnLimit && h.state.Relapses > 0 {
		return "it failed each time that it was tried"
	}
	if obstacle := h.undoObstacle(); obstacle != "" {
		return obstacle
	}
	if freeze := h.freeze(h.Deployment().Set(h.target())); freeze != nil {
		return h.lostWayBack(freeze)
	}
	return ""
}

// stay leaves the successor in place, and keeps looking for a way back until a pod serves.
func (h handover) stay(message string) step.Result {
	if h.mayEnd() {
		return h.conclude(v1alpha1.OutcomeFailed, message)
	}
	if h.state.Setback = message; h.Remedy.Step == v1alpha1.StepProbation {
		h.state.Relapses++
		h.Enter(v1alpha1.StepVerify, 0)
	}
	h.Clock.WakeAt(h.Clock.Now().Add(gate.LookAgain))
	return h.unblock(h.target())
}

// mayEnd reports whether a remedy that has failed is over: a pod serves, or a person has told the guardian to stop.
func (h handover) mayEnd() bool {
	return h.somePodServes() || h.toldToStop() && !h.firstUndoIsOnlyRefused()
}

// firstUndoIsOnlyRefused reports whether something that may pass, such as a cordon or a policy, has kept the remedy from
// any undo so far. Even a guardian that is told to stop waits a while for that.
func (h handover) firstUndoIsOnlyRefused() bool {
	return !h.Draining && h.state.Returns == 0 && h.state.Fallback != h.target() && h.undoObstacle() == "" &&
		h.MissingReference(h.Deployment().Set(h.state.Fallback)) == "" && !h.Clock.Reached(h.Remedy.Deadline.Add(refusalPatience))
}

// somePodServes asks more of the revision that has failed, whose pods may be Ready between crashes.
func (h handover) somePodServes() bool {
	_, serves := h.FindPod(func(pod rollout.Pod) bool {
		settle := pod.SettleTime(0)
		if pod.Revision != h.state.Fallback {
			settle = max(settle, h.Policy.VerifyTimeout)
		}
		return h.keepsServing(pod) && !h.podsAreGoing(pod.Revision) && pod.SteadyFor(settle, time.Time{}, h.Clock)
	})
	return serves
}

func (h handover) toldToStop() bool {
	return h.Draining || len(h.Halted()) > 0 || h.Policy.Mode == v1alpha1.ModeObserve
}

// abandonUndo gives the target revision its turn again. A guardian that is told to stop still does so once.
func (h handover) abandonUndo(because string) step.Result {
	message, deployment := h.undoFailure(because), h.Deployment()
	switch {
	case h.somePodServes() || h.Draining || h.toldToStop() && (h.state.Returns > 0 || deployment.Spec.Paused):
		return h.conclude(v1alpha1.OutcomeFailed, message)
	case deployment.Spec.Paused: // It would not create the target's ReplicaSet anew.
		h.state.Setback = message
		h.Clock.WakeAt(h.Clock.Now().Add(gate.LookAgain))
		return h.unblock(h.state.Fallback)
	}
	h.state.Setback, h.state.UndoReason, h.state.Relapses, h.state.Rescales = message, "", 0, 0
	h.state.Returns++
	h.swapFallbacks()
	h.forgetCrashes()
	h.beginRetiringFailed()
	return h.Wait()
}

// swapFallbacks makes the other revision that has served the one to go back to, and reports whether there is one.
func (h handover) swapFallbacks() bool {
	other := h.Deployment().Set(h.state.OtherFallback)
	if other == nil || other.DeletionTimestamp != nil || other.Name == h.target() {
		return false
	}
	h.state.Fallback, h.state.OtherFallback = other.Name, h.state.Fallback
	return true
}

func (h handover) undoFailure(because string) string {
	message := fmt.Sprintf("%s Revision %s could not be brought back, because %s. The workload may be down: read its pods' logs, "+
		"and remove that cause or fix the template.", h.state.UndoReason, h.state.Fallback, because)
	if h.Remedy.LastError != "" {
		message += " The API server said: " + h.Remedy.LastError
	}
	return message
}

func (h handover) forgetCrashes() {
	h.state.Crashes = 0
	for i := range h.state.Pods {
		if pod, present := h.PodWithUID(h.state.Pods[i].UID); present && (h.state.Lock == nil || h.state.Pods[i].ExitsAtTakeover != nil) {
			h.state.Pods[i].ExitsAtTakeover = new(pod.Exits())
		}
	}
}

// extraTime is what a successor gets beyond its first turn.
func (h handover) extraTime() time.Duration {
	const doublings = 10
	return min(h.Policy.VerifyTimeout*(1<<min(max(h.state.Returns-1, 0), doublings)-1), longestTurn)
}

// fallbackKeepsFailing reports whether the old revision has plainly failed, while the successor did serve for a time.
// There is then no need to wait for the undo's deadline.
func (h handover) fallbackKeepsFailing() bool {
	pods := h.ActivePodsOf(h.state.Fallback)
	return h.state.Relapses > 0 && len(pods) > 0 && !slices.ContainsFunc(pods, func(pod rollout.Pod) bool {
		health := h.Clock.Health(pod)
		fails := health.State == rollout.CannotStart || health.State == rollout.CrashLooping && pod.ExitsByItself(h.Clock)
		return !fails || !h.Clock.Reached(health.Since.Add(failingLimit))
	})
}

// initializingPod finds a pod of a revision whose init container runs.
func (h handover) initializingPod(revision string) (rollout.Pod, bool) {
	return h.FindPod(func(pod rollout.Pod) bool {
		_, running := pod.RunningInit(h.Clock.Now())
		return running && pod.Revision == revision && pod.Active() && !pod.NodeUnreachable
	})
}

// awaitInit waits past a deadline, because an init container may be migrating data.
func (h handover) awaitInit(pod rollout.Pod) step.Result {
	container, _ := pod.RunningInit(h.Clock.Now())
	h.state.Setback = fmt.Sprintf("Container %s of pod %s has not finished in time. It may be migrating data, so the guardian does not interrupt it. "+
		"Read its logs; if it hangs, revert the template.", container, pod.Name)
	return h.Wait()
}

// startedLately reports whether a pod of a revision has finished its init containers, and has not had its time since.
func (h handover) startedLately(revision string) bool {
	return slices.ContainsFunc(h.ActivePodsOf(revision), func(pod rollout.Pod) bool {
		return !h.Clock.Reached(pod.InitializedAt().Add(h.verifyTimeout()))
	})
}
