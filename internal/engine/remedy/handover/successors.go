package handover

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

const (
	// FailingLimit is how long a successor may be unable to start, or stay unready after it was Ready.
	FailingLimit = 30 * time.Second
	// RelapseLimit is how many restarts of its probation make a successor count as failed.
	RelapseLimit = 4
	// crashLimit tolerates one crash, because a liveness probe can kill a waiter just as the waiter takes the lock.
	crashLimit = 2
)

// Successors are the pods of a remedy's target revision that may have taken over.
type Successors struct {
	Pods []rollout.Pod
	// Needed is how many of them must work.
	Needed int
	// Since is when they took the lock, if there is one.
	Since time.Time
}

// Enough reports whether as many pods as are needed pass a check.
func (s Successors) Enough(passes func(rollout.Pod) bool) bool {
	passed := 0
	for _, pod := range s.Pods {
		if passes(pod) {
			passed++
		}
	}
	return passed >= s.Needed
}

// HaveTakenOver reports whether enough successors have proven themselves.
func (h Handover) HaveTakenOver(successors Successors) bool {
	return successors.Enough(func(pod rollout.Pod) bool { return h.Proven(pod, successors.Since, h.Clock) })
}

// TookOver is the message of a handover that has succeeded.
func (h Handover) TookOver() string {
	return fmt.Sprintf("Revision %s took over %s and has stayed Ready.", h.Target(), h.Remedy.Evidence.Held)
}

// FailureSoFar says how the successor has failed, if that is clear before its deadline. Otherwise it returns "".
func (h Handover) FailureSoFar(held Held) string {
	target := h.Target()
	if h.State.Relapses >= RelapseLimit {
		return fmt.Sprintf("Revision %s stopped serving %d times after it took over %s.", target, h.State.Relapses, h.Remedy.Evidence.Held)
	}
	pods, crashes := h.ActivePodsOf(target), h.State.Crashes
	for _, pod := range pods {
		if crashes += h.exitsSinceTakeover(held, pod); crashes >= crashLimit {
			return fmt.Sprintf("Revision %s keeps crashing since it took over %s.", target, h.Remedy.Evidence.Held)
		}
	}
	successors := held.Successors()
	if _, busy := h.InitializingPod(target); busy || successors.Enough(rollout.Pod.Ready) {
		return ""
	}
	for _, pod := range pods {
		health := h.Clock.Health(pod)
		if health.State == rollout.CannotStart && h.Clock.Reached(rollout.Latest(health.Since, h.Remedy.StartedAt.Time).Add(FailingLimit)) {
			return fmt.Sprintf("Pod %s of revision %s %s.", pod.Name, target, health.Describe())
		}
		lostReadiness := !pod.Ready() && pod.WasEverReady() && slices.ContainsFunc(successors.Pods, pod.Is)
		if lostReadiness && h.Clock.Reached(rollout.Latest(pod.SteadySince(), successors.Since).Add(max(FailingLimit, rollout.StartAllowance(&pod.Spec)))) {
			return fmt.Sprintf("Pod %s of revision %s took over %s, and is no longer Ready.", pod.Name, target, h.Remedy.Evidence.Held)
		}
	}
	return ""
}

func (h Handover) exitsSinceTakeover(held Held, pod rollout.Pod) int32 {
	for _, watched := range h.State.Pods {
		if watched.UID == pod.UID && watched.ExitsAtTakeover != nil {
			return pod.Exits() - *watched.ExitsAtTakeover
		}
	}
	return held.Crashes(pod)
}

// Overdue returns a failure message if the successors are not Ready by their deadline, and otherwise "".
func (h Handover) Overdue(successors Successors) string {
	readyInTime := successors.Enough(func(pod rollout.Pod) bool {
		inTime := !rollout.Latest(pod.SteadySince(), successors.Since).After(h.Remedy.Deadline.Time)
		return pod.Ready() && !pod.NodeUnreachable && (inTime || h.State.Setback != "")
	})
	if readyInTime || !h.TimedOut() || h.StartedLately(h.Target()) {
		return ""
	}
	return fmt.Sprintf("No pod of revision %s took over %s and stayed Ready in time.", h.Target(), h.Remedy.Evidence.Held)
}

// InitializingPod finds a pod of a revision whose init container runs.
func (h Handover) InitializingPod(revision string) (rollout.Pod, bool) {
	return h.FindPod(func(pod rollout.Pod) bool {
		_, running := pod.RunningInit(h.Clock.Now())
		return running && revision != h.State.InitializedRevision && pod.Revision == revision && pod.Active() && !pod.NodeUnreachable
	})
}

// MigratingPod is InitializingPod, and also finds a pod whose own program may be migrating stored data. That program gets only
// unreadyAfter, since it may also never become Ready.
func (h Handover) MigratingPod(revision string) (rollout.Pod, bool) {
	if pod, busy := h.InitializingPod(revision); busy {
		return pod, true
	}
	return h.FindPod(func(pod rollout.Pod) bool {
		container, since := pod.MigratingSince(h.Clock.Now())
		return container != "" && pod.Revision == revision && pod.Active() && !pod.NodeUnreachable && !h.Clock.Reached(since.Add(h.Policy.UnreadyAfter))
	})
}

// AwaitMigration waits past a deadline, because a container may be migrating data.
func (h Handover) AwaitMigration(pod rollout.Pod) step.Result {
	container, initializing := pod.RunningInit(h.Clock.Now())
	if !initializing {
		container, _ = pod.MigratingSince(h.Clock.Now())
	}
	h.State.Setback = fmt.Sprintf("Container %s of pod %s has not finished in time. It may be migrating data, so the guardian does not interrupt it. "+
		"Read its logs, and see to whatever it waits for.", container, pod.Name)
	return h.Wait()
}

// StartedLately reports whether a pod of a revision finished its init containers less than StartTimeout ago.
func (h Handover) StartedLately(revision string) bool {
	return slices.ContainsFunc(h.ActivePodsOf(revision), func(pod rollout.Pod) bool {
		return !h.Clock.Reached(pod.InitializedAt().Add(h.StartTimeout() - h.UnusedStartup(revision)))
	})
}

// UnusedStartup returns the part of StartTimeout that only startup probes need, once those have passed on all pods of a revision.
func (h Handover) UnusedStartup(revision string) time.Duration {
	pods, needed := h.ActivePodsOf(revision), h.Policy.VerifyTimeout
	for _, pod := range pods {
		for _, c := range pod.Containers() {
			if c.Spec.StartupProbe != nil && !ptr.Deref(c.Started, false) {
				return 0
			}
			needed = max(needed, rollout.ProbeBudget(c.Spec.ReadinessProbe))
		}
	}
	if len(pods) == 0 {
		return 0
	}
	return max(0, h.StartTimeout()-needed)
}

// TakeoverTimeout is how long the pods of a revision have to start, take over and become Ready.
func (h Handover) TakeoverTimeout(revision string) time.Duration {
	return h.StartTimeout() + time.Duration(h.State.InitSeconds)*time.Second + h.expiryWait(revision)
}

// StartTimeout returns the policy's verifyTimeout, or what the pods' own probes allow for a start if that is longer.
func (h Handover) StartTimeout() time.Duration {
	timeout := max(h.Policy.VerifyTimeout, rollout.StartAllowance(&h.Workload.Template().Spec))
	for _, pod := range h.Pods {
		timeout = max(timeout, rollout.StartAllowance(&pod.Spec))
	}
	return timeout
}
