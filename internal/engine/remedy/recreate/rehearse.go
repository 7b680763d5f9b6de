package recreate

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/handover"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// A waiter may have started before a change that keeps later pods from starting. So a Recreate
// first deletes one new pod, which serves nobody, and checks that a replacement comes.

// beginRehearsal enters the first step of a Recreate.
func (r recreate) beginRehearsal(v gate.Verdict) {
	waiter, found := r.waiter(v)
	if found && waiter.Launched() && len(waiter.Spec.InitContainers) > 0 {
		r.State.InitializedRevision = waiter.Revision
	}
	// Do not restart the waiter if new pods are known to be refused. A person has approved in spite of that,
	// and the waiter is the only successor that there will be.
	if found && r.AdmissionRefusal(r.Deployment().New) == "" {
		r.State.Rehearsal = &v1alpha1.Rehearsal{PodUID: waiter.UID, Pods: handover.Count(len(r.TargetPods()))}
	}
	if r.State.Preflight = r.planPreflight(); r.State.Preflight == nil && r.State.Rehearsal == nil {
		r.Enter(r.held().firstRetirement(), r.ShutdownTimeout())
		return
	}
	timeout := r.rehearsalTimeout()
	if preflight := r.State.Preflight; preflight != nil && preflight.Check == v1alpha1.CheckNewImages {
		timeout += firstPull
	}
	r.Enter(v1alpha1.StepRehearse, timeout)
}

// firstPull is the extra time for images that the node has never had. The old pod serves meanwhile.
const firstPull = 15 * time.Minute

// rehearsalTimeout is the time for one new pod to go and for another to start.
func (r recreate) rehearsalTimeout() time.Duration {
	var start time.Duration
	for _, pod := range r.TargetPods() {
		start = max(start, rollout.StartAllowance(&pod.Spec)+pod.InitTime())
	}
	return r.ShutdownTimeout() + start
}

// waiter returns the pod to restart: a new pod that serves nobody, preferably the pod that the finding
// names. With a full quota no waiter exists. A finding that stays open after an undo names no waiter.
func (r recreate) waiter(v gate.Verdict) (rollout.Pod, bool) {
	idle := r.Waiters()
	if len(idle) == 0 || v.Waiter == "" && v.Lock == nil {
		return rollout.Pod{}, false
	}
	return idle[max(0, slices.IndexFunc(idle, func(pod rollout.Pod) bool { return pod.Name == v.Waiter }))], true
}

func (r recreate) rehearse() step.Result {
	if next := r.runPreflight(); next != nil {
		return *next
	}
	if r.State.Rehearsal == nil {
		return r.beginRetiring()
	}
	return r.restartOneWaiter()
}

func (r recreate) beginRetiring() step.Result {
	r.Enter(r.held().firstRetirement(), r.ShutdownTimeout())
	return r.run()
}

func (r recreate) halt(reason v1alpha1.VetoReason) step.Result {
	return r.conclude(v1alpha1.OutcomeCancelled, fmt.Sprintf("The old pods were left alone because of %s.", reason))
}

func (r recreate) restartOneWaiter() step.Result {
	rehearsal, set := r.State.Rehearsal, r.Deployment().New
	waiter, present := r.PodWithUID(rehearsal.PodUID)
	if present && waiter.Active() {
		if halt := r.AskGateAgain(r.conclude); halt != nil {
			return *halt
		}
		return r.Apply(effects.DeletePod{Pod: effects.Pin(waiter)})
	}
	failed := func(reason string) step.Result {
		return r.conclude(v1alpha1.OutcomeFailed, fmt.Sprintf(
			"The old pods were left alone, because a new pod that was restarted as a test did not come back: %s. Remove the cause.", reason))
	}
	replacement, found := r.replacement(rehearsal)
	// A pod that is shutting down can still take a lock, and the old pod is likely to need as long to shut down.
	lingers, longest := present && waiter.Terminating() && waiter.Running() && !waiter.NodeUnreachable, max(step.Timeout, r.Policy.VerifyTimeout)
	switch halted := r.Halted(); {
	case len(halted) > 0:
		return r.halt(halted[0].Reason)
	case lingers && r.Clock.Reached(waiter.DeletedAt().Add(longest)):
		return r.conclude(v1alpha1.OutcomeFailed, fmt.Sprintf("The old pods were left alone, because new pod %s was deleted as a test and still runs after %s. "+
			"The outage could last as long. Make the pod shut down sooner, or raise verifyTimeout.", waiter.Name, policy.FormatDuration(longest)))
	case lingers:
		return r.Wait()
	case found && r.cameBack(replacement):
		return r.beginRetiring()
	case found && !r.held().podByPod() && r.cannotStart(replacement): // A pod that lacks a resource is meant to fail.
		return failed("pod " + replacement.Name + " " + r.Clock.Health(replacement).Describe())
	case rollout.CreationRefusal(set) != "":
		return failed(r.AdmissionRefusal(set))
	case r.TimedOut():
		return failed("read the Events of ReplicaSet " + set.Name + " and of its pods")
	}
	return r.Apply(r.retryCreation(set.Name)) // The pod that was deleted counts against a quota until it is gone.
}

func (r recreate) replacement(rehearsal *v1alpha1.Rehearsal) (rollout.Pod, bool) {
	pods := r.TargetPods()
	if len(pods) == 0 || len(pods) < int(min(rehearsal.Pods, rollout.WantedPods(r.Deployment().New))) {
		return rollout.Pod{}, false
	}
	return slices.MaxFunc(pods, func(a, b rollout.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }), true
}

// cameBack is like waitsAgain. But if the finding rested on a log or on Events, the replacement must show the same evidence.
func (r recreate) cameBack(replacement rollout.Pod) bool {
	if r.Remedy.Evidence.Unwatched {
		// Poll, because no watch reports when the replacement's log or Events show the wait again.
		const lookAgain, unproven = time.Second, v1alpha1.VetoLockWaitUnproven
		r.Clock.WakeAt(r.Clock.Now().Add(lookAgain))
		v := r.Verdict()
		shownAgain := v != nil && v.Unwatched && (!slices.Contains(v.BlockedBy(), unproven) || slices.Contains(r.Remedy.Waived, unproven))
		return shownAgain || replacement.Ready() || !r.held().WaitersRun() && replacement.Launched()
	}
	return r.held().waitsAgain(replacement)
}

// secondTry is the time in which the kubelet tries twice to start a container. One failed pull proves little.
const secondTry = 15 * time.Second

// cannotStart reports whether a pod still fails after the kubelet's second try.
func (r recreate) cannotStart(pod rollout.Pod) bool {
	health := r.Clock.Health(pod)
	return health.Broken() && health.State != rollout.Unschedulable && r.Clock.Reached(health.Since.Add(secondTry))
}
