package recreate

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file builds the ReplicaSets of a preflight. The old ReplicaSet itself cannot be used, because it would start the old program.

const (
	// noScheduler is a scheduler that does not exist.
	noScheduler = "rollout-guardian-preflight"
	// noProgram cannot exist in any image, because the runtime provides /dev.
	noProgram = "/dev/null/rollout-guardian-preflight"
)

// preflightSet returns a ReplicaSet with one pod. Its owner is the pod that the remedy is to retire, so it goes with that pod at the latest.
func preflightSet(name string, holder rollout.Pod, template corev1.PodTemplateSpec) *appsv1.ReplicaSet {
	// The other hash keeps the fallback's ReplicaSet from selecting the pod.
	own := labels.Set{v1alpha1.LabelPreflight: name, appsv1.DefaultDeploymentUniqueLabelKey: "preflight"}
	template.Labels = labels.Merge(template.Labels, own)
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: holder.Namespace, Name: name, Labels: template.Labels,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: holder.Name, UID: holder.UID, Controller: new(true)}},
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(1)), Selector: metav1.SetAsLabelSelector(own), Template: template},
	}
}

// unscheduledTemplate returns the fallback's template for a pod that goes through admission, and then stays Pending.
func unscheduledTemplate(fallback *appsv1.ReplicaSet) corev1.PodTemplateSpec {
	template := *fallback.Spec.Template.DeepCopy()
	template.Spec.SchedulerName, template.Spec.NodeName = noScheduler, ""
	return template
}

// pullingTemplate returns a pod for which the kubelet pulls a ReplicaSet's images, and then fails to start each container. The pod has
// none of the workload's labels, volumes, ports or variables. It bypasses the scheduler, so it preempts no pod and adds no node.
func pullingTemplate(set *appsv1.ReplicaSet, rewritten []string, holder rollout.Pod) corev1.PodTemplateSpec {
	spec := set.Spec.Template.Spec.DeepCopy()
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels: map[string]string{"sidecar.istio.io/inject": "false"}, Annotations: map[string]string{"linkerd.io/inject": "disabled"},
		},
		Spec: corev1.PodSpec{
			NodeName: holder.Spec.NodeName, Tolerations: spec.Tolerations, OS: spec.OS, SecurityContext: spec.SecurityContext, HostUsers: spec.HostUsers,
			ServiceAccountName: spec.ServiceAccountName, AutomountServiceAccountToken: new(false), ImagePullSecrets: spec.ImagePullSecrets,
			TerminationGracePeriodSeconds: new(int64(1)),
		},
	}
	// An init container becomes an ordinary one, since its failure would keep the later images from being pulled.
	for i, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		if i < len(rewritten) {
			c.Image = rewritten[i]
		}
		// A quota may demand limits and requests. A request of zero fits on any node.
		maps.DeleteFunc(c.Resources.Limits, func(name corev1.ResourceName, _ apiresource.Quantity) bool {
			return name != corev1.ResourceCPU && name != corev1.ResourceMemory
		})
		template.Spec.Containers = append(template.Spec.Containers, corev1.Container{
			Name: c.Name, Image: c.Image, ImagePullPolicy: c.ImagePullPolicy, Command: []string{noProgram}, SecurityContext: c.SecurityContext,
			Resources: corev1.ResourceRequirements{Limits: c.Resources.Limits, Requests: corev1.ResourceList{corev1.ResourceCPU: {}, corev1.ResourceMemory: {}}},
		})
	}
	return template
}

// mountHostPaths adds, read-only, the host paths whose type the kubelet checks. The other types would have it create a folder or a file.
func mountHostPaths(pod *corev1.PodSpec, volumes []corev1.Volume) {
	checked := []corev1.HostPathType{corev1.HostPathDirectory, corev1.HostPathFile, corev1.HostPathSocket, corev1.HostPathCharDev, corev1.HostPathBlockDev}
	for i := range volumes {
		if volume := &volumes[i]; volume.HostPath != nil && slices.Contains(checked, ptr.Deref(volume.HostPath.Type, "")) {
			first := &pod.Containers[0]
			pod.Volumes = append(pod.Volumes, *volume)
			first.VolumeMounts = append(first.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: "/preflight/" + volume.Name, ReadOnly: true})
		}
	}
}
