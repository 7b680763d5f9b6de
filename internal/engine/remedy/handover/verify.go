package handover

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

const (
	// failingLimit is how long a successor may be unable to start, or unready after it was Ready.
	failingLimit = 30 * time.Second
	// crashLimit lets one crash pass: a liveness probe can kill a waiter just as it takes the lock.
	crashLimit = 2
	// relapseLimit ends a probation that keeps starting again.
	relapseLimit = 4
)

// verify judges the successor. It does not wait for the rollout to complete, which never happens
// where only the leader is Ready.
func (h handover) verify() step.Result {
	target := h.target()
	if effect := h.nextCleanupWrite(); effect != nil && h.Remedy.LastError == "" {
		return h.ApplyAndExtend(effect, h.takeoverTimeout(target))
	}
	// After a failed undo the successor gets all of its time, since what made it fail may pass.
	onTrial := h.state.Returns > 0 && h.Remedy.Step == v1alpha1.StepVerify && h.state.Relapses < relapseLimit
	if failure := h.failureSoFar(); failure != "" && !onTrial {
		return h.fail(failure)
	}
	successors := h.successors()
	proven := successors.enough(func(pod rollout.Pod) bool { return h.Proven(pod, successors.since, h.Clock) })
	switch {
	case h.Remedy.Step == v1alpha1.StepProbation && !proven:
		h.state.Relapses++
		return h.proceed(v1alpha1.StepVerify, h.takeoverTimeout(target))
	case h.Remedy.Step == v1alpha1.StepProbation:
		return h.probation(successors)
	case proven && h.state.Turn != nil && h.Deployment().TargetRevision() == target && h.Deployment().Overlapping():
		h.state.Turn = &v1alpha1.Turn{Successors: h.state.Turn.Successors}
		h.Enter(v1alpha1.StepRetireHolder, step.Timeout)
		return h.Wait()
	case proven:
		return h.beginProbation()
	}
	readyInTime := successors.enough(func(pod rollout.Pod) bool {
		inTime := !rollout.Latest(pod.SteadySince(), successors.since).After(h.Remedy.Deadline.Time)
		return pod.Ready() && !pod.NodeUnreachable && (inTime || h.state.Setback != "")
	})
	if pod, busy := h.initializingPod(target); busy && h.TimedOut() {
		return h.awaitInit(pod)
	}
	if !readyInTime && h.TimedOut() && !h.startedLately(target) && (target != h.state.Fallback || !h.awaitsAdmission()) {
		return h.fail(fmt.Sprintf("No pod of revision %s took over %s and stayed Ready in time.", target, h.Remedy.Evidence.Held))
	}
	return h.unblock(target)
}

// nextCleanupWrite keeps the fallback safe, and removes what an undo that was overtaken by a new
// template has left.
func (h handover) nextCleanupWrite() effects.Effect {
	if h.Remedy.Action != v1alpha1.ActionRecreate {
		return nil
	}
	return effects.First(h.keepLastOfFallback(h.state.Fallback), h.removeFailedPod())
}

func (h handover) beginProbation() step.Result {
	if h.state.Retargets = 0; h.state.Returns > 0 {
		h.forgetCrashes()
	}
	return h.proceed(v1alpha1.StepProbation, h.Policy.VerifyTimeout)
}

// probation watches the successor, so that it can still be undone, until the successor has been Ready for all of verifyTimeout.
func (h handover) probation(successors successors) step.Result {
	target := h.target()
	canUndo := h.Remedy.Action == v1alpha1.ActionRecreate && h.state.Fallback != target && !h.Draining
	if canUndo && !successors.enough(func(pod rollout.Pod) bool { return pod.SteadyFor(h.Policy.VerifyTimeout, successors.since, h.Clock) }) {
		return h.unblock(target)
	}
	return h.conclude(v1alpha1.OutcomeSucceeded, fmt.Sprintf("Revision %s took over %s and has stayed Ready.", target, h.Remedy.Evidence.Held))
}

// successors are the pods of a remedy's target revision that may have taken over.
type successors struct {
	pods []rollout.Pod
	// needed is how many of them must work.
	needed int
	// since is when they took the lock, if there is one.
	since time.Time
}

func (h handover) successors() successors {
	target := h.target()
	if h.state.Lock == nil {
		turn := ptr.Deref(h.state.Turn, v1alpha1.Turn{})
		return successors{pods: h.ActivePodsOf(target), needed: min(h.Workload.Replicas(), max(1, int(turn.Successors)))}
	}
	lock, _ := h.Lock(h.state.Lock)
	found := successors{needed: 1, since: lock.AcquiredAt}
	if leader, leads := h.Leader(h.state.Lock, target); leads {
		found.pods = []rollout.Pod{leader}
	} else if !slices.ContainsFunc(h.Claimants(lock), rollout.Pod.Active) {
		// The owner's fix may use another lock, or none. A pod that is Ready without this one works.
		found.pods, found.since = slices.DeleteFunc(h.ActivePodsOf(target), func(pod rollout.Pod) bool { return !pod.Ready() }), time.Time{}
	}
	return found
}

