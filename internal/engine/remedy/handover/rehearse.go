package handover

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// The guardian may not create pods, so it cannot ask admission about one in a dry run. Instead a
// Recreate first restarts one new pod, which serves nobody, and sees that a replacement comes.

// beginRecreate enters the first step of a Recreate.
func (h handover) beginRecreate(v gate.Verdict) {
	waiter, found := h.waiter(v)
	// If pods are known to be refused, a person has approved in spite of that. The waiter is then
	// the only successor there will be.
	if !found || h.AdmissionRefusal(h.Deployment().New) != "" {
		h.Enter(h.firstRetirement(), h.shutdownTimeout())
		return
	}
	h.state.Rehearsal = &v1alpha1.Rehearsal{PodUID: waiter.UID, Pods: toInt32(len(h.TargetPods()))}
	h.Enter(v1alpha1.StepRehearse, h.shutdownTimeout()+rollout.StartAllowance(&waiter.Spec)+waiter.InitTime())
}

// waiter returns the pod to restart: a new pod that serves nobody, and if possible the one that the
// finding names. A quota's waiter does not exist, and a finding that stays open after an undo names none.
func (h handover) waiter(v gate.Verdict) (rollout.Pod, bool) {
	idle := slices.DeleteFunc(h.ReachableTargetPods(), rollout.Pod.Ready)
	if len(idle) == 0 || v.Waiter == "" && v.Lock == nil {
		return rollout.Pod{}, false
	}
	return idle[max(0, slices.IndexFunc(idle, func(pod rollout.Pod) bool { return pod.Name == v.Waiter }))], true
}

func (h handover) firstRetirement() v1alpha1.RemedyStep {
	if h.state.Lock == nil {
		return v1alpha1.StepRetireHolder
	}
	return v1alpha1.StepRetireStandbys
}

func (h handover) rehearse() step.Result {
	rehearsal, set := h.state.Rehearsal, h.Deployment().New
	if waiter, present := h.PodWithUID(rehearsal.PodUID); present && waiter.Active() {
		if halt := h.recheck(); halt != nil {
			return *halt
		}
		return h.Apply(effects.DeletePod{Pod: effects.Pin(waiter)})
	}
	failed := func(reason string) step.Result {
		return h.conclude(v1alpha1.OutcomeFailed, fmt.Sprintf(
			"The old pods were left alone, because a new pod that was restarted as a test did not come back: %s. Remove the cause.", reason))
	}
	replacement, found := h.replacement(rehearsal)
	switch halted := h.Halted(); {
	case len(halted) > 0:
		return h.conclude(v1alpha1.OutcomeCancelled, fmt.Sprintf("The old pods were left alone because of %s.", halted[0].Reason))
	case found && h.waitsAgain(replacement):
		h.Enter(h.firstRetirement(), h.shutdownTimeout())
		return h.run()
	case found && h.state.Lock != nil && h.cannotStart(replacement):
		return failed("pod " + replacement.Name + " " + h.Clock.Health(replacement).Describe())
	case rollout.CreationRefusal(set) != "":
		return failed(h.AdmissionRefusal(set))
	case h.TimedOut():
		return failed("read the Events of ReplicaSet " + set.Name + " and of its pods")
	}
	return h.Apply(h.retryCreation(set.Name)) // The pod that was deleted counts against a quota until it is gone.
}

func (h handover) replacement(rehearsal *v1alpha1.Rehearsal) (rollout.Pod, bool) {
	pods := h.TargetPods()
	if len(pods) == 0 || len(pods) < int(min(rehearsal.Pods, rollout.WantedPods(h.Deployment().New))) {
		return rollout.Pod{}, false
	}
	return slices.MaxFunc(pods, func(a, b rollout.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }), true
}

// waitsAgain reports whether the replacement has come as far as it can while the old pod is there.
func (h handover) waitsAgain(replacement rollout.Pod) bool {
	if h.Remedy.Evidence.Unwatched {
		// Its log or its Events must show the wait again, and no watch tells when they do.
		const lookAgain, unproven = time.Second, v1alpha1.VetoLockWaitUnproven
		h.Clock.WakeAt(h.Clock.Now().Add(lookAgain))
		v := h.verdict()
		shownAgain := v != nil && v.Unwatched && (!slices.Contains(v.BlockedBy(), unproven) || slices.Contains(h.Remedy.Waived, unproven))
		return shownAgain || replacement.Ready() || !h.waitersRun() && replacement.Launched()
	}
	if h.state.Lock != nil {
		return replacement.Launched() && h.hasHadAMoment(replacement)
	}
	return replacement.Launched() || h.verdict() != nil
}

// hasHadAMoment reports whether a pod has run for long enough to read its configuration and ask for its lock, or has exited.
// The first waiter may have started before a change that makes every later one exit at once.
func (h handover) hasHadAMoment(pod rollout.Pod) bool {
	const moment = 3 * time.Second
	return pod.Exits() > 0 || h.Clock.Reached(pod.SteadySince().Add(moment))
}

// cannotStart reports whether a pod still fails after the kubelet had time for a second try. One failed pull proves little.
func (h handover) cannotStart(pod rollout.Pod) bool {
	const secondTry = 15 * time.Second
	health := h.Clock.Health(pod)
	return health.Broken() && health.State != rollout.Unschedulable && h.Clock.Reached(health.Since.Add(secondTry))
}
