package observe

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// NewTrim returns the cache's transform. It drops the fields that no decision reads, which is most of
// a pod, including its environment variables. The live read before a remedy still has every field.
func NewTrim() toolscache.TransformFunc {
	trims := map[reflect.Type]func(client.Object) error{}
	for _, resource := range Resources() {
		trims[reflect.TypeOf(resource.Cached())] = resource.Trim
	}
	return func(item any) (any, error) {
		object, isObject := item.(client.Object)
		if !isObject {
			return item, nil
		}
		if trim := trims[reflect.TypeOf(object)]; trim != nil {
			if err := trim(object); err != nil {
				return nil, err
			}
		}
		if rollout.AsWorkload(object) == nil { // trimWorkload keeps some of a workload's managed fields.
			object.SetManagedFields(nil)
		}
		return packIfNumerous(object)
	}
}

func trimWorkload(kind rollout.Kind, object client.Object) error {
	kind.Trim(object)
	object.SetAnnotations(only(object.GetAnnotations(), rollout.AnnotationReleaseName, rollout.AnnotationReleaseNamespace, appsv1.DeprecatedTemplateGeneration))
	// Keep the field managers' names, which show whether an operator makes the workload's Helm release.
	var managers []metav1.ManagedFieldsEntry
	if object.GetAnnotations()[rollout.AnnotationReleaseName] != "" && len(object.GetOwnerReferences()) > 0 {
		for _, entry := range object.GetManagedFields() {
			managers = append(managers, metav1.ManagedFieldsEntry{Manager: entry.Manager})
		}
	}
	object.SetManagedFields(managers)
	template := kind.Wrap(object, rollout.Owned{}).Template()
	if kind.UsesReplicaSets {
		return digestTemplate(template)
	}
	*template = corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		InitContainers: startupProbesOf(template.Spec.InitContainers), Containers: startupProbesOf(template.Spec.Containers),
	}}
	return nil
}

func startupProbesOf(containers []corev1.Container) (kept []corev1.Container) {
	for i := range containers {
		if c := &containers[i]; c.StartupProbe != nil {
			kept = append(kept, corev1.Container{Name: c.Name, StartupProbe: timingOf(c.StartupProbe)})
		}
	}
	return kept
}

func trimReplicaSet(object client.Object) error {
	set, ok := object.(*appsv1.ReplicaSet)
	if !ok {
		return nil
	}
	set.Annotations, set.Spec.Selector = only(set.Annotations, rollout.AnnotationDesiredReplicas, rollout.AnnotationRevision), nil
	return digestTemplate(&set.Spec.Template)
}

// digestTemplate replaces a template by its hash, which is enough to match a Deployment to its ReplicaSet.
func digestTemplate(template *corev1.PodTemplateSpec) error {
	if len(template.Spec.Containers) == 0 {
		return nil // The template is already a hash.
	}
	delete(template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	data, err := template.Marshal()
	digest := sha256.Sum256(data)
	*template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Name: hex.EncodeToString(digest[:12])}}
	return err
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
	readsConfigMaps := rollout.Pod{Pod: pod}.ReadsConfigMaps()
	pod.Annotations, pod.ManagedFields, pod.GenerateName = only(pod.Annotations, rollout.AnnotationDefaultContainer), nil, ""
	if readsConfigMaps {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, rollout.AnnotationReadsConfigMaps, "")
	}
	volumes := trimVolumes(pod.Spec.Volumes)
	pod.Spec = corev1.PodSpec{
		NodeName:                      pod.Spec.NodeName,
		ServiceAccountName:            pod.Spec.ServiceAccountName,
		EphemeralContainers:           pod.Spec.EphemeralContainers,
		HostNetwork:                   pod.Spec.HostNetwork,
		Hostname:                      pod.Spec.Hostname,
		HostnameOverride:              pod.Spec.HostnameOverride,
		Subdomain:                     pod.Spec.Subdomain,
		Affinity:                      pod.Spec.Affinity,
		Priority:                      pod.Spec.Priority,
		Overhead:                      pod.Spec.Overhead,
		Resources:                     pod.Spec.Resources,
		Volumes:                       volumes,
		TerminationGracePeriodSeconds: pod.Spec.TerminationGracePeriodSeconds,
		InitContainers:                trimContainers(pod.Spec.InitContainers, volumes),
		Containers:                    trimContainers(pod.Spec.Containers, volumes),
	}
	pod.Status = corev1.PodStatus{
		Phase:     pod.Status.Phase,
		Reason:    pod.Status.Reason,
		StartTime: pod.Status.StartTime,
		Conditions: slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type != corev1.PodReady && c.Type != corev1.PodScheduled && c.Type != corev1.PodReadyToStartContainers
		}),
		EphemeralContainerStatuses: trimStatuses(pod.Status.EphemeralContainerStatuses),
		InitContainerStatuses:      trimStatuses(pod.Status.InitContainerStatuses),
		ContainerStatuses:          trimStatuses(pod.Status.ContainerStatuses),
	}
}

// trimVolumes keeps the volumes that can hold data.
func trimVolumes(volumes []corev1.Volume) (kept []corev1.Volume) {
	for i := range volumes {
		switch volume := &volumes[i]; {
		case volume.Ephemeral != nil:
			volume.Ephemeral.VolumeClaimTemplate = nil
			kept = append(kept, *volume)
		case rollout.StoreOf(volume) != "" || volume.EmptyDir != nil:
			kept = append(kept, *volume)
		}
	}
	return kept
}

func trimContainers(containers []corev1.Container, volumes []corev1.Volume) []corev1.Container {
	for i := range containers {
		c := &containers[i]
		*c = corev1.Container{
			Name: c.Name, Image: c.Image, RestartPolicy: c.RestartPolicy, Ports: c.Ports, Resources: c.Resources,
			VolumeMounts: slices.DeleteFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool {
				return !slices.ContainsFunc(volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name })
			}),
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
		*s = corev1.ContainerStatus{
			Name: s.Name, Ready: s.Ready, Started: s.Started, State: s.State, LastTerminationState: s.LastTerminationState, RestartCount: s.RestartCount,
		}
	}
	return statuses
}
