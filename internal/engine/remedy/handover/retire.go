package handover

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file retires the old pods. A Recreate scales their ReplicaSets down, which lasts, because a
// rolling update never grows them again. A deleted pod's replacement would win the race for the lock.

func (h handover) retire() step.Result {
	switch {
	case h.state.Lock == nil:
		return h.retireNextPod()
	case h.Deployment() != nil:
		return h.retireReplicaSets()
	default:
		return h.retireMembers()
	}
}

// recheck asks the gate again before each pod that goes. It returns a result if the remedy must wait
// or end, which is harmless while the holder is still there.
func (h handover) recheck() *step.Result {
	stop := func(outcome v1alpha1.Outcome, format string, args ...any) *step.Result {
		return new(h.conclude(outcome, fmt.Sprintf(format, args...)))
	}
	verdict := h.verdict()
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

// noticeRetirement moves a Recreate on once the holder is going. That may also be somebody else's
// doing, such as a drain. The successor then takes over anyway, and needs the same verification.
func (h handover) noticeRetirement() {
	if h.Remedy.Action != v1alpha1.ActionRecreate || !h.Remedy.Preparing() {
		return
	}
	deployment, turn := h.Deployment(), h.state.Turn
	holder, present := h.PodWithUID(h.Remedy.PodUID)
	switch {
	case turn != nil && turn.ReplicaSet != "" && rollout.WantedPods(deployment.Set(turn.ReplicaSet)) <= turn.Replicas,
		h.state.Lock != nil && h.Remedy.Step == v1alpha1.StepRetireHolder && rollout.WantedPods(deployment.Set(h.Remedy.Evidence.PodRevision)) == 0:
		h.Enter(v1alpha1.StepAwaitRelease, h.shutdownTimeout())
	case turn == nil && (!present || !holder.Active()):
		h.beginRetiringFailed()
	}
}

// retireReplicaSets takes the holder's set last, or a standby of an abandoned revision would
// inherit the lock.
func (h handover) retireReplicaSets() step.Result {
	deployment := h.Deployment()
	if halt := h.recheck(); halt != nil {
		return *halt
	}
	holders := deployment.Set(h.verdict().Pod.Revision)
	for _, set := range deployment.Old {
		if set != holders && rollout.WantedPods(set) > 0 {
			return h.Apply(effects.First(h.keepFallback(h.state.Fallback), scaleDown(set, 0, h.OldPods())))
		}
	}
	if _, lingering := h.FindPod(func(pod rollout.Pod) bool {
		return pod.Revision != holders.Name && pod.Revision != deployment.TargetRevision() && !pod.Finished()
	}); lingering {
		return h.Wait()
	}
	if h.Remedy.Step != v1alpha1.StepRetireHolder {
		h.Enter(v1alpha1.StepRetireHolder, step.Timeout)
	}
	return h.Apply(effects.First(h.keepFallback(h.state.Fallback), scaleDown(holders, 0, h.OldPods())))
}

// scaleDown shrinks a set only if its Ready pods could be evicted, because scaling ignores PodDisruptionBudgets.
func scaleDown(set *appsv1.ReplicaSet, replicas int32, mayGo []rollout.Pod) effects.Effect {
	effect := effects.ScaleDown{ReplicaSet: effects.Pin(set), Replicas: replicas}
	for _, pod := range mayGo {
		if pod.Ready() {
			effect.IfEvictable = append(effect.IfEvictable, effects.Pin(pod))
		}
	}
	return effect
}

// retireMembers removes a StatefulSet's old pods one at a time, and the holder last, so that the
// lock can only pass to the target revision.
func (h handover) retireMembers() step.Result {
	holder, present := h.PodWithUID(h.Remedy.PodUID)
	if h.Remedy.Step == v1alpha1.StepRetireHolder && (!present || holder.Terminating()) {
		return h.proceed(v1alpha1.StepAwaitRelease, h.shutdownTimeout())
	}
	if halt := h.recheck(); halt != nil {
		return *halt
	}
	if _, leaving := h.FindPod(func(pod rollout.Pod) bool { return pod.Terminating() && !pod.NodeUnreachable }); leaving {
		return h.Wait()
	}
	next, at := holder, v1alpha1.StepRetireHolder
	if standbys := slices.DeleteFunc(h.OldPods(), holder.Is); len(standbys) > 0 {
		next, at = standbys[len(standbys)-1], v1alpha1.StepRetireStandbys
	}
	if h.Remedy.Step != at {
		h.Enter(at, h.shutdownTimeout())
	}
	return h.ApplyAndExtend(step.Remove(h.Remedy.Action, next), h.shutdownTimeout())
}
