package sim

import (
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// This file has the ReplicaSet that the guardian creates for a preflight. Its pod goes through admission and takes
// a share of the quota, but runs no program. No fault takes an image away.

func ofAPreflight(object metav1.Object) bool {
	return object.GetLabels()[v1alpha1.LabelPreflight] != ""
}

func (w *world) preflightPods() []*corev1.Pod {
	return where(list[*corev1.Pod](w), func(pod *corev1.Pod) bool { return ofAPreflight(pod) })
}

// createPreflight answers the only request with which the guardian creates something.
func (w *world) createPreflight(set *appsv1.ReplicaSet) error {
	resource := schema.GroupResource{Resource: "replicasets"}
	switch {
	case w.interference.active(RefuseWrites):
		return apierrors.NewForbidden(resource, set.Name, errors.New("ValidatingAdmissionPolicy 'freeze' denied request"))
	case get[*appsv1.ReplicaSet](w, set.Name) != nil:
		return apierrors.NewAlreadyExists(resource, set.Name)
	}
	return w.overTheWire(func() error {
		w.judge.moved(w.now)
		w.judge.outcome.Writes++
		w.create(set)
		return nil
	})
}

// syncPreflight plays the ReplicaSet controller, the kubelet and a foreground deletion.
func (w *world) syncPreflight(set *appsv1.ReplicaSet) {
	pods := where(w.preflightPods(), func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, set) })
	switch {
	case set.DeletionTimestamp != nil:
		for _, pod := range pods {
			w.remove(pod)
		}
		w.remove(set)
	case len(pods) == 0 && set.Status.Conditions == nil:
		pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
		pod.Name, pod.OwnerReferences = set.Name+"-"+w.newSuffix(), controlledBy(set, "apps/v1", "ReplicaSet")
		for i := 0; pod.Spec.NodeName != "" && i < len(pod.Spec.Containers); i++ {
			state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "RunContainerError"}}
			if slices.ContainsFunc(w.owner.releases, func(r *release) bool { return r.behaviour == BadImage && r.image() == pod.Spec.Containers[i].Image }) {
				state.Waiting.Reason = "ImagePullBackOff"
			}
			pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{Name: pod.Spec.Containers[i].Name, State: state})
		}
		if err := w.createPod(pod); err != nil {
			w.syncReplicaSetStatus(set, nil, err.Error())
		}
	}
}
