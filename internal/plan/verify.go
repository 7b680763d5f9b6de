package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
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
func (p planner) verify(remedy *v1alpha1.Remedy) transition {
	handover, target := remedy.Handover, remedy.Evidence.TargetRevision
	if effect := p.tidyBesideSuccessor(remedy); effect != nil && remedy.LastError == "" {
		return p.applyAfresh(remedy, effect, p.takeoverTimeout(handover, target))
	}
	if failure := p.seenToFail(remedy); failure != "" {
		return p.fail(remedy, failure)
	}
	successors := p.successors(remedy)
	proven := successors.enough(func(pod rollout.Pod) bool { return p.Snapshot.Proven(pod, successors.since, p.clock) })
	switch {
	case remedy.Step == v1alpha1.StepProbation && !proven:
		handover.Relapses++
		return p.proceed(remedy, v1alpha1.StepVerify, p.takeoverTimeout(handover, target))
	case remedy.Step == v1alpha1.StepProbation:
		return p.probation(remedy, successors)
	case proven && handover.Turn != nil && p.Snapshot.Deployment.TargetRevision() == target && p.Snapshot.Deployment.Overlapping():
		handover.Turn = &v1alpha1.Turn{Successors: handover.Turn.Successors}
		p.enter(remedy, v1alpha1.StepRetireHolder, stepTimeout)
		return transition{remedy: remedy}
	case proven:
		return p.beginProbation(remedy)
	}
	readyInTime := successors.enough(func(pod rollout.Pod) bool {
		return pod.Ready() && !pod.NodeUnreachable && !rollout.Latest(pod.SteadySince(), successors.since).After(remedy.Deadline.Time)
	})
	if !readyInTime && p.clock.Reached(remedy.Deadline.Time) {
		return p.fail(remedy, fmt.Sprintf("No pod of revision %s took over %s and stayed Ready in time.", target, remedy.Evidence.Held))
	}
	return p.clearTheWay(remedy, target)
}

// tidyBesideSuccessor keeps the fallback safe, and removes what an undo that was overtaken by a new
// template has left.
func (p planner) tidyBesideSuccessor(remedy *v1alpha1.Remedy) Effect {
	if remedy.Action != v1alpha1.ActionRecreate {
		return nil
	}
	return firstEffect(p.keepLastOfFallback(remedy.Handover.Fallback), p.removeFailedPod(remedy))
}

func (p planner) beginProbation(remedy *v1alpha1.Remedy) transition {
	remedy.Handover.Retargets = 0
	return p.proceed(remedy, v1alpha1.StepProbation, p.Policy.VerifyTimeout)
}

// probation keeps the undo at hand until the successor has been Ready for all of verifyTimeout.
func (p planner) probation(remedy *v1alpha1.Remedy, successors successors) transition {
	target := remedy.Evidence.TargetRevision
	canUndo := remedy.Action == v1alpha1.ActionRecreate && remedy.Handover.Fallback != target && !p.Draining
	if canUndo && !successors.enough(func(pod rollout.Pod) bool { return pod.SteadyFor(p.Policy.VerifyTimeout, successors.since, p.clock) }) {
		return p.clearTheWay(remedy, target)
	}
	return p.conclude(remedy, v1alpha1.OutcomeSucceeded, fmt.Sprintf("Revision %s took over %s and has stayed Ready.", target, remedy.Evidence.Held))
}

// successors are the pods of a remedy's target revision that may have taken over.
type successors struct {
	pods []rollout.Pod
	// needed is how many of them must work.
	needed int
	// since is when they took the lock, if there is one.
	since time.Time
}