// enough reports whether as many as are needed pass a check.
func (s successors) enough(passes func(rollout.Pod) bool) bool {
	passed := 0
	for _, pod := range s.pods {
		if passes(pod) {
			passed++
		}
	}
	return passed >= s.needed
}

// failureSoFar says how the successor has failed, if that is clear before its time is up.
func (h handover) failureSoFar() string {
	target := h.target()
	if h.state.Relapses >= relapseLimit {
		return fmt.Sprintf("Revision %s stopped serving %d times after it took over %s.", target, h.state.Relapses, h.Remedy.Evidence.Held)
	}
	pods, crashes := h.ActivePodsOf(target), h.state.Crashes
	for _, pod := range pods {
		if crashes += h.exitsSinceTakeover(pod); crashes >= crashLimit {
			return fmt.Sprintf("Revision %s keeps crashing since it took over %s.", target, h.Remedy.Evidence.Held)
		}
	}
	successors := h.successors()
	if _, busy := h.initializingPod(target); busy || successors.enough(rollout.Pod.Ready) {
		return ""
	}
	for _, pod := range pods {
		health := h.Clock.Health(pod)
		if health.State == rollout.CannotStart && h.Clock.Reached(rollout.Latest(health.Since, h.Remedy.StartedAt.Time).Add(failingLimit)) {
			return fmt.Sprintf("Pod %s of revision %s %s.", pod.Name, target, health.Describe())
		}
		lostReadiness := !pod.Ready() && pod.WasEverReady() && slices.ContainsFunc(successors.pods, pod.Is)
		if lostReadiness && h.Clock.Reached(rollout.Latest(pod.SteadySince(), successors.since).Add(max(failingLimit, rollout.StartAllowance(&pod.Spec)))) {
			return fmt.Sprintf("Pod %s of revision %s took over %s, and is no longer Ready.", pod.Name, target, h.Remedy.Evidence.Held)
		}
	}
	return ""
}

// countCrashes keeps track of a pod's exits for as long as it holds the lock. Before and after that
// it is a waiter, and one that its probe kills is not failing.
func (h handover) countCrashes(watched *v1alpha1.WatchedPod, pod rollout.Pod) {
	lock, _ := h.Lock(h.state.Lock)
	leader, leads := h.Leader(h.state.Lock, h.target())
	// A Lease from before the pod was created names its StatefulSet namesake.
	leads = leads && leader.Is(pod) && (lock.AcquiredAt.IsZero() || !lock.AcquiredAt.Before(pod.CreationTimestamp.Time))
	switch counting := watched.ExitsAtTakeover != nil; {
	case counting && !leads:
		h.state.Crashes += min(1, pod.Exits()-*watched.ExitsAtTakeover)
		watched.ExitsAtTakeover = nil
	case !counting && leads && !lock.AcquiredAt.IsZero() && pod.ExitedAfter(lock.AcquiredAt):
		watched.ExitsAtTakeover = new(pod.Exits() - 1)
	case !counting && leads:
		watched.ExitsAtTakeover = new(pod.Exits())
	}
}

// excuseCrashes leaves out the exits of a pod that waits for a port or file lock while another pod shuts down.
// That one may still have it: a waiter can get it just before it is restarted.
func (h handover) excuseCrashes(watched *v1alpha1.WatchedPod, pod rollout.Pod) {
	if h.waitersRun() && h.Remedy.Step == v1alpha1.StepVerify && pod.Exits() > 0 && slices.ContainsFunc(h.Pods, rollout.Pod.Terminating) {
		watched.ExitsAtTakeover = new(pod.Exits())
	}
}

func (h handover) exitsSinceTakeover(pod rollout.Pod) int32 {
	for _, watched := range h.state.Pods {
		if watched.UID == pod.UID && watched.ExitsAtTakeover != nil {
			return pod.Exits() - *watched.ExitsAtTakeover
		}
	}
	// Any crash loop counts for a pod that did not run while it waited for a resource. Old restarts do not,
	// and nor does one restart each of several pods.
	if h.state.Lock == nil && pod.ExitedAfter(h.Remedy.StartedAt.Time) && h.Clock.Health(pod).State == rollout.CrashLooping {
		return pod.Exits()
	}
	return 0
}

// takeoverTimeout is how long the pods of a revision have to start, take over and become Ready.
func (h handover) takeoverTimeout(revision string) time.Duration {
	return h.verifyTimeout() + time.Duration(h.state.InitSeconds)*time.Second + h.expiryWait(revision) + h.extraTime()
}

// verifyTimeout returns the policy's verifyTimeout, or what the pods' own probes allow for a start if that is longer.
func (h handover) verifyTimeout() time.Duration {
	timeout := max(h.Policy.VerifyTimeout, rollout.StartAllowance(&h.Workload.Template().Spec))
	for _, pod := range h.Pods {
		timeout = max(timeout, rollout.StartAllowance(&pod.Spec))
	}
	return timeout
}
