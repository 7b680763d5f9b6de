package handover

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// A Lease outlives its holder by the Lease's duration, which each waiter counts from when it starts
// to watch. A waiter that its probe kills sooner never leads. So a handover frees a Lease, but only
// if it has seen the holder go or end, because freeing a live holder's Lease would make two leaders.

// WatchPods brings the list of watched pods up to date, with the claimants of Leases first.
func (h Handover) WatchPods(what Held) {
	var claimants, others []v1alpha1.WatchedPod
	for _, watched := range h.State.Pods {
		if _, present := h.PodWithUID(watched.UID); !present && slices.ContainsFunc(h.ownLeases(), namesPod(watched)) {
			claimants = append(claimants, watched)
		}
	}
	lock, _ := h.Lock(h.State.Lock)
	holder, held := h.Holder(lock)
	for _, pod := range h.Pods {
		watched := v1alpha1.WatchedPod{Name: pod.Name, UID: pod.UID}
		if i := slices.IndexFunc(h.State.Pods, func(w v1alpha1.WatchedPod) bool { return w.UID == pod.UID }); i >= 0 {
			watched = h.State.Pods[i]
		}
		watched.Lost, watched.Orderly = pod.NodeUnreachable, (!pod.Active() || h.ScaledToZero(pod)) && !pod.Forced()
		// Skip a terminating pod, because a new pod of the same name could have taken the lock between the two reads.
		if held && holder.Is(pod) && !pod.Terminating() {
			watched.Identity = lock.Identity
		}
		what.NoteExits(&watched, pod)
		switch {
		case slices.ContainsFunc(h.ownLeases(), namesPod(watched)) || held && holder.Is(pod):
			claimants = append(claimants, watched)
		case what.WaitersRun():
			others = append(others, watched)
		}
		h.State.InitSeconds = max(h.State.InitSeconds, Count(int(pod.InitTime().Seconds())))
	}
	all := slices.Concat(claimants, others)
	h.State.Pods = all[:min(len(all), v1alpha1.MaxWatchedPods)]
}

// NoteShutdown records that the remedy has just asked a pod to shut down in the ordinary way. A pod that exits at once may be gone
// before the next review. Without this record it would look force-deleted, and the remedy would wait for its Lease's whole duration.
func NoteShutdown(remedy *v1alpha1.Remedy, effect effects.Effect) {
	var leaving types.UID
	switch e := effect.(type) {
	case effects.EvictPod:
		leaving = e.Pod.UID
	case effects.DeletePod:
		leaving = e.Pod.UID
	case effects.ScaleDown:
		wasThere := slices.ContainsFunc(e.IfEvictable, func(pod effects.Object) bool { return pod.UID == remedy.PodUID })
		if wasThere && e.Replicas == 0 && e.ReplicaSet.Name == remedy.Evidence.PodRevision {
			leaving = remedy.PodUID
		}
	}
	for i, watched := range remedy.Handover.Pods {
		if watched.UID == leaving && leaving != "" {
			remedy.Handover.Pods[i].Orderly = true
		}
	}
}

func (h Handover) ownLeases() []rollout.Lock {
	return slices.DeleteFunc(slices.Clone(h.Locks), func(lock rollout.Lock) bool { return !h.isOwnLease(lock) })
}

func (h Handover) isOwnLease(lock rollout.Lock) bool {
	return lock.Kind == v1alpha1.LockLease && lock.Namespace == h.Guard.Namespace
}

func namesPod(pod v1alpha1.WatchedPod) func(rollout.Lock) bool {
	return func(lock rollout.Lock) bool {
		return lock.NamesProcess(pod.Name, pod.Identity)
	}
}

func sameProcess(lock rollout.Lock, pod v1alpha1.WatchedPod) bool {
	return lock.Identity == pod.Identity && rollout.IdentityIsUnique(lock.Identity)
}

