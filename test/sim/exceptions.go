package sim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// Exception is a risk that the guardian takes knowingly. docs/safety.md names each.
type Exception string

// The exceptions.
const (
	// RolloutResumed is a repair that lost nothing itself, after which Kubernetes rolls on.
	RolloutResumed Exception = "RolloutResumed"
	// UntriedFix is the replacement of a pod that would have recovered, by one of a template that has yet to fail.
	UntriedFix Exception = "UntriedFix"
	// WayBackLost is a way back that was there when it was checked, and was taken away in the middle of a remedy.
	WayBackLost Exception = "WayBackLost"
)

// risk is a moment at which an exception applied.
type risk struct {
	exception Exception
	at        time.Duration
}

func (w *world) takeRisk(exception Exception) {
	w.logf("RISK: %s", exception)
	w.judge.risks = append(w.judge.risks, risk{exception, w.now})
}

// riskOfRemoving names the exception that covers the removal of a pod that is not Ready, or returns "".
func (w *world) riskOfRemoving(pod *corev1.Pod) Exception {
	switch {
	case w.Workload != Members:
		return w.riskOfRetiring(pod)
	case w.releaseOf(pod).behaviour != Works:
		return RolloutResumed
	case slices.ContainsFunc(w.pods(), func(other *corev1.Pod) bool { return ready(other) && w.releaseOf(other) == w.owner.latest }):
		return UntriedFix // The template is Ready on another member, so far.
	case slices.ContainsFunc(w.pods(), func(other *corev1.Pod) bool {
		return active(other) && !ready(other) && w.releaseOf(other).behaviour != Works && !w.releaseOf(other).served
	}):
		return "" // The template could be tried on that member instead, or has failed on it.
	default:
		return UntriedFix
	}
}

// riskOfRetiring is riskOfRemoving for a Deployment, whose pods can be had back while there is a way back.
func (w *world) riskOfRetiring(pod *corev1.Pod) Exception {
	unreadyFor := w.now - sinceStart(condition(pod, corev1.PodReady).LastTransitionTime.Time)
	switch {
	case ready(pod):
		return ""
	case w.judge.retired && w.interference.active(RefusePods):
		return WayBackLost
	case w.whyNoWayBack(pod) == "":
		return ""
	case w.judge.retired:
		return WayBackLost
	case w.releaseOf(pod).served && unreadyFor >= w.stuckAfter():
		return UntriedFix
	default:
		return ""
	}
}

// noteEndOfRemedy is called when the guard no longer has a remedy.
// One that yields to a new template leaves the rollout without a revision that has proved itself.
func (w *world) noteEndOfRemedy(outcome v1alpha1.Outcome) {
	if w.Workload != Members && (!w.judge.retired || slices.ContainsFunc(w.pods(), w.serves)) {
		w.takeRisk(RolloutResumed)
	}
	if outcome != v1alpha1.OutcomeCancelled {
		w.judge.retired, w.judge.pruned = false, false
	}
}

// noteLostWayBack is called when somebody takes away what an old revision needs to start.
func (w *world) noteLostWayBack() {
	if w.judge.retired {
		w.takeRisk(WayBackLost)
	}
}

// noteLostHistory is called when the Deployment deletes an old ReplicaSet. The guardian answers for that, unless
// it was kept from acting when a new template came in the middle of a remedy.
func (w *world) noteLostHistory() {
	if applied := w.owner.appliedAt; applied >= w.judge.remedySince && applied <= w.interference.hinderedUntil {
		w.noteLostWayBack()
	}
}
