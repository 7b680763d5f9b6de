package sim

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// This file follows pkg/controller/replicaset.

func (w *world) syncReplicaSets() {
	for _, set := range list[*appsv1.ReplicaSet](w) {
		if ofAPreflight(set) {
			w.syncPreflight(set)
		} else if size(set) != 0 || set.Status.Replicas != 0 || set.Status.ObservedGeneration != set.Generation {
			w.syncReplicaSet(set)
		}
	}
}

func (w *world) syncReplicaSet(set *appsv1.ReplicaSet) {
	if set.DeletionTimestamp != nil {
		w.syncReplicaSetStatus(set, w.activePodsOf(set), "")
		return
	}
	for _, pod := range w.pods() {
		if hash := appsv1.DefaultDeploymentUniqueLabelKey; len(pod.OwnerReferences) == 0 && active(pod) && pod.Labels[hash] == set.Labels[hash] {
			edit(w, pod, func(pod *corev1.Pod) { pod.OwnerReferences = controlledBy(set, "apps/v1", "ReplicaSet") })
		}
	}
	// The status counts the pods from before this pass.
	pods := w.activePodsOf(set)
	missing := int(size(set)) - len(pods)
	if missing > 0 && w.backingOff(w.replicaSetController, set) && int(set.Status.Replicas) == len(pods) {
		w.syncReplicaSetStatus(set, pods, set.Status.Conditions[0].Message)
		return
	}
	for _, pod := range w.podsBeyond(set, size(set)) {
		w.deletePod(pod, "its ReplicaSet")
	}
	for range missing {
		pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
		pod.Name, pod.OwnerReferences = set.Name+"-"+w.newSuffix(), controlledBy(set, "apps/v1", "ReplicaSet")
		if err := w.createPod(pod); err != nil {
			w.backOff(w.replicaSetController, w.syncReplicaSetStatus(set, pods, err.Error()))
			return
		}
	}
	delete(w.retries, set.Name)
	w.syncReplicaSetStatus(set, pods, "")
}

// podsBeyond returns the pods that a ReplicaSet deletes to come down to a size, by ActivePodsWithRanks.
func (w *world) podsBeyond(set *appsv1.ReplicaSet, replicas int32) []*corev1.Pod {
	pods := w.activePodsOf(set)
	if len(pods) <= int(replicas) || set.DeletionTimestamp != nil {
		return nil
	}
	progress := func(pod *corev1.Pod) int {
		return slices.Index([]bool{pod.Spec.NodeName == "", pod.Status.Phase == corev1.PodPending, !ready(pod), true}, true)
	}
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(progress(a), progress(b)), b.CreationTimestamp.Compare(a.CreationTimestamp.Time))
	})
	return pods[:len(pods)-int(replicas)]
}

func (w *world) syncReplicaSetStatus(set *appsv1.ReplicaSet, pods []*corev1.Pod, refusal string) *appsv1.ReplicaSet {
	old, next := set.Status, appsv1.ReplicaSetStatus{
		ObservedGeneration: set.Generation, Replicas: int32(len(pods)), ReadyReplicas: int32(len(where(pods, ready))),
		AvailableReplicas: int32(len(where(pods, func(pod *corev1.Pod) bool { return w.available(pod, w.replicaSetController) }))),
	}
	if refusal != "" {
		if next.Conditions = old.Conditions; next.Conditions == nil {
			next.Conditions = []appsv1.ReplicaSetCondition{{
				Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, Reason: "FailedCreate", Message: refusal, LastTransitionTime: stamp(w.now),
			}}
		}
	}
	if old.ObservedGeneration == next.ObservedGeneration && old.Replicas == next.Replicas && old.ReadyReplicas == next.ReadyReplicas &&
		old.AvailableReplicas == next.AvailableReplicas && len(old.Conditions) == len(next.Conditions) {
		return set
	}
	return edit(w, set, func(set *appsv1.ReplicaSet) { set.Status = next })
}
