// Package rollout is a read-only view of one workload, and predicts what Kubernetes will do with
// the workload. It wraps objects that may be shared with a cache: never modify them.
package rollout

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// Observation is all that is read for one guard.
type Observation struct {
	Snapshot

	Guard *v1alpha1.RolloutGuard
	// Peers are the other guards of the same workload.
	Peers []*v1alpha1.RolloutGuard
	// FailedGuards are the guards of the namespace that have a failed remedy in their history.
	FailedGuards []*v1alpha1.RolloutGuard
	// Namespace is the guard's Namespace, and ControllerNamespace the guardian's own.
	Namespace, ControllerNamespace metav1.ObjectMeta
}

// Snapshot is one workload at one moment.
type Snapshot struct {
	// Workload is nil if it does not exist.
	Workload Workload
	// Pods has only the pods whose controller references lead to the workload's UID, sorted by name.
	Pods []Pod
	// Preflight is read while the guard's remedy has a preflight.
	Preflight Preflight

	// Read says which of the fields below were read.
	Read Inputs
	// Budgets are the PodDisruptionBudgets of the namespace.
	Budgets []policyv1.PodDisruptionBudget
	// Locks are the namespace's leader locks, and the lock that the guard names. They are read after
	// the pods, so a pod that is missing from Pods cannot still take a lock that shows as free here.
	Locks []Lock
	// FreeLeases names the namespace's Leases that have no holder. They are read with the locks, while the guard has status.awaitedLease.
	FreeLeases []string
	// EmptyService is set if the workload has Ready pods, and its Service has no endpoint.
	EmptyService *EmptyService
	// Claims gives the access modes of the claims that the pods use, by name.
	Claims map[string][]corev1.PersistentVolumeAccessMode
	// MemberQuotas are the namespace's ResourceQuotas. They are read with the claims, before removing a StatefulSet's pod that has worked.
	MemberQuotas []*corev1.ResourceQuota
	// ClaimUsers are the pods outside a StatefulSet that could be working on an unready member's claim. They are read with the claims.
	ClaimUsers []corev1.Pod
	// Webhooks are the admission webhooks that a pod of the namespace serves, or may serve.
	Webhooks      []Webhook
	Prerequisites Prerequisites
	// Config has the ConfigMaps and Secrets that the working revisions read. An object is left out if it could not be read.
	Config map[Reference]ConfigObject
	// Release is nil if the workload belongs to no Helm release.
	Release *HelmRelease
	Fencing Fencing
	// OwnerlessLocks names the ConfigMaps that look like a leader-for-life lock whose owner was lost.
	OwnerlessLocks []OwnerlessLock
	Evidence       Evidence
}

// StatefulSet returns the workload if it is a StatefulSet, and otherwise nil.
func (s Snapshot) StatefulSet() *StatefulSet {
	set, _ := s.Workload.(*StatefulSet)
	return set
}

// Deployment returns the workload if it is a Deployment, and otherwise nil.
func (s Snapshot) Deployment() *Deployment {
	deployment, _ := s.Workload.(*Deployment)
	return deployment
}

// DaemonSet returns the workload if it is a DaemonSet, and otherwise nil.
func (s Snapshot) DaemonSet() *DaemonSet {
	set, _ := s.Workload.(*DaemonSet)
	return set
}

// Owner returns the workload if it is not a StatefulSet, Deployment or DaemonSet, and otherwise nil.
func (s Snapshot) Owner() *Owner {
	owner, _ := s.Workload.(*Owner)
	return owner
}

// PodNamed finds a pod by name.
func (s Snapshot) PodNamed(name string) (Pod, bool) {
	return s.FindPod(func(pod Pod) bool { return pod.Name == name })
}

// PodWithUID finds a pod by UID.
func (s Snapshot) PodWithUID(uid types.UID) (Pod, bool) {
	return s.FindPod(func(pod Pod) bool { return pod.UID == uid })
}

// FindPod returns the first pod that matches.
func (s Snapshot) FindPod(matches func(Pod) bool) (Pod, bool) {
	if i := slices.IndexFunc(s.Pods, matches); i >= 0 {
		return s.Pods[i], true
	}
	return Pod{}, false
}

// PodsWhere returns the pods that match.
func (s Snapshot) PodsWhere(matches func(Pod) bool) []Pod {
	var pods []Pod
	for _, pod := range s.Pods {
		if matches(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// TargetPods returns the active pods of the target revision.
func (s Snapshot) TargetPods() []Pod {
	return s.ActivePodsOf(s.Workload.TargetRevision())
}

// ReachableTargetPods returns the TargetPods on reachable nodes, since only their status can be trusted.
func (s Snapshot) ReachableTargetPods() []Pod {
	return slices.DeleteFunc(s.TargetPods(), func(pod Pod) bool { return pod.NodeUnreachable })
}

// ActivePodsOf returns the active pods of a revision.
func (s Snapshot) ActivePodsOf(revision string) []Pod {
	return s.PodsWhere(func(pod Pod) bool { return pod.Revision == revision && pod.Active() })
}

// ReadyPodsOf counts the active pods of a revision that are Ready.
func (s Snapshot) ReadyPodsOf(revision string) int {
	return len(s.PodsWhere(func(pod Pod) bool { return pod.Revision == revision && pod.Active() && pod.Ready() }))
}

// OldPods returns the active pods of every other revision.
func (s Snapshot) OldPods() []Pod {
	target := s.Workload.TargetRevision()
	return s.PodsWhere(func(pod Pod) bool { return pod.Revision != target && pod.Active() })
}

// Waiters returns the reachable pods of the target revision that are not Ready. A Recreate may restart those.
func (s Snapshot) Waiters() []Pod { return slices.DeleteFunc(s.ReachableTargetPods(), Pod.Ready) }
