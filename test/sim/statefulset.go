package sim

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file follows pkg/controller/statefulset, with partition 0 and without the feature MaxUnavailableStatefulSet.

func ordinal(pod *corev1.Pod) int32 {
	n, _ := strconv.ParseInt(strings.TrimPrefix(pod.Name, name+"-"), 10, 32)
	return int32(n)
}

func (w *world) member(ordinal int32) *corev1.Pod {
	return get[*corev1.Pod](w, name+"-"+strconv.Itoa(int(ordinal)))
}

func (w *world) updateRevision() string { return name + "-" + w.owner.latest.name }

func (w *world) syncStatefulSet() {
	set := get[*appsv1.StatefulSet](w, name)
	if !w.processMembers(set) && !w.processCondemned() {
		w.updateNextMember()
	}
	w.syncStatefulSetStatus(set)
}

func (w *world) memberIsAvailable(pod *corev1.Pod) bool {
	return pod != nil && active(pod) && w.available(pod, w.workloadController)
}

// processMembers creates the missing pods, and reports whether the controller stops there.
func (w *world) processMembers(set *appsv1.StatefulSet) (stop bool) {
	for i := range w.owner.replicas {
		switch pod := w.member(i); {
		case pod == nil:
			stop = !w.createMember(set, i) || stop || !w.Parallel
		case finished(pod):
			w.deletePod(pod, "the StatefulSet")
			stop = true
		case !w.Parallel && !w.memberIsAvailable(pod):
			stop = true
		default:
			w.setClaimOwner(pod, false)
		}
		if stop && !w.Parallel {
			break
		}
	}
	return stop
}

func (w *world) createMember(set *appsv1.StatefulSet, ordinal int32) (created bool) {
	template := w.template(w.owner.latest)
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name, pod.OwnerReferences = fmt.Sprint(name, "-", ordinal), controlledBy(set, "apps/v1", "StatefulSet")
	pod.Labels[appsv1.StatefulSetRevisionLabel] = w.updateRevision()
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimName(pod)},
	}})
	switch claim := get[*corev1.PersistentVolumeClaim](w, claimName(pod)); {
	case claim == nil:
		w.create(&corev1.PersistentVolumeClaim{ObjectMeta: named(claimName(pod)), Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound}})
	case len(claim.OwnerReferences) > 0:
		return false // It is the last pod's, and the garbage collector is yet to delete it.
	}
	if w.backingOff(w.workloadController, set) {
		return false
	}
	if err := w.createPod(pod); err != nil {
		w.backOff(w.workloadController, set)
		return false
	}
	delete(w.retries, set.Name)
	return true
}

func claimName(pod *corev1.Pod) string { return "data-" + pod.Name }

// setClaimOwner makes a pod the owner of its claim or not, under whenScaled: Delete.
func (w *world) setClaimOwner(pod *corev1.Pod, owns bool) {
	if claim := get[*corev1.PersistentVolumeClaim](w, claimName(pod)); w.ClaimsGoWhenScaled && claim != nil && metav1.IsControlledBy(claim, pod) != owns {
		w.logf("pod %s owns its claim: %t", pod.Name, owns)
		edit(w, claim, func(claim *corev1.PersistentVolumeClaim) {
			if claim.OwnerReferences = nil; owns {
				claim.OwnerReferences = controlledBy(pod, "v1", "Pod")
			}
		})
	}
}

// processCondemned deletes the surplus pods from the top, and reports whether the controller stops there.
func (w *world) processCondemned() (stop bool) {
	condemned := where(w.pods(), func(pod *corev1.Pod) bool { return ordinal(pod) >= w.owner.replicas })
	for _, pod := range condemned {
		w.setClaimOwner(pod, true)
	}
	firstUnavailable := slices.IndexFunc(condemned, func(pod *corev1.Pod) bool { return !w.memberIsAvailable(pod) })
	for i, pod := range slices.Backward(condemned) {
		if pod.DeletionTimestamp == nil && (w.Parallel || i == firstUnavailable || w.memberIsAvailable(pod)) {
			w.deletePod(pod, "the StatefulSet")
			stop = true
		}
		if !w.Parallel {
			return true
		}
	}
	return stop
}

func (w *world) updateNextMember() {
	for i := w.owner.replicas - 1; i >= 0; i-- {
		pod := w.member(i)
		if w.releaseOf(pod) != w.owner.latest && pod.DeletionTimestamp == nil {
			w.deletePod(pod, "the StatefulSet")
			return
		}
		if !w.memberIsAvailable(pod) {
			return
		}
	}
}

func (w *world) syncStatefulSetStatus(set *appsv1.StatefulSet) {
	pods := w.pods()
	on := func(revision string) int32 {
		return int32(len(where(pods, func(pod *corev1.Pod) bool {
			return pod.DeletionTimestamp == nil && pod.Labels[appsv1.StatefulSetRevisionLabel] == revision
		})))
	}
	next := appsv1.StatefulSetStatus{
		ObservedGeneration: set.Generation, CurrentRevision: set.Status.CurrentRevision, UpdateRevision: w.updateRevision(),
		Replicas: int32(len(pods)), ReadyReplicas: int32(len(where(pods, ready))), UpdatedReplicas: on(w.updateRevision()),
	}
	if wanted := w.owner.replicas; next.CurrentRevision == "" || next.UpdatedReplicas == wanted && next.ReadyReplicas == wanted && next.Replicas == wanted {
		next.CurrentRevision = next.UpdateRevision
	}
	if next.CurrentReplicas = on(next.CurrentRevision); !reflect.DeepEqual(&next, &set.Status) {
		edit(w, set, func(set *appsv1.StatefulSet) { set.Status = next })
	}
}
