package sim

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This file has the lock clients. To save time, a waiter does not poll while that could change nothing.
// wakeWaiters has it poll again, at some moment of its interval.

// tryLock reports whether the process has its lock, and sets the time of its next try.
func (p *podWorker) tryLock() bool {
	p.process.nextTry = never
	switch p.Workload {
	case LeaderForLife:
		return p.become()
	case Lease:
		return p.acquireOrRenew()
	default:
		return true
	}
}

// become follows leader.Become of operator-lib, for a program that may not delete pods.
func (p *podWorker) become() bool {
	if lock := get[*corev1.ConfigMap](p.world, lockName); lock != nil {
		return lock.OwnerReferences[0].Name == p.pod
	}
	lock := &corev1.ConfigMap{ObjectMeta: named(lockName)}
	lock.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: p.pod, UID: p.uid}}
	p.create(lock)
	return true
}

// acquireOrRenew follows client-go's leaderelection, with controller-runtime's timings. A waiter goes by
// its own clock, so it must itself have watched a Lease for the whole duration.
func (p *podWorker) acquireOrRenew() bool {
	const retryPeriod = 2 * time.Second
	process, lease := p.process, get[*coordinationv1.Lease](p.world, lockName)
	if lease == nil && p.NarrowRole {
		return false
	}
	holder := holderOf(lease)
	if holder != "" && holder != process.identity {
		if slices.ContainsFunc(p.workers, func(other *podWorker) bool { return other.process != nil && other.process.identity == holder }) {
			return false
		}
		if expires := max(process.firstTry, sinceStart(lease.Spec.RenewTime.Time)) + leaseDuration; p.now < expires {
			process.nextTry = expires + p.jitter(process.identity, 0, 2*retryPeriod)
			return false
		}
	}
	now := metav1.NewMicroTime(timeAt(p.now))
	next := &coordinationv1.Lease{ObjectMeta: named(lockName), Spec: coordinationv1.LeaseSpec{
		HolderIdentity: &process.identity, LeaseDurationSeconds: new(int32(leaseDuration / time.Second)), AcquireTime: &now, RenewTime: &now,
	}}
	if holder == process.identity {
		next.Spec.AcquireTime = lease.Spec.AcquireTime
	}
	if lease == nil {
		p.create(next)
	} else {
		next.ObjectMeta = lease.ObjectMeta
		p.store(next)
	}
	process.nextTry = p.now + retryPeriod
	return true
}

// wakeWaiters is called when a lock or a ConfigMap may have come within reach.
func (w *world) wakeWaiters() {
	for _, p := range w.workers {
		switch process := p.process; {
		case process == nil:
			p.task.wakeAt(max(p.startAt, w.now+w.jitter(p.task.name, time.Second, 12*time.Second)))
		case !p.leads() && w.now >= process.firstTry:
			interval := 4 * time.Second
			if w.Workload == LeaderForLife { // Its interval doubles, up to this.
				interval = min(w.now-process.firstTry+time.Second, 16*time.Second)
			}
			process.nextTry = min(process.nextTry, w.now+w.jitter(p.pod, 0, interval))
			p.task.wakeAt(process.nextTry)
		}
	}
}

// holderOf returns who holds a lock, or "" for any other object.
func holderOf(object client.Object) string {
	switch lock := object.(type) {
	case *coordinationv1.Lease:
		if lock != nil {
			return ptr.Deref(lock.Spec.HolderIdentity, "")
		}
	case *corev1.ConfigMap:
		if len(lock.OwnerReferences) > 0 {
			return string(lock.OwnerReferences[0].UID)
		}
	}
	return ""
}
