// Package effects lists the changes that the guardian can make to a cluster. They are plain values,
// which package act carries out.
package effects

import (
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// Effect is one idempotent change, always in or for the guard's own namespace.
type Effect interface {
	// String describes the change for the log, as in "evict pod zk-0".
	String() string
	// Removes returns the pods that the change may remove, for the gate to check.
	Removes(rollout.Snapshot) []rollout.Pod
}

// Object pins the exact version of an object on which a decision was based.
type Object struct {
	Name            string
	UID             types.UID
	ResourceVersion string
}

// EvictPod removes a pod through the Eviction API, which honours PodDisruptionBudgets.
type EvictPod struct{ Pod Object }

// DeletePod removes a pod, with its usual grace period.
type DeletePod struct{ Pod Object }

// FreeLease clears the holder of a Lease. The Lease is not deleted, because a program that may
// update it but not create it would never have a leader again.
type FreeLease struct {
	keepsPods
	Lease Object
}

// CheckAccess changes nothing. It fails unless a ServiceAccount of the guard's namespace may do something.
type CheckAccess struct {
	keepsPods
	ServiceAccount string
	Access         authorizationv1.ResourceAttributes
}

// DeleteLease removes the guardian's own Lease, for an uninstall.
type DeleteLease struct {
	keepsPods
	Lease Object
}

// ScaleDown shrinks a ReplicaSet, but only if a dry run of an eviction succeeds for each pod in IfEvictable.
type ScaleDown struct {
	ReplicaSet  Object
	Replicas    int32
	IfEvictable []Object
}

// Rescale sets a ReplicaSet's size. It also sets the desired-replicas annotation, because the
// Deployment controller treats an outdated annotation as a request to scale.
type Rescale struct {
	ReplicaSet Object
	Replicas   int32
	Desired    int32
	// Owners, if set, replace the owner references in the same write.
	Owners []metav1.OwnerReference
}

// SetOwners replaces a ReplicaSet's owner references.
type SetOwners struct {
	keepsPods
	ReplicaSet Object
	Owners     []metav1.OwnerReference
}

// SetFinalizers replaces a ReplicaSet's finalizers.
type SetFinalizers struct {
	ReplicaSet Object
	Finalizers []string
}

// CreateReplicaSet creates the ReplicaSet of a preflight.
type CreateReplicaSet struct {
	keepsPods
	ReplicaSet *appsv1.ReplicaSet
}

// DeleteReplicaSet deletes a ReplicaSet. With Orphan, its pods stay. With PodsFirst, the garbage collector
// deletes them at once, even while a finalizer keeps the ReplicaSet.
type DeleteReplicaSet struct {
	ReplicaSet Object
	Orphan     bool
	PodsFirst  bool
}

// LabelFallback sets a ReplicaSet's label v1alpha1.LabelFallback. Without a Value, it removes the label.
type LabelFallback struct {
	keepsPods
	ReplicaSet Object
	Value      string
}

// RetryCreation annotates a ReplicaSet, so that the ReplicaSet controller syncs it at once. Without a
// Stamp, RetryCreation removes the annotation.
type RetryCreation struct {
	keepsPods
	ReplicaSet Object
	Stamp      string
}

// Nudge annotates a release's custom resource, so that its operator reconciles it at once.
type Nudge struct {
	keepsPods
	APIVersion, Resource string
	Owner                Object
	Stamp                string
}

// DeleteSecrets deletes as many of the Secrets as the installation's rate limit allows now.
type DeleteSecrets struct {
	keepsPods
	Secrets []Object
}

// StopController scales the guardian's own Deployment to zero, for an uninstall.
type StopController struct {
	keepsPods
	Deployment string
}

// PutFence creates a fence, or replaces the fence if ResourceVersion is set.
type PutFence struct {
	keepsPods
	Spec            v1alpha1.RolloutFenceSpec
	ResourceVersion string
}

// DeleteFence lifts a fence.
type DeleteFence struct {
	keepsPods
	Fence Object
}

// SetDeploymentStatus replaces a Deployment's conditions and its counts of pods.
type SetDeploymentStatus struct {
	keepsPods

	Deployment Object
	Status     appsv1.DeploymentStatus
}

// SetStatefulSetConditions replaces a StatefulSet's conditions.
type SetStatefulSetConditions struct {
	keepsPods

	StatefulSet Object
	Conditions  []appsv1.StatefulSetCondition
}

// First returns the first effect that is not nil.
func First(candidates ...Effect) Effect {
	for _, effect := range candidates {
		if effect != nil {
			return effect
		}
	}
	return nil
}

// Pin returns the present version of an object.
func Pin(object metav1.Object) Object {
	return Object{Name: object.GetName(), UID: object.GetUID(), ResourceVersion: object.GetResourceVersion()}
}

// PinLock is Pin for a lock.
func PinLock(lock rollout.Lock) Object {
	return Object{Name: lock.Name, UID: lock.UID, ResourceVersion: lock.ResourceVersion}
}
