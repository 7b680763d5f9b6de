package recreate

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/handover"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file decides what follows a failure. A Recreate has removed a serving pod, so it is not over until a pod
// serves. The old and new revisions take turns, because either may be the revision that works: the new revision may
// have migrated the data, or both may have failed for a temporary reason.

const (
	// longestTurn caps the extra time that a revision gets to take over, which grows after each failed undo.
	longestTurn = 10 * time.Minute
	// returnLimit is how many undos may fail before the remedy keeps a successor that works only some of the time.
	returnLimit = 3
)

// fail begins the undo, if there is anything to go back to.
func (r recreate) fail(reason string) step.Result {
	if r.State.Fallback == r.Target() {
		return r.stay(reason + " That is the last revision that worked, so there is none to go back to. Read the pods' logs.")
	}
	r.State.UndoReason = reason
	if r.whyNoUndo() != "" && r.swapFallbacks() && r.whyNoUndo() != "" {
		r.State.Fallback, r.State.OtherFallback = r.State.OtherFallback, r.State.Fallback
	}
	if obstacle := r.whyNoUndo(); obstacle != "" {
		message := r.undoFailure(obstacle)
		if !r.mayEnd() {
			r.State.UndoReason = ""
		}
		return r.stay(message)
	}
	return r.proceed(v1alpha1.StepUndoRescale, r.ShutdownTimeout())
}

// whyNoUndo completes "could not be brought back, because ..." for an undo that has not begun, or returns "".
func (r recreate) whyNoUndo() string {
	if r.State.Returns >= returnLimit && r.State.Relapses > 0 {
		return "it failed each time that it was tried"
	}
	if obstacle := r.undoObstacle(); obstacle != "" {
		return obstacle
	}
	if freeze := r.freeze(r.Deployment().Set(r.Target())); freeze != nil {
		return r.lostWayBack(freeze)
	}
	return ""
}

// stay leaves the successor in place, and keeps looking for a way back until a pod serves.
func (r recreate) stay(message string) step.Result {
	if r.mayEnd() {
		return r.conclude(v1alpha1.OutcomeFailed, message)
	}
	if r.State.Setback = message; r.Remedy.Step == v1alpha1.StepProbation {
		r.State.Relapses++
		r.Enter(v1alpha1.StepVerify, 0)
	}
	r.Clock.WakeAt(r.Clock.Now().Add(gate.LookAgain))
	return r.unblock(r.Target())
}

// mayEnd reports whether a remedy that has failed is over: a pod serves, or a person has told the guardian to stop.
func (r recreate) mayEnd() bool {
	return r.somePodServes() || r.toldToStop() && !r.firstUndoIsOnlyRefused()
}

// firstUndoIsOnlyRefused reports whether only something that may be temporary, such as a cordon or a policy, has
// prevented the first undo. Even a guardian that is told to stop waits a while for such an obstacle to go away.
func (r recreate) firstUndoIsOnlyRefused() bool {
	return !r.Draining && r.State.Returns == 0 && r.State.Fallback != r.Target() && r.undoObstacle() == "" &&
		r.MissingReference(r.Deployment().Set(r.State.Fallback)) == "" && !r.Clock.Reached(r.Remedy.Deadline.Add(refusalPatience))
}

// somePodServes reports whether a pod has stayed Ready. Any revision but the fallback needs longer, since its pods may be Ready between crashes.
func (r recreate) somePodServes() bool {
	_, serves := r.FindPod(func(pod rollout.Pod) bool {
		settle := pod.SettleTime(0)
		if pod.Revision != r.State.Fallback || r.fallbackIsUnproven() {
			settle = max(settle, r.Policy.VerifyTimeout)
		}
		return r.keepsServing(pod) && !r.podsAreGoing(pod.Revision) && pod.SteadyFor(settle, time.Time{}, r.Clock)
	})
	return serves
}

func (r recreate) toldToStop() bool {
	return r.Draining || len(r.Halted()) > 0 || r.Policy.Mode == v1alpha1.ModeObserve
}

// abandonUndo gives up the undo, and tries the target revision again. A guardian that is told to stop still does this once.
func (r recreate) abandonUndo(because string) step.Result {
	message, deployment := r.undoFailure(because), r.Deployment()
	switch {
	case r.somePodServes() || r.Draining || r.toldToStop() && (r.State.Returns > 0 || deployment.Spec.Paused):
		return r.conclude(v1alpha1.OutcomeFailed, message)
	case deployment.Spec.Paused: // A paused Deployment would not recreate the target's ReplicaSet.
		r.State.Setback = message
		r.Clock.WakeAt(r.Clock.Now().Add(gate.LookAgain))
		return r.unblock(r.State.Fallback)
	}
	r.State.Setback, r.State.UndoReason, r.State.Relapses, r.State.Rescales = message, "", 0, 0
	r.State.Returns++
	r.swapFallbacks()
	r.forgetCrashes()
	r.beginRetiringFailed()
	return r.Wait()
}

// swapFallbacks makes the other revision that has served the fallback, and reports whether there is such a revision.
func (r recreate) swapFallbacks() bool {
	other := r.Deployment().Set(r.State.OtherFallback)
	if other == nil || other.DeletionTimestamp != nil || other.Name == r.Target() {
		return false
	}
	r.State.Fallback, r.State.OtherFallback = other.Name, r.State.Fallback
	return true
}

func (r recreate) undoFailure(because string) string {
	message := fmt.Sprintf("%s Revision %s could not be brought back, because %s. The workload may be down: read its pods' logs, "+
		"and remove that cause or fix the template.", r.State.UndoReason, r.State.Fallback, because)
	if r.Remedy.LastError != "" {
		message += " The API server said: " + r.Remedy.LastError
	}
	return message
}

func (r recreate) forgetCrashes() {
	r.State.Crashes = 0
	for i := range r.State.Pods {
		if pod, present := r.PodWithUID(r.State.Pods[i].UID); present && (r.held().podByPod() || r.State.Pods[i].ExitsAtTakeover != nil) {
			r.State.Pods[i].ExitsAtTakeover = new(pod.Exits())
		}
	}
}

// takeoverTimeout gives a successor more time with each turn.
func (r recreate) takeoverTimeout(revision string) time.Duration {
	const doublings = 10
	return r.TakeoverTimeout(revision) + min(r.Policy.VerifyTimeout*(1<<min(max(r.State.Returns-1, 0), doublings)-1), longestTurn)
}

// fallbackKeepsFailing reports whether the old revision has plainly failed, while the successor did serve for a time.
// There is then no need to wait for the undo's deadline.
func (r recreate) fallbackKeepsFailing() bool {
	pods := r.ActivePodsOf(r.State.Fallback)
	return r.State.Relapses > 0 && len(pods) > 0 && !slices.ContainsFunc(pods, func(pod rollout.Pod) bool {
		health := r.Clock.Health(pod)
		fails := health.State == rollout.CannotStart || health.State == rollout.CrashLooping && pod.ExitsByItself(r.Clock)
		return !fails || !r.Clock.Reached(health.Since.Add(handover.FailingLimit))
	})
}
