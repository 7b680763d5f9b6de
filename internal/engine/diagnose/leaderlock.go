package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/cause"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// leaderLockDetector finds a lock that an old pod holds while a new pod runs and fails to become Ready.
func leaderLockDetector() Detector {
	return Detector{
		Type: v1alpha1.FindingLeaderLock, Kinds: []v1alpha1.WorkloadKind{v1alpha1.KindDeployment, v1alpha1.KindStatefulSet},
		Needs: rollout.InputLocks, ReadsWholeObjects: true, Traits: Traits{AboutRollout: true}, Detect: Input.leaderLock,
	}
}

// lockEvidence says how certain it is that new pods wait for a lock. A bad release looks much the
// same, and in a bad release the old pod is the only pod that works.
type lockEvidence int

// The degrees of evidence, weakest first.
const (
	// noWait is a lock for which the new pods do not wait.
	noWait lockEvidence = iota
	// holderAmbiguous is a lock whose identity fits several pods.
	holderAmbiguous
	// waitUnproven is a lock that may have nothing to do with the failure.
	waitUnproven
	// waitProven is enough to act on.
	waitProven
)

// lockWait is a lock, its holder, and the evidence that new pods wait for it.
type lockWait struct {
	lock     rollout.Lock
	holder   rollout.Pod
	evidence lockEvidence
	// byLog is true if only the waiter's log proves the wait.
	byLog bool
}

func (in Input) leaderLock() []Finding {
	if in.found(v1alpha1.FindingSplitBrain) {
		return nil // A new pod that leads under its own lock is not waiting for the old lock.
	}
	if undone := in.undone(); undone != nil && undone.Lock != nil {
		if findings := in.undoneLeaderLock(undone); findings != nil {
			return findings
		}
	}
	waiter, waiting := in.waiter()
	if !waiting || !in.overlapping() {
		return nil
	}
	var best lockWait
	for _, lock := range in.consideredLocks() {
		// With equal evidence, prefer a lock that never expires, because it is the likelier cause.
		if wait := in.lockWait(lock, waiter); wait.evidence > best.evidence || wait.evidence == best.evidence && lock.ForLife() && !best.lock.ForLife() {
			best = wait
		}
	}
	if best.evidence == noWait {
		return nil
	}
	finding := in.lockFinding(best)
	finding.Waiter, finding.Health = waiter.Name, in.Clock.Health(waiter)
	finding.Since, finding.Unwatched = finding.Health.Since, best.byLog
	if best.byLog {
		cause.Append(finding.Cause, "The new pod's log shows that it waits for the lock.")
	}
	if best.evidence != waitProven {
		finding.Cause, finding.Culprit = nil, waiter
	}
	finding.Summary = fmt.Sprintf("New pod %s does not become Ready while old pod %s holds %s.", waiter.Name, best.holder.Name, best.lock)
	if best.evidence == holderAmbiguous {
		finding.Summary = fmt.Sprintf("New pod %s does not become Ready while %s is held, perhaps by old pod %s.", waiter.Name, best.lock, best.holder.Name)
	}
	return []Finding{finding}
}

func (in Input) overlapping() bool {
	if in.Deployment() != nil {
		return in.Deployment().Overlapping()
	}
	return in.StatefulSet().Predictable()
}

// consideredLocks returns the lock that the guard names, or else the locks of the workload's namespace.
func (in Input) consideredLocks() []rollout.Lock {
	return slices.DeleteFunc(slices.Clone(in.Locks), func(lock rollout.Lock) bool {
		if named := in.Policy.Lock; named != nil {
			return lock.LockReference != *named
		}
		return lock.Namespace != in.Workload.GetNamespace()
	})
}

// waiter returns the new pod that has waited longest. It finds none if any new pod is Ready or
// fails for another reason, because then the lock is not the problem.
func (in Input) waiter() (waiter rollout.Pod, found bool) {
	for _, pod := range in.TargetPods() {
		health := in.Clock.Health(pod)
		switch {
		case pod.NodeUnreachable:
		case pod.Ready() || failsWithoutTheLock(pod, health):
			return rollout.Pod{}, false
		case pod.Launched() && (in.beingRepaired(v1alpha1.FindingLeaderLock) || in.stuckFor(pod)) &&
			(!found || health.Since.Before(in.Clock.Health(waiter).Since)):
			waiter, found = pod, true
		}
	}
	return waiter, found
}

// failsWithoutTheLock reports whether a pod fails before it could ask for a lock, or for lack of memory.
func failsWithoutTheLock(pod rollout.Pod, health rollout.Health) bool {
	return pod.OutOfMemory() || !pod.Launched() && health.Broken()
}

func (in Input) lockWait(lock rollout.Lock, waiter rollout.Pod) lockWait {
	old, claimants := in.OldPods(), in.Claimants(lock)
	i := slices.IndexFunc(claimants, func(pod rollout.Pod) bool { return slices.ContainsFunc(old, pod.Is) })
	if i < 0 {
		return lockWait{}
	}
	holder := claimants[i]
	others := slices.DeleteFunc(old, func(pod rollout.Pod) bool { return slices.ContainsFunc(claimants, pod.Is) })
	if slices.ContainsFunc(others, rollout.Pod.Ready) || readyWellBefore(holder, lock) {
		return lockWait{} // This program does not need the lock to be Ready.
	}

	candidates := in.lockContainers(holder, lock)
	if len(candidates) > 0 && !slices.ContainsFunc(candidates, func(name string) bool { return !waiter.ContainerReady(name) }) {
		return lockWait{} // Only a sidecar or a readiness gate keeps the pod from being Ready.
	}

	wait := lockWait{lock: lock, holder: holder, evidence: waitUnproven}
	standbysWait := slices.ContainsFunc(others, func(pod rollout.Pod) bool { return pod.Revision == holder.Revision && in.standsBy(pod) })
	switch _, certain := in.Holder(lock); {
	case !certain:
		wait.evidence = holderAmbiguous
	case lock.Namespace != holder.Namespace:
		wait.evidence = waitUnproven // Whoever can edit that namespace could have forged it.
	case len(candidates) > 0 && waiter.ContainerReady(candidates[0]):
		wait.evidence = waitUnproven // The container that most likely asks for the lock is Ready without it.
	case in.Policy.Lock != nil:
		wait.evidence = waitProven
	case in.Read.Has(rollout.InputWholeObjects) && !HasSameProbes(holder, waiter, in.Clock.Now()):
		wait.evidence = waitUnproven // A probe that the release has changed explains the same symptom.
	case in.waits(waiter) && (lock.ForLife() || standbysWait):
		wait.evidence = waitProven
	case in.Policy.ExtendedEvidence() && in.logShowsWait(waiter, holder, lock):
		wait.evidence, wait.byLog = waitProven, true
	}
	return wait
}

// waits reports whether a pod behaves like a waiter: it keeps running, unless a probe kills it.
func (in Input) waits(pod rollout.Pod) bool {
	return pod.Launched() && !pod.NodeUnreachable && !pod.OutOfMemory() && !pod.ExitsByItself(in.Clock)
}

// standsBy reports whether a pod is a standby, as opposed to a pod that is still starting or that worked and then failed.
func (in Input) standsBy(pod rollout.Pod) bool {
	return in.waits(pod) && !pod.WasEverReady() && in.stuckFor(pod)
}

func readyWellBefore(holder rollout.Pod, lock rollout.Lock) bool {
	const margin = 5 * time.Second
	return holder.Ready() && holder.ReadinessSince().Add(margin).Before(lock.AcquiredAt)
}
