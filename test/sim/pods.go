package sim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These read a pod as Kubernetes' controllers do. The model shares no such code with the guardian.

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

func active(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !finished(pod) }

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func ready(pod *corev1.Pod) bool {
	return condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// available reports whether a pod has been Ready for minReadySeconds. If that is yet to come, it wakes a controller then.
func (w *world) available(pod *corev1.Pod, controller *task) bool {
	if !ready(pod) {
		return false
	}
	at := sinceStart(condition(pod, corev1.PodReady).LastTransitionTime.Time) + time.Duration(w.MinReadySeconds())*time.Second
	if w.now < at {
		controller.wakeAt(at)
	}
	return w.now >= at
}

// setCondition keeps the time of a condition whose status stays the same.
func (w *world) setCondition(pod *corev1.Pod, kind corev1.PodConditionType, holds bool, reason, message string) {
	next := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, Reason: reason, Message: message, LastTransitionTime: stamp(w.now)}
	if holds {
		next.Status = corev1.ConditionTrue
	}
	for i, c := range pod.Status.Conditions {
		if c.Type == kind {
			if c.Status == next.Status {
				next.LastTransitionTime = c.LastTransitionTime
			}
			pod.Status.Conditions[i] = next
			return
		}
	}
	pod.Status.Conditions = append(pod.Status.Conditions, next)
}

// pods returns the workload's pods.
func (w *world) pods() []*corev1.Pod {
	return slices.DeleteFunc(list[*corev1.Pod](w), func(pod *corev1.Pod) bool { return ofAPreflight(pod) })
}

func (w *world) activePodsOf(owner metav1.Object) []*corev1.Pod {
	return where(w.pods(), func(pod *corev1.Pod) bool { return active(pod) && metav1.IsControlledBy(pod, owner) })
}

func controlledBy(owner metav1.Object, apiVersion, kind string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true)}}
}
