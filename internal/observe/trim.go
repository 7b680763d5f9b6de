package observe

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Trim is the cache's transform. It drops what no decision reads, which is most of a pod and
// includes its environment. Whatever it drops is still there in the live read before a remedy.
func Trim(object any) (any, error) {
	switch typed := object.(type) {
	case *corev1.Pod:
		trimPod(typed)
	case *corev1.Node:
		trimNode(typed)
	case *appsv1.StatefulSet:
		typed.Annotations, typed.Spec.Template, typed.Spec.VolumeClaimTemplates = nil, corev1.PodTemplateSpec{}, nil
	case *appsv1.Deployment:
		typed.Annotations = nil
	case *appsv1.ReplicaSet:
		typed.Annotations = nil
	case *policyv1.PodDisruptionBudget:
		typed.Annotations = nil
	}
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	return object, nil
}

func trimPod(pod *corev1.Pod) {
	pod.Annotations = nil
	pod.Spec = corev1.PodSpec{
		NodeName:                      pod.Spec.NodeName,
		TerminationGracePeriodSeconds: pod.Spec.TerminationGracePeriodSeconds,
		InitContainers:                trimContainers(pod.Spec.InitContainers),
		Containers:                    trimContainers(pod.Spec.Containers),
	}
	pod.Status = corev1.PodStatus{
		Phase:                 pod.Status.Phase,
		StartTime:             pod.Status.StartTime,
		Conditions:            pod.Status.Conditions,
		InitContainerStatuses: trimStatuses(pod.Status.InitContainerStatuses),
		ContainerStatuses:     trimStatuses(pod.Status.ContainerStatuses),
	}
}

func trimContainers(containers []corev1.Container) []corev1.Container {
	for i := range containers {
		c := &containers[i]
		*c = corev1.Container{Name: c.Name, Image: c.Image, RestartPolicy: c.RestartPolicy, StartupProbe: c.StartupProbe}
	}
	return containers
}

func trimStatuses(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	for i := range statuses {
		s := &statuses[i]
		*s = corev1.ContainerStatus{Name: s.Name, State: s.State, LastTerminationState: s.LastTerminationState, RestartCount: s.RestartCount}
	}
	return statuses
}

func trimNode(node *corev1.Node) {
	*node = corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion},
		Status: corev1.NodeStatus{Conditions: slices.Clone(slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type != corev1.NodeReady
		}))},
	}
}
