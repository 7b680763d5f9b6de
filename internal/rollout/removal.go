package rollout

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// This file says what would be lost if a pod were removed.

// AnnotationDefaultContainer names a pod's main container. Sidecar injectors set it.
const AnnotationDefaultContainer = "kubectl.kubernetes.io/default-container"

// OptedOut reports whether the pod's label keeps every remedy off it.
func (p Pod) OptedOut() bool { return strings.EqualFold(p.Labels[v1alpha1.LabelEnabled], "false") }

// HasWorked reports whether the pod has been Ready, or its main container is. The second covers a
// database whose exporter has crashed from the start.
func (p Pod) HasWorked(now time.Time) bool {
	if p.WasEverReady() {
		return true
	}
	return slices.Contains(p.ServingContainers(now), p.mainContainer())
}

// mainContainer names the container that kubectl would choose.
func (p Pod) mainContainer() string {
	if len(p.Spec.Containers) == 0 {
		return ""
	}
	return cmp.Or(p.Annotations[AnnotationDefaultContainer], p.Spec.Containers[0].Name)
}

// ServingContainers names the containers that run and are Ready. It leaves out one that
// crash-loops, because that is Ready during each try unless it has a probe.
func (p Pod) ServingContainers(now time.Time) (names []string) {
	for _, c := range p.Containers() {
		if looping, _ := c.crashLooping(now); c.Ready && c.State.Running != nil && !looping {
			names = append(names, c.Spec.Name)
		}
	}
	return names
}

// LocalVolumes names the volumes that are deleted with the pod.
func (p Pod) LocalVolumes() (names []string) {
	for i := range p.Spec.Volumes {
		if volume := &p.Spec.Volumes[i]; volume.EmptyDir != nil || volume.Ephemeral != nil {
			names = append(names, volume.Name)
		}
	}
	return names
}

// Owns reports whether a claim would be deleted with the pod, and is not the claim of one of its
// ephemeral volumes.
func (p Pod) Owns(claim *corev1.PersistentVolumeClaim) bool {
	ephemeral := slices.ContainsFunc(p.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.Ephemeral != nil && claim.Name == p.Name+"-"+volume.Name
	})
	return !ephemeral && slices.ContainsFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == p.UID })
}
