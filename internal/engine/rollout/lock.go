package rollout

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// AnnotationLeader holds the record of client-go's older ConfigMap lock.
const AnnotationLeader = "control-plane.alpha.kubernetes.io/leader"

// maxIdentityLength is far above the length of any real holder identity. A lock with a longer identity counts as not held.
const maxIdentityLength = 512

// Lock is a leader lock that somebody holds. Anybody who can edit its namespace can forge one.
type Lock struct {
	v1alpha1.LockReference

	UID             types.UID
	ResourceVersion string
	CreatedAt       time.Time
	AcquiredAt      time.Time

	// Owner is the holder of a leader-for-life lock, which lasts until that pod's object is gone.
	Owner types.UID

	// HasFinalizers is true if the lock's object would outlive its deletion.
	HasFinalizers bool

	// Identity is the holder of a lock that expires Duration after the last renewal.
	Identity  string
	Duration  time.Duration
	RenewedAt time.Time

	// Contested is true if Identity could also belong to a pod of another workload.
	Contested bool
}

// ForLife reports whether the lock never expires.
func (l Lock) ForLife() bool { return l.Owner != "" }

// Live reports whether the lock has not expired.
func (l Lock) Live(clock *Clock) bool {
	return l.ForLife() || !clock.Reached(l.RenewedAt.Add(l.Duration))
}

func lockOf(kind v1alpha1.LockKind, object metav1.Object) Lock {
	return Lock{
		LockReference:   v1alpha1.LockReference{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()},
		UID:             object.GetUID(),
		ResourceVersion: object.GetResourceVersion(),
		CreatedAt:       object.GetCreationTimestamp().Time,
		HasFinalizers:   len(object.GetFinalizers()) > 0,
	}
}

// LeaseLock reads a Lease.
func LeaseLock(lease *coordinationv1.Lease) (lock Lock, held bool) {
	lock = lockOf(v1alpha1.LockLease, lease)
	lock.Identity = ptr.Deref(lease.Spec.HolderIdentity, "")
	lock.Duration = seconds(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))
	lock.AcquiredAt = ptr.Deref(lease.Spec.AcquireTime, metav1.MicroTime{}).Time
	lock.RenewedAt = ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time
	return lock, lock.Identity != "" && len(lock.Identity) <= maxIdentityLength
}

// ConfigMapLock reads a ConfigMap's metadata as either kind of ConfigMap lock.
//
// A leader-for-life lock has no labels and one owner, which is a pod and not its controller. Other ConfigMaps that
// pods own rarely look like that. If the guard names the lock, the pod may be its controller and it may have labels.
func ConfigMapLock(configMap metav1.Object, named bool) (lock Lock, held bool) {
	lock = lockOf(v1alpha1.LockConfigMap, configMap)
	if text, annotated := configMap.GetAnnotations()[AnnotationLeader]; annotated {
		var record struct {
			HolderIdentity       string    `json:"holderIdentity"`
			LeaseDurationSeconds int32     `json:"leaseDurationSeconds"`
			AcquireTime          time.Time `json:"acquireTime"`
			RenewTime            time.Time `json:"renewTime"`
		}
		err := json.Unmarshal([]byte(text), &record)
		lock.Identity, lock.Duration = record.HolderIdentity, seconds(record.LeaseDurationSeconds)
		lock.AcquiredAt, lock.RenewedAt = record.AcquireTime, record.RenewTime
		return lock, err == nil && lock.Identity != "" && len(lock.Identity) <= maxIdentityLength
	}
	owners := configMap.GetOwnerReferences()
	if len(owners) != 1 || owners[0].Kind != "Pod" || !named && (ptr.Deref(owners[0].Controller, false) || len(configMap.GetLabels()) > 0) {
		return lock, false
	}
	lock.Owner, lock.AcquiredAt = owners[0].UID, configMap.GetCreationTimestamp().Time
	return lock, lock.ForLife()
}

