package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Each effect says here which pods it removes. An effect that does not say cannot be compiled, so
// none gets past the gate unchecked.

func (e EvictPod) removes(s rollout.Snapshot) []rollout.Pod  { return podPinned(s, e.Pod) }
func (e DeletePod) removes(s rollout.Snapshot) []rollout.Pod { return podPinned(s, e.Pod) }

func (e ScaleDown) removes(s rollout.Snapshot) []rollout.Pod {
	return podsBeyond(s, e.ReplicaSet, e.Replicas)
}

func (e Rescale) removes(s rollout.Snapshot) []rollout.Pod {
	return podsBeyond(s, e.ReplicaSet, e.Replicas)
}

func (e DeleteReplicaSet) removes(s rollout.Snapshot) []rollout.Pod {
	if set := s.Deployment.Set(e.ReplicaSet.Name); e.Orphan || set == nil || rollout.Frozen(set) {
		return nil // The pods of a frozen set stay for as long as its finalizer does.
	}
	return s.ActivePodsOf(e.ReplicaSet.Name)
}

func (e SetFinalizers) removes(s rollout.Snapshot) []rollout.Pod {
	set := s.Deployment.Set(e.ReplicaSet.Name)
	if set == nil || set.DeletionTimestamp == nil ||
		slices.Contains(e.Finalizers, v1alpha1.FinalizerUndo) || slices.Contains(e.Finalizers, metav1.FinalizerOrphanDependents) {
		return nil
	}
	return s.ActivePodsOf(set.Name)
}

func (StopController) removes(rollout.Snapshot) []rollout.Pod { return nil }
func (PutFence) removes(rollout.Snapshot) []rollout.Pod       { return nil }
func (DeleteFence) removes(rollout.Snapshot) []rollout.Pod    { return nil }
func (Nudge) removes(rollout.Snapshot) []rollout.Pod          { return nil }
func (DeleteSecrets) removes(rollout.Snapshot) []rollout.Pod  { return nil }
func (FreeLease) removes(rollout.Snapshot) []rollout.Pod      { return nil }
func (DeleteLease) removes(rollout.Snapshot) []rollout.Pod    { return nil }
func (SetOwners) removes(rollout.Snapshot) []rollout.Pod      { return nil }
func (RetryCreation) removes(rollout.Snapshot) []rollout.Pod  { return nil }
func (SetFields) removes(rollout.Snapshot) []rollout.Pod      { return nil }
func (Disown) removes(rollout.Snapshot) []rollout.Pod         { return nil }

func podPinned(s rollout.Snapshot, pinned Object) []rollout.Pod {
	return s.PodsWhere(func(pod rollout.Pod) bool { return pod.UID == pinned.UID })
}

// podsBeyond returns the pods among which a ReplicaSet chooses when it is scaled. It removes those
// that are not Ready first, and none at all while it is being deleted.
func podsBeyond(s rollout.Snapshot, pinned Object, replicas int32) []rollout.Pod {
	pods, set := s.ActivePodsOf(pinned.Name), s.Deployment.Set(pinned.Name)
	switch {
	case len(pods) <= int(replicas) || set.DeletionTimestamp != nil:
		return nil
	case s.ReadyPodsOf(set.Name) <= int(replicas):
		return slices.DeleteFunc(pods, rollout.Pod.Ready)
	default:
		return pods
	}
}
