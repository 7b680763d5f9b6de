package observe

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Trim is the cache's transform. It drops what no decision reads, which is most of a pod and
// includes its environment. Whatever it drops is still there in the live read before a remedy.
func Trim(object any) (any, error) {
	switch typed := object.(type) {
	case *corev1.Pod:
		trimPod(typed)
		return pack(typed, typed.Spec.NodeName)
	case *corev1.Node:
		trimNode(typed)
	case *appsv1.StatefulSet:
		typed.Spec.Template, typed.Spec.VolumeClaimTemplates = corev1.PodTemplateSpec{}, nil
		trimWorkload(&typed.ObjectMeta)
		return typed, nil
	case *appsv1.Deployment:
		trimWorkload(&typed.ObjectMeta)
		typed.Status = appsv1.DeploymentStatus{ObservedGeneration: typed.Status.ObservedGeneration}
		return typed, digestTemplate(&typed.Spec.Template)
	case *corev1.Namespace:
		typed.Annotations = only(typed.Annotations, v1alpha1.AnnotationStop)
	case *v1alpha1.RolloutGuard:
		typed.Annotations = only(typed.Annotations, v1alpha1.AnnotationApprove, v1alpha1.AnnotationTrial)
	case *appsv1.ReplicaSet:
		typed.Annotations = only(typed.Annotations, rollout.AnnotationDesiredReplicas, rollout.AnnotationRevision)
		typed.ManagedFields, typed.Spec.Selector = nil, nil
		if err := digestTemplate(&typed.Spec.Template); err != nil {
			return nil, err
		}
		return pack(typed, "")
	case *metav1.PartialObjectMetadata:
		typed.Annotations = only(typed.Annotations, rollout.AnnotationLeader)
		if len(typed.OwnerReferences) == 0 {
			typed.Labels = nil
		}
	case *coordinationv1.Lease:
		typed.Annotations, typed.Labels = nil, nil
	case *corev1.Service:
		*typed = corev1.Service{ObjectMeta: identityOf(typed), Spec: corev1.ServiceSpec{Selector: typed.Spec.Selector}}
	case *corev1.PersistentVolumeClaim:
		trimClaim(typed)
	case *policyv1.PodDisruptionBudget:
		typed.Annotations = nil
	}
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	return object, nil
}

// digestTemplate leaves a template only what tells it from another.
func digestTemplate(template *corev1.PodTemplateSpec) error {
	if len(template.Spec.Containers) == 0 {
		return nil // It has been done.
	}
	delete(template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	data, err := template.Marshal()
	digest := sha256.Sum256(data)
	*template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Name: hex.EncodeToString(digest[:12])}}
	return err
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
	pod.Annotations, pod.ManagedFields, pod.GenerateName = only(pod.Annotations, rollout.AnnotationDefaultContainer), nil, ""
	pod.Spec = corev1.PodSpec{
		NodeName:                      pod.Spec.NodeName,
		HostNetwork:                   pod.Spec.HostNetwork,
		Hostname:                      pod.Spec.Hostname,
		HostnameOverride:              pod.Spec.HostnameOverride,
		Subdomain:                     pod.Spec.Subdomain,
		Affinity:                      pod.Spec.Affinity,
		Volumes:                       trimVolumes(pod.Spec.Volumes),
		TerminationGracePeriodSeconds: pod.Spec.TerminationGracePeriodSeconds,
		InitContainers:                trimContainers(pod.Spec.InitContainers),
		Containers:                    trimContainers(pod.Spec.Containers),
	}
	pod.Status = corev1.PodStatus{
		Phase:     pod.Status.Phase,
		Reason:    pod.Status.Reason,
		StartTime: pod.Status.StartTime,
		Conditions: slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type != corev1.PodReady && c.Type != corev1.PodScheduled && c.Type != corev1.PodReadyToStartContainers
		}),
		InitContainerStatuses: trimStatuses(pod.Status.InitContainerStatuses),
		ContainerStatuses:     trimStatuses(pod.Status.ContainerStatuses),
	}
}

// trimVolumes keeps the volumes that can hold data.
func trimVolumes(volumes []corev1.Volume) (kept []corev1.Volume) {
	for i := range volumes {
		switch volume := &volumes[i]; {
		case volume.Ephemeral != nil:
			volume.Ephemeral.VolumeClaimTemplate = nil
			kept = append(kept, *volume)
		case volume.PersistentVolumeClaim != nil || volume.EmptyDir != nil:
			kept = append(kept, *volume)
		}
	}
	return kept
}

func trimClaim(claim *corev1.PersistentVolumeClaim) {
	metadata := identityOf(claim)
	for _, owner := range claim.OwnerReferences {
		if owner.Kind == "Pod" {
			metadata.OwnerReferences = append(metadata.OwnerReferences, owner)
		}
	}
	*claim = corev1.PersistentVolumeClaim{
		ObjectMeta: metadata,
		Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: claim.Spec.AccessModes},
		Status:     corev1.PersistentVolumeClaimStatus{AccessModes: claim.Status.AccessModes},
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
		for _, exit := range []*corev1.ContainerStateTerminated{s.State.Terminated, s.LastTerminationState.Terminated} {
			if exit != nil {
				exit.Message, exit.ContainerID = "", ""
			}
		}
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