// Lock finds a lock that is held.
func (s Snapshot) Lock(reference *v1alpha1.LockReference) (Lock, bool) {
	if i := slices.IndexFunc(s.Locks, func(lock Lock) bool { return reference != nil && lock.LockReference == *reference }); i >= 0 {
		return s.Locks[i], true
	}
	return Lock{}, false
}

// Claimants returns the workload's pods that may be a lock's holder. A finished pod counts only
// if no other does.
func (s Snapshot) Claimants(lock Lock) []Pod {
	claimants := s.PodsWhere(func(pod Pod) bool {
		if lock.ForLife() {
			return pod.UID == lock.Owner && pod.Namespace == lock.Namespace
		}
		return pod.AnswersTo(lock.Identity)
	})
	if living := slices.DeleteFunc(slices.Clone(claimants), Pod.Finished); len(living) > 0 {
		return living
	}
	return claimants
}

// Holder returns the one pod that holds a lock, if it is the workload's and there is no doubt.
func (s Snapshot) Holder(lock Lock) (Pod, bool) {
	if claimants := s.Claimants(lock); len(claimants) == 1 && !lock.Contested {
		return claimants[0], true
	}
	return Pod{}, false
}

// Leader returns the active pod of a revision that holds a lock.
func (s Snapshot) Leader(reference *v1alpha1.LockReference, revision string) (leader Pod, leads bool) {
	lock, held := s.Lock(reference)
	if !held {
		return Pod{}, false
	}
	// Several pods may share the identity. If they are all of this revision, the revision leads.
	claimants := s.Claimants(lock)
	if len(claimants) == 0 || lock.Contested || slices.ContainsFunc(claimants, func(pod Pod) bool { return pod.Revision != revision || !pod.Active() }) {
		return Pod{}, false
	}
	return claimants[max(0, slices.IndexFunc(claimants, Pod.Ready))], true
}

// Proven reports whether a pod has been Ready, and without a restart, for long enough to show that
// it works. For a lock's holder, only the time since leadingSince counts.
func (s Snapshot) Proven(pod Pod, leadingSince time.Time, clock *Clock) bool {
	return pod.SteadyFor(pod.SettleTime(s.Workload.MinReady()), leadingSince, clock)
}

// SteadyFor reports whether the pod has been Ready, and without a restart, for d after notBefore.
func (p Pod) SteadyFor(d time.Duration, notBefore time.Time, clock *Clock) bool {
	return p.Active() && p.Ready() && !p.NodeUnreachable && clock.Reached(Latest(p.SteadySince(), notBefore).Add(d))
}

// NamesProcess reports whether the lock's holder identity names the given pod, or equals an
// identity that was seen earlier and is unique to one process.
func (l Lock) NamesProcess(podName, identity string) bool {
	return IdentityNames(l.Identity, podName) || l.Identity == identity && IdentityIsUnique(identity)
}

// CanBeFreedAfter reports whether a handover may clear the lock once its holder is gone. That needs
// a Lease in the holder's namespace, with an identity that no other pod could have.
func (l Lock) CanBeFreedAfter(holder Pod) bool {
	return l.Kind == v1alpha1.LockLease && l.Namespace == holder.Namespace && l.NamesProcess(holder.Name, l.Identity)
}

// OwnerlessLock is an empty ConfigMap that may be a leader-for-life lock which has lost its owner.
type OwnerlessLock struct {
	Name      string
	CreatedAt time.Time
}

// HasNoOwner reports whether a ConfigMap looks like a leader-for-life lock that has lost its owner. The
// name must end in -lock, as is the convention, unless the guard names the lock.
func HasNoOwner(configMap metav1.Object, named bool) bool {
	_, expires := configMap.GetAnnotations()[AnnotationLeader]
	return !expires && len(configMap.GetOwnerReferences()) == 0 && (named || strings.HasSuffix(configMap.GetName(), "-lock"))
}
