package plan

import (
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// A Lease outlives its holder by its duration, counted by each waiter from when it starts to
// watch. A waiter that its probe kills sooner never leads. So a handover frees a Lease whose
// holder it has seen go or end, and no other: freeing one under a live holder makes two leaders.

// watchPods brings the list of watched pods up to date, with the claimants of Leases first.
func (p planner) watchPods(remedy *v1alpha1.Remedy) {
	handover := remedy.Handover
	var claimants, others []v1alpha1.WatchedPod
	for _, watched := range handover.Pods {
		if _, present := p.Snapshot.PodWithUID(watched.UID); !present && slices.ContainsFunc(p.ownLeases(), namesPod(watched)) {
			claimants = append(claimants, watched)
		}
	}
	lock, _ := p.Snapshot.Lock(handover.Lock)
	holder, held := p.Snapshot.Holder(lock)
	for _, pod := range p.Snapshot.Pods {
		watched := v1alpha1.WatchedPod{Name: pod.Name, UID: pod.UID}
		if i := slices.IndexFunc(handover.Pods, func(w v1alpha1.WatchedPod) bool { return w.UID == pod.UID }); i >= 0 {
			watched = handover.Pods[i]
		}
		watched.Lost, watched.Orderly = pod.NodeUnreachable, (!pod.Active() || p.doomed(pod)) && !pod.Forced()
		// A terminating pod's namesake could have taken the lock between the two reads.
		if held && holder.Is(pod) && !pod.Terminating() {
			watched.Identity = lock.Identity
		}
		p.countCrashes(remedy, &watched, pod)
		switch {
		case slices.ContainsFunc(p.ownLeases(), namesPod(watched)) || held && holder.Is(pod):
			claimants = append(claimants, watched)
		case handover.Lock != nil:
			others = append(others, watched)
		}
		handover.InitSeconds = max(handover.InitSeconds, bounded(int(pod.InitTime().Seconds())))
	}
	all := slices.Concat(claimants, others)
	handover.Pods = all[:min(len(all), v1alpha1.MaxWatchedPods)]
}

func (p planner) ownLeases() []rollout.Lock {
	return slices.DeleteFunc(slices.Clone(p.Snapshot.Locks), func(lock rollout.Lock) bool { return !p.isOwnLease(lock) })
}

func (p planner) isOwnLease(lock rollout.Lock) bool {
	return lock.Kind == v1alpha1.LockLease && lock.Namespace == p.Guard.Namespace
}

func namesPod(pod v1alpha1.WatchedPod) func(rollout.Lock) bool {
	return func(lock rollout.Lock) bool {
		return rollout.IdentityNames(lock.Identity, pod.Name) || sameProcess(lock, pod)
	}
}

func sameProcess(lock rollout.Lock, pod v1alpha1.WatchedPod) bool {
	return lock.Identity == pod.Identity && rollout.IdentityIsUnique(lock.Identity)
}

// canFree reports whether freeLease would free a lock once its holder is gone.
func (p planner) canFree(lock rollout.Lock, holder rollout.Pod) bool {
	return p.isOwnLease(lock) && namesPod(v1alpha1.WatchedPod{Name: holder.Name, Identity: lock.Identity})(lock)
}

// strandedLeases returns the Leases that name a pod which this remedy has seen go, or a process
// that has ended.
func (p planner) strandedLeases(handover *v1alpha1.Handover) []rollout.Lock {
	return slices.DeleteFunc(p.ownLeases(), func(lock rollout.Lock) bool {
		if holder, held := p.Snapshot.Holder(lock); held && p.killedSinceRenewal(lock, holder) {
			return false
		}
		// A StatefulSet's next pod has the same name, and may be the one that the Lease means.
		hasNamesake := len(p.Snapshot.Claimants(lock)) > 0
		return !slices.ContainsFunc(handover.Pods, func(watched v1alpha1.WatchedPod) bool {
			_, present := p.Snapshot.PodWithUID(watched.UID)
			return !present && !watched.Lost && (sameProcess(lock, watched) || namesPod(watched)(lock) && !hasNamesake)
		})
	})
}

// killedSinceRenewal covers a waiter that takes the Lease just as its liveness probe kills it.
func (planner) killedSinceRenewal(lock rollout.Lock, holder rollout.Pod) bool {
	return rollout.IdentityIsUnique(lock.Identity) && holder.Active() && !holder.Ready() && !holder.NodeUnreachable &&
		holder.AllExitedSince(lock.RenewedAt.Truncate(time.Second))
}

// silent reports whether a Lease has missed a renewal. A pod that somebody force-deleted is gone
// from the API while its process still runs. The Lease does not say how often it is renewed: most
// holders do so within a fifth of its duration, and the slowest known within a third.
func (p planner) silent(lock rollout.Lock, handover *v1alpha1.Handover) bool {
	wait := lock.Duration / 2
	if slices.ContainsFunc(handover.Pods, func(watched v1alpha1.WatchedPod) bool { return watched.Orderly && namesPod(watched)(lock) }) {
		wait = lock.Duration / 5
	}
	return p.clock.Reached(lock.RenewedAt.Add(wait))
}

// expiryWait returns how long the heirs must watch a lock that this remedy will not free.
func (p planner) expiryWait(handover *v1alpha1.Handover, heirs string) time.Duration {
	const longest = 10 * time.Minute // The duration could be forged.
	lock, _ := p.Snapshot.Lock(handover.Lock)
	_, inherited := p.Snapshot.Leader(handover.Lock, heirs)
	if inherited || slices.ContainsFunc(p.strandedLeases(handover), func(l rollout.Lock) bool { return l.UID == lock.UID }) {
		return 0
	}
	return min(max(lock.Duration, 0), longest)
}

func (p planner) freeLease(handover *v1alpha1.Handover) Effect {
	for _, lock := range p.strandedLeases(handover) {
		if p.silent(lock, handover) {
			return FreeLease{Lease: pinLock(lock)}
		}
	}
	return nil
}

func pinLock(lock rollout.Lock) Object {
	return Object{Name: lock.Name, UID: lock.UID, ResourceVersion: lock.ResourceVersion}
}

// leaseAboutToStrand reports whether a Lease's holder is going, or has only just gone.
func (p planner) leaseAboutToStrand(handover *v1alpha1.Handover) bool {
	return len(p.strandedLeases(handover)) > 0 || slices.ContainsFunc(p.ownLeases(), func(lock rollout.Lock) bool {
		holder, held := p.Snapshot.Holder(lock)
		return held && !holder.NodeUnreachable && (holder.Terminating() || p.doomed(holder))
	})
}

// doomed reports whether a pod's ReplicaSet has been scaled to zero, and has yet to delete it.
func (p planner) doomed(pod rollout.Pod) bool {
	return p.Snapshot.Deployment != nil && pod.Active() && replicasOf(p.Snapshot.Deployment.Set(pod.Revision)) == 0
}
