package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// LockEvidence says how sure it is that new pods wait for a lock. From outside, a bad release
// looks much the same, and there the old pod is the only copy that works.
type LockEvidence int

// The degrees of evidence, weakest first.
const (
	// HolderAmbiguous is a lock whose identity fits several pods.
	HolderAmbiguous LockEvidence = iota
	// WaitUnproven is a lock that may have nothing to do with the failure.
	WaitUnproven
	// WaitProven is enough to act on.
	WaitProven
	// Retaken is a lock or resource that the waiter of an undone revision has got by itself.
	Retaken
)

// leaderLock finds a lock that an old pod holds while a new pod runs and fails to become Ready.
func (e examination) leaderLock() []Finding {
	if undone := e.undone(); undone != nil && undone.Lock != nil {
		if findings := e.undoneLeaderLock(undone); findings != nil {
			return findings
		}
	}
	waiter, waiting := e.waiter()
	if !waiting || !e.overlapping() {
		return nil
	}
	var best []Finding
	for _, lock := range e.consideredLocks() {
		finding, found := e.lockWait(lock, waiter)
		if found && (best == nil || outranks(finding, best[0])) {
			best = []Finding{finding}
		}
	}
	return best
}

// outranks prefers the stronger evidence, and then the lock that never expires.
func outranks(a, b Finding) bool {
	return a.LockEvidence > b.LockEvidence || a.LockEvidence == b.LockEvidence && a.Lock.ForLife() && !b.Lock.ForLife()
}

func (e examination) overlapping() bool {
	if e.Deployment != nil {
		return e.Deployment.Overlapping()
	}
	return e.StatefulSet.Predictable()
}

// consideredLocks are the one that the guard names, or else those of its own namespace.
func (e examination) consideredLocks() []rollout.Lock {
	return slices.DeleteFunc(slices.Clone(e.Locks), func(lock rollout.Lock) bool {
		if named := e.policy.LeaderLock.Lock; named != nil {
			return lock.LockReference != *named
		}
		return lock.Namespace != e.Workload().GetNamespace()
	})
}

// waiter returns the new pod that has waited longest, unless some new pod shows that the lock is
// not what they lack.
func (e examination) waiter() (waiter rollout.Pod, found bool) {
	for _, pod := range e.TargetPods() {
		health := e.clock.Health(pod)
		switch {
		case pod.NodeUnreachable:
		case pod.Ready() || failsWithoutTheLock(pod, health):
			return rollout.Pod{}, false
		case pod.Launched() && (e.beingRepaired(v1alpha1.FindingLeaderLock) || e.stuckFor(health)) &&
			(!found || health.Since.Before(e.clock.Health(waiter).Since)):
			waiter, found = pod, true
		}
	}
	return waiter, found
}

// failsWithoutTheLock reports whether a pod fails before it could ask for a lock, or for lack of memory.
func failsWithoutTheLock(pod rollout.Pod, health rollout.Health) bool {
	return pod.OutOfMemory() || !pod.Launched() && health.Broken()
}

func (e examination) lockWait(lock rollout.Lock, waiter rollout.Pod) (Finding, bool) {
	old, claimants := e.OldPods(), e.Claimants(lock)
	i := slices.IndexFunc(claimants, func(pod rollout.Pod) bool { return slices.ContainsFunc(old, pod.Is) })
	if i < 0 {
		return Finding{}, false
	}
	holder := claimants[i]
	others := slices.DeleteFunc(old, func(pod rollout.Pod) bool { return slices.ContainsFunc(claimants, pod.Is) })
	if slices.ContainsFunc(others, rollout.Pod.Ready) || readyWellBefore(holder, lock) {
		return Finding{}, false // This program does not need the lock to be Ready.
	}

	candidates := lockContainers(e.Template(), holder, lock)
	if len(candidates) > 0 && !slices.ContainsFunc(candidates, func(name string) bool { return !waiter.ContainerReady(name) }) {
		return Finding{}, false // Only a sidecar or a readiness gate keeps the pod from being Ready.
	}

	finding := e.lockFinding(lock, holder, waiter)
	standbysWait := slices.ContainsFunc(others, func(pod rollout.Pod) bool { return pod.Revision == holder.Revision && e.standsBy(pod) })
	switch _, certain := e.Holder(lock); {
	case !certain:
		finding.LockEvidence = HolderAmbiguous
		finding.Summary = fmt.Sprintf("New pod %s does not become Ready while %s is held, perhaps by old pod %s.", waiter.Name, lock, holder.Name)
	case lock.Namespace != holder.Namespace:
		finding.LockEvidence = WaitUnproven // Whoever can edit that namespace could have forged it.
	case len(candidates) > 0 && waiter.ContainerReady(candidates[0]):
		finding.LockEvidence = WaitUnproven // The container that most likely asks for the lock is Ready without it.
	case e.policy.LeaderLock.Lock != nil || e.waits(waiter) && (lock.ForLife() || standbysWait):
		finding.LockEvidence = WaitProven
	}
	return finding, true
}

