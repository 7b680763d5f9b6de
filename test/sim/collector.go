package sim

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This file follows pkg/controller/garbagecollector.

func (w *world) collectGarbage() {
	for _, set := range list[*appsv1.ReplicaSet](w) {
		if slices.Contains(set.Finalizers, metav1.FinalizerOrphanDependents) {
			w.orphanPodsOf(set)
		}
		if slices.Contains(set.Finalizers, metav1.FinalizerDeleteDependents) && !ofAPreflight(set) {
			w.deletePodsOf(set)
		}
	}
	collect(w, func(set *appsv1.ReplicaSet) {
		if ofAPreflight(set) {
			deleteObject(w, set, metav1.DeletePropagationForeground)
			return
		}
		w.noteLostHistory()
		deleteObject(w, set, metav1.DeletePropagationBackground)
	})
	collect(w, func(pod *corev1.Pod) { w.deletePod(pod, "the garbage collector") })
	collect(w, func(configMap *corev1.ConfigMap) { w.remove(configMap) })
	collect(w, func(claim *corev1.PersistentVolumeClaim) {
		w.logf("the garbage collector deletes claim %s", claim.Name)
		w.remove(claim)
	})
}

// collect deletes the objects whose owners are all gone. Where some are left, it drops the other references.
func collect[T client.Object](w *world, deleteIt func(T)) {
	for _, object := range list[T](w) {
		switch left := where(object.GetOwnerReferences(), w.exists); {
		case len(left) == len(object.GetOwnerReferences()) || object.GetDeletionTimestamp() != nil:
		case len(left) == 0:
			deleteIt(object)
		default:
			edit(w, object, func(object T) { object.SetOwnerReferences(left) })
		}
	}
}

func (w *world) exists(owner metav1.OwnerReference) bool {
	for kind := range w.objects {
		if kind.Elem().Name() == owner.Kind {
			found := w.objects.find(kind, owner.Name)
			return found != nil && found.GetUID() == owner.UID
		}
	}
	return false
}

func (w *world) orphanPodsOf(set *appsv1.ReplicaSet) {
	for _, pod := range w.pods() {
		if metav1.IsControlledBy(pod, set) {
			edit(w, pod, func(pod *corev1.Pod) { pod.OwnerReferences = nil })
		}
	}
	edit(w, set, func(set *appsv1.ReplicaSet) {
		set.Finalizers = where(set.Finalizers, func(finalizer string) bool { return finalizer != metav1.FinalizerOrphanDependents })
	})
}

// deletePodsOf is a foreground deletion, which ends once the pods are gone.
func (w *world) deletePodsOf(set *appsv1.ReplicaSet) {
	pods := where(w.pods(), func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, set) })
	for _, pod := range pods {
		w.deleteLockOf(pod)
		w.deletePod(pod, "the garbage collector")
	}
	if len(pods) == 0 {
		edit(w, set, func(set *appsv1.ReplicaSet) {
			set.Finalizers = where(set.Finalizers, func(finalizer string) bool { return finalizer != metav1.FinalizerDeleteDependents })
		})
	}
}

// deleteLockOf passes a foreground deletion on to what a pod owns. The collector leaves out a pod that is deleted already.
func (w *world) deleteLockOf(pod *corev1.Pod) {
	if lock := get[*corev1.ConfigMap](w, lockName); lock != nil && lock.OwnerReferences[0].UID == pod.UID && pod.DeletionTimestamp == nil {
		w.logf("the garbage collector deletes the lock of pod %s", pod.Name)
		w.checkEarlyRelease(pod)
		w.remove(lock)
	}
}