func (p planner) successors(remedy *v1alpha1.Remedy) successors {
	handover, target := remedy.Handover, remedy.Evidence.TargetRevision
	if handover.Lock == nil {
		return successors{pods: p.Snapshot.ActivePodsOf(target), needed: min(p.Snapshot.Workload().Replicas(), max(1, int(handover.Turn.Successors)))}
	}
	lock, _ := p.Snapshot.Lock(handover.Lock)
	found := successors{needed: 1, since: lock.AcquiredAt}
	if leader, leads := p.Snapshot.Leader(handover.Lock, target); leads {
		found.pods = []rollout.Pod{leader}
	} else if !slices.ContainsFunc(p.Snapshot.Claimants(lock), rollout.Pod.Active) {
		// The owner's fix may use another lock, or none. A pod that is Ready without this one works.
		found.pods, found.since = slices.DeleteFunc(p.Snapshot.ActivePodsOf(target), func(pod rollout.Pod) bool { return !pod.Ready() }), time.Time{}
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

// seenToFail says how the successor has failed, if that is clear before its time is up.
func (p planner) seenToFail(remedy *v1alpha1.Remedy) string {
	handover, target := remedy.Handover, remedy.Evidence.TargetRevision
	if handover.Relapses >= relapseLimit {
		return fmt.Sprintf("Revision %s stopped serving %d times after it took over %s.", target, handover.Relapses, remedy.Evidence.Held)
	}
	pods, crashes := p.Snapshot.ActivePodsOf(target), handover.Crashes
	for _, pod := range pods {
		if crashes += p.exitsSinceTakeover(remedy, pod); crashes >= crashLimit {
			return fmt.Sprintf("Revision %s keeps crashing since it took over %s.", target, remedy.Evidence.Held)
		}
	}
	successors := p.successors(remedy)
	if successors.enough(rollout.Pod.Ready) {
		return ""
	}
	for _, pod := range pods {
		health := p.clock.Health(pod)
		if health.State == rollout.CannotStart && p.clock.Reached(rollout.Latest(health.Since, remedy.StartedAt.Time).Add(failingLimit)) {
			return fmt.Sprintf("Pod %s of revision %s %s.", pod.Name, target, health.Describe())
		}
		lostReadiness := !pod.Ready() && pod.WasEverReady() && slices.ContainsFunc(successors.pods, pod.Is)
		if lostReadiness && p.clock.Reached(rollout.Latest(pod.SteadySince(), successors.since).Add(max(failingLimit, rollout.StartAllowance(&pod.Spec)))) {
			return fmt.Sprintf("Pod %s of revision %s took over %s, and is no longer Ready.", pod.Name, target, remedy.Evidence.Held)
		}
	}
	return ""
}

// countCrashes keeps track of a pod's exits for as long as it holds the lock. Before and after that
// it is a waiter, and one that its probe kills is not failing.
func (p planner) countCrashes(remedy *v1alpha1.Remedy, watched *v1alpha1.WatchedPod, pod rollout.Pod) {
	lock, _ := p.Snapshot.Lock(remedy.Handover.Lock)
	leader, leads := p.Snapshot.Leader(remedy.Handover.Lock, remedy.Evidence.TargetRevision)
	// A Lease from before the pod was created names its StatefulSet namesake.
	leads = leads && leader.Is(pod) && (lock.AcquiredAt.IsZero() || !lock.AcquiredAt.Before(pod.CreationTimestamp.Time))
	switch counting := watched.ExitsAtTakeover != nil; {
	case counting && !leads:
		remedy.Handover.Crashes += min(1, pod.Exits()-*watched.ExitsAtTakeover)
		watched.ExitsAtTakeover = nil
	case !counting && leads && !lock.AcquiredAt.IsZero() && pod.ExitedAfter(lock.AcquiredAt):
		watched.ExitsAtTakeover = new(pod.Exits() - 1)
	case !counting && leads:
		watched.ExitsAtTakeover = new(pod.Exits())
	}
}

func (p planner) exitsSinceTakeover(remedy *v1alpha1.Remedy, pod rollout.Pod) int32 {
	handover := remedy.Handover
	if handover.Lock == nil {
		// A pod that waits for a resource does not run, so any crash loop counts. Old restarts do not,
		// and nor does one restart each of several pods.
		if pod.ExitedAfter(remedy.StartedAt.Time) && p.clock.Health(pod).State == rollout.CrashLooping {
			return pod.Exits()
		}
		return 0
	}
	for _, watched := range handover.Pods {
		if watched.UID == pod.UID && watched.ExitsAtTakeover != nil {
			return pod.Exits() - *watched.ExitsAtTakeover
		}
	}
	return 0
}

// fail begins the undo, if there is anything to go back to.
func (p planner) fail(remedy *v1alpha1.Remedy, reason string) transition {
	switch {
	case remedy.Action != v1alpha1.ActionRecreate:
		return p.conclude(remedy, v1alpha1.OutcomeFailed, reason+" A StatefulSet has no undo: read the pods' logs, and revert the template if need be.")
	case remedy.Handover.Fallback == remedy.Evidence.TargetRevision:
		return p.conclude(remedy, v1alpha1.OutcomeFailed, reason+" That is the last revision that worked, so there is none to go back to. Read the pods' logs.")
	}
	remedy.Handover.UndoReason = reason
	return p.proceed(remedy, v1alpha1.StepUndoRescale, p.shutdownTimeout())
}

// takeoverTimeout is how long the pods of a revision have to start, take over and become Ready.
func (p planner) takeoverTimeout(handover *v1alpha1.Handover, revision string) time.Duration {
	return p.verifyTimeout() + time.Duration(handover.InitSeconds)*time.Second + p.expiryWait(handover, revision)
}

// verifyTimeout covers what the pods' own probes allow for a start.
func (p planner) verifyTimeout() time.Duration {
	timeout := max(p.Policy.VerifyTimeout, rollout.StartAllowance(&p.Snapshot.Template().Spec))
	for _, pod := range p.Snapshot.Pods {
		timeout = max(timeout, rollout.StartAllowance(&pod.Spec))
	}
	return timeout
}
