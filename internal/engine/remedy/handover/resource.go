package handover

import (
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// retireNextPod retires one old pod that holds a resource. The deadlock returns after each, so the remedy comes back here
// once that pod's successor has proven itself.
func (h handover) retireNextPod() step.Result {
	deployment := h.Deployment()
	if between := h.state.Turn != nil && h.state.Turn.ReplicaSet == ""; between {
		if next, decided := h.betweenTurns(); decided {
			return next
		}
	}
	// A new pod may have found room by other means. Kubernetes then retires an old pod for it, so it is verified too.
	hasWhatItNeeds := func(pod rollout.Pod) bool { return pod.Ready() || !h.waitersRun() && pod.Spec.NodeName != "" }
	if h.verdict() == nil && slices.ContainsFunc(h.TargetPods(), hasWhatItNeeds) {
		h.state.Turn = &v1alpha1.Turn{Successors: 1}
		return h.proceed(v1alpha1.StepVerify, h.takeoverTimeout(deployment.TargetRevision()))
	}
	if halt := h.recheck(); halt != nil {
		return *halt
	}
	set := deployment.Set(h.verdict().Pod.Revision)
	if effect := h.keepLastOfFallback(h.state.Fallback); effect != nil {
		return h.Apply(effect)
	}
	// A ReplicaSet first gives up the pods that it lacks or that have no node, which would free nothing.
	placed := toInt32(len(slices.DeleteFunc(h.ActivePodsOf(set.Name), func(pod rollout.Pod) bool { return pod.Spec.NodeName == "" })))
	if placed > 0 && placed < rollout.WantedPods(set) {
		return h.Apply(scaleDown(set, placed, nil))
	}
	ready := h.ReadyPodsOf(deployment.TargetRevision())
	h.state.Turn = &v1alpha1.Turn{ReplicaSet: set.Name, Replicas: max(0, rollout.WantedPods(set)-1), Successors: toInt32(ready + 1)}
	return h.Apply(scaleDown(set, h.state.Turn.Replicas, h.ActivePodsOf(set.Name)))
}

// betweenTurns watches the successors so far. With decided false, the next turn is due.
func (h handover) betweenTurns() (next step.Result, decided bool) {
	switch failure := h.failureSoFar(); {
	case failure != "":
		return h.fail(failure), true
	case !h.successors().enough(rollout.Pod.Ready):
		h.state.Relapses++
		return h.proceed(v1alpha1.StepVerify, h.takeoverTimeout(h.target())), true
	case h.verdict() != nil:
		return step.Result{}, false
	case h.Deployment().Overlapping() && !h.TimedOut():
		return h.Wait(), true
	default:
		return h.beginProbation(), true
	}
}