// waits reports whether a pod behaves like a waiter: it runs until a probe kills it, if one does.
func (e examination) waits(pod rollout.Pod) bool {
	return pod.Launched() && !pod.NodeUnreachable && !pod.OutOfMemory() && !pod.ExitsByItself(e.clock)
}

// standsBy tells a standby from a pod that is only starting, or that worked and has fallen ill.
func (e examination) standsBy(pod rollout.Pod) bool {
	return e.waits(pod) && !pod.WasEverReady() && e.stuckFor(e.clock.Health(pod))
}

func readyWellBefore(holder rollout.Pod, lock rollout.Lock) bool {
	const margin = 5 * time.Second
	return holder.Ready() && holder.ReadinessSince().Add(margin).Before(lock.AcquiredAt)
}

func (e examination) lockFinding(lock rollout.Lock, holder, waiter rollout.Pod) Finding {
	health := e.clock.Health(waiter)
	return Finding{
		Type:         v1alpha1.FindingLeaderLock,
		Pod:          holder,
		Waiter:       waiter.Name,
		Health:       health,
		Since:        health.Since,
		Held:         lock.String(),
		Lock:         &lock,
		LockEvidence: WaitUnproven,
		Summary:      fmt.Sprintf("New pod %s does not become Ready while old pod %s holds %s.", waiter.Name, holder.Name, lock),
		Cure:         e.lockCure(lock),
	}
}

// lockCure offers a change of strategy only where that is enough. A waiter that its probe kills
// before the lock expires would never lead, even with the old pod gone.
func (e examination) lockCure(lock rollout.Lock) string {
	const probes = "make the program pass its probes while it waits for the lock."
	diesWaiting := !lock.ForLife() && slices.ContainsFunc(e.TargetPods(), func(pod rollout.Pod) bool { return pod.KilledWithin(lock.Duration) })
	if e.Deployment == nil || diesWaiting {
		return "To end this for good, " + probes
	}
	return "To end this for good, " + cureOldFirst + ", or " + probes
}

// undoneLeaderLock keeps the finding open after an undo: the failed revision's waiter comes back,
// and takes the lock if the old leader ever lets go.
func (e examination) undoneLeaderLock(undone *v1alpha1.Undone) []Finding {
	lock, _ := e.Lock(undone.Lock)
	finding := Finding{Type: v1alpha1.FindingLeaderLock, Since: undone.Since.Time, Held: undone.Lock.String(), Lock: &lock, Cure: e.lockCure(lock)}
	if leader, leads := e.Leader(undone.Lock, undone.Revision); leads {
		if e.Proven(leader, lock.AcquiredAt, e.clock) {
			return nil
		}
		finding.Pod, finding.Health, finding.LockEvidence = leader, e.clock.Health(leader), Retaken
		finding.Summary = fmt.Sprintf("Pod %s has taken %s, and its revision %s failed the last time that it led.", leader.Name, lock, undone.Revision)
		return []Finding{finding}
	}
	leader, leads := e.Leader(undone.Lock, undone.Fallback)
	if !leads || slices.ContainsFunc(e.TargetPods(), func(pod rollout.Pod) bool { return pod.OutOfMemory() || pod.Ready() }) {
		return nil
	}
	finding.Pod, finding.LockEvidence = leader, WaitProven
	finding.Summary = fmt.Sprintf("Old pod %s holds %s again, and the rollout of revision %s is stuck behind it.", leader.Name, lock, undone.Revision)
	return []Finding{finding}
}

func (e examination) undone() *v1alpha1.Undone {
	if undone := e.status.Undone; undone != nil && undone.Revision == e.Workload().TargetRevision() {
		return undone
	}
	return nil
}
