package observe

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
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
		typed.Spec.Template, typed.Spec.VolumeClaimTemplates = corev1.PodTemplateSpec{}, nil
		trimWorkload(&typed.ObjectMeta)
		return typed, nil
	case *appsv1.Deployment:
		trimWorkload(&typed.ObjectMeta)
		return typed, nil
	case *appsv1.ReplicaSet:
		typed.Annotations = only(typed.Annotations, rollout.AnnotationDesiredReplicas, rollout.AnnotationRevision)
	case *metav1.PartialObjectMetadata:
		typed.Annotations = only(typed.Annotations, rollout.AnnotationLeader)
	case *coordinationv1.Lease:
		typed.Annotations, typed.Labels = nil, nil
	case *corev1.Service:
		*typed = corev1.Service{ObjectMeta: identityOf(typed), Spec: corev1.ServiceSpec{Selector: typed.Spec.Selector}}
	case *corev1.PersistentVolumeClaim:
		*typed = corev1.PersistentVolumeClaim{
			ObjectMeta: identityOf(typed),
			Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: typed.Spec.AccessModes},
			Status:     corev1.PersistentVolumeClaimStatus{AccessModes: typed.Status.AccessModes},
		}
	case *policyv1.PodDisruptionBudget:
		typed.Annotations = nil
	}
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	return object, nil
}

// trimWorkload keeps what says whose Helm release a workload belongs to.
func trimWorkload(workload *metav1.ObjectMeta) {
	workload.Annotations = only(workload.Annotations, rollout.AnnotationReleaseName, rollout.AnnotationReleaseNamespace)
	if workload.Annotations == nil || len(workload.OwnerReferences) == 0 {
		workload.ManagedFields = nil
	}
	for i, entry := range workload.ManagedFields {
		workload.ManagedFields[i] = metav1.ManagedFieldsEntry{Manager: entry.Manager}
	}
}

func identityOf(object metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(), ResourceVersion: object.GetResourceVersion()}
}

func only(annotations map[string]string, keys ...string) map[string]string {
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !slices.Contains(keys, key) })
	if len(annotations) == 0 {
		return nil
	}
	return annotations
}

func trimPod(pod *corev1.Pod) {
	pod.Annotations = nil
	pod.Spec = corev1.PodSpec{
		NodeName:                      pod.Spec.NodeName,
		HostNetwork:                   pod.Spec.HostNetwork,
		Hostname:                      pod.Spec.Hostname,
		HostnameOverride:              pod.Spec.HostnameOverride,
		Subdomain:                     pod.Spec.Subdomain,
		Affinity:                      pod.Spec.Affinity,
		Volumes:                       slices.Clone(slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim == nil })),
		TerminationGracePeriodSeconds: pod.Spec.TerminationGracePeriodSeconds,
		InitContainers:                trimContainers(pod.Spec.InitContainers),
		Containers:                    trimContainers(pod.Spec.Containers),
	}
	pod.Status = corev1.PodStatus{
		Phase:                 pod.Status.Phase,
		Reason:                pod.Status.Reason,
		StartTime:             pod.Status.StartTime,
		Conditions:            pod.Status.Conditions,
		InitContainerStatuses: trimStatuses(pod.Status.InitContainerStatuses),
		ContainerStatuses:     trimStatuses(pod.Status.ContainerStatuses),
	}
}

func trimContainers(containers []corev1.Container) []corev1.Container {
	for i := range containers {
		c := &containers[i]
		*c = corev1.Container{
			Name: c.Name, Image: c.Image, RestartPolicy: c.RestartPolicy, Ports: c.Ports, Resources: c.Resources,
			StartupProbe: timingOf(c.StartupProbe), LivenessProbe: timingOf(c.LivenessProbe), ReadinessProbe: timingOf(c.ReadinessProbe),
		}
	}
	return containers
}

func timingOf(probe *corev1.Probe) *corev1.Probe {
	if probe != nil {
		probe.ProbeHandler = corev1.ProbeHandler{}
	}
	return probe
}

func trimStatuses(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	for i := range statuses {
		s := &statuses[i]
		*s = corev1.ContainerStatus{Name: s.Name, Ready: s.Ready, State: s.State, LastTerminationState: s.LastTerminationState, RestartCount: s.RestartCount}
	}
	return statuses
}

func trimNode(node *corev1.Node) {
	*node = corev1.Node{
		ObjectMeta: identityOf(node),
		Status: corev1.NodeStatus{Conditions: slices.Clone(slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type != corev1.NodeReady
		}))},
	}
}