// abandonedLeases returns the Leases that name a pod which this remedy has seen go, or a process
// that has ended.
func (h Handover) abandonedLeases() []rollout.Lock {
	return slices.DeleteFunc(h.ownLeases(), func(lock rollout.Lock) bool {
		if holder, held := h.Holder(lock); held && killedSinceRenewal(lock, holder) {
			return false
		}
		// A StatefulSet's next pod has the same name, so the Lease may belong to that pod.
		hasNamesake := len(h.Claimants(lock)) > 0
		return !slices.ContainsFunc(h.State.Pods, func(watched v1alpha1.WatchedPod) bool {
			_, present := h.PodWithUID(watched.UID)
			return !present && !watched.Lost && (sameProcess(lock, watched) || namesPod(watched)(lock) && !hasNamesake)
		})
	})
}

// killedSinceRenewal reports whether the holder's process has ended since it last renewed the Lease.
// A waiter can take the Lease just as its liveness probe kills it.
func killedSinceRenewal(lock rollout.Lock, holder rollout.Pod) bool {
	return rollout.IdentityIsUnique(lock.Identity) && holder.Active() && !holder.Ready() && !holder.NodeUnreachable &&
		holder.AllExitedSince(lock.RenewedAt.Truncate(time.Second))
}

// missedRenewal reports whether a Lease's holder has stopped renewing it. A pod that somebody force-deleted is
// gone from the API while its process still runs, and some programs renew only just before the Lease expires.
// So the whole duration must pass, unless the kubelet was seen to end the process.
func (h Handover) missedRenewal(lock rollout.Lock) bool {
	wait := lock.Duration
	if holder, held := h.Holder(lock); held && killedSinceRenewal(lock, holder) {
		wait = lock.Duration / 2
	}
	if slices.ContainsFunc(h.State.Pods, func(watched v1alpha1.WatchedPod) bool { return watched.Orderly && namesPod(watched)(lock) }) {
		wait = lock.Duration / 5
	}
	return h.Clock.Reached(lock.RenewedAt.Add(wait))
}

// expiryWait returns how long the pods of a revision must watch a lock that this remedy will not free.
func (h Handover) expiryWait(revision string) time.Duration {
	const longest = 10 * time.Minute // The duration could be forged.
	lock, _ := h.Lock(h.State.Lock)
	_, inherited := h.Leader(h.State.Lock, revision)
	if inherited || h.IsAbandoned(lock) {
		return 0
	}
	return min(max(lock.Duration, 0), longest)
}

// IsAbandoned reports whether a lock is one of the abandonedLeases.
func (h Handover) IsAbandoned(lock rollout.Lock) bool {
	return slices.ContainsFunc(h.abandonedLeases(), func(abandoned rollout.Lock) bool { return abandoned.UID == lock.UID })
}

// FreeLease returns the write that frees a Lease whose holder has gone and has stopped renewing it, or nil.
func (h Handover) FreeLease() effects.Effect {
	for _, lock := range h.abandonedLeases() {
		if h.missedRenewal(lock) {
			return effects.FreeLease{Lease: effects.PinLock(lock)}
		}
	}
	return nil
}

// leaseHolderIsLeaving reports whether a Lease's holder is shutting down, or has only just gone.
func (h Handover) leaseHolderIsLeaving() bool {
	return len(h.abandonedLeases()) > 0 || slices.ContainsFunc(h.ownLeases(), func(lock rollout.Lock) bool {
		holder, held := h.Holder(lock)
		return held && !holder.NodeUnreachable && (holder.Terminating() || h.ScaledToZero(holder))
	})
}

// ScaledToZero reports whether a pod's ReplicaSet has been scaled to zero, and has yet to delete it.
func (h Handover) ScaledToZero(pod rollout.Pod) bool {
	return h.Deployment() != nil && pod.Active() && rollout.WantedPods(h.Deployment().Set(pod.Revision)) == 0
}
