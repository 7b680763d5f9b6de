package rollout

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
)

// This file finds the containers that can change data which outlives their pod.

// WritesStoredData reports whether one of the pod's containers can write to a volume that outlives the pod, such as a claim.
func (p Pod) WritesStoredData(c Container) bool { return len(p.storesOf(c)) > 0 }

// SharedStore names such a volume that another pod has too, or returns "".
func (p Pod) SharedStore(c Container, other Pod) string {
	for _, store := range p.storesOf(c) {
		if slices.ContainsFunc(other.Spec.Volumes, func(volume corev1.Volume) bool { return StoreOf(&volume) == store }) {
			return store
		}
	}
	return ""
}

// WritesToAClaimOf names a claim of another pod to which one of this pod's running containers can write.
func (p Pod) WritesToAClaimOf(other Pod) (claim string, found bool) {
	writable := func(mount corev1.VolumeMount) bool { return !mount.ReadOnly }
	for i := range p.Spec.Volumes {
		volume := &p.Spec.Volumes[i]
		source := volume.PersistentVolumeClaim
		writes := func(c Container) bool {
			return c.State.Running != nil && slices.ContainsFunc(c.mountsOf(volume.Name), writable)
		}
		if source != nil && !source.ReadOnly && slices.Contains(other.ClaimNames(), source.ClaimName) && slices.ContainsFunc(p.Containers(), writes) {
			return source.ClaimName, true
		}
	}
	return "", false
}

func (p Pod) storesOf(c Container) (stores []string) {
	for i := range p.Spec.Volumes {
		if volume := &p.Spec.Volumes[i]; StoreOf(volume) != "" && slices.ContainsFunc(c.mountsOf(volume.Name), takesData) {
			stores = append(stores, StoreOf(volume))
		}
	}
	return stores
}

// nodeSoftware matches the folders that come with a node's operating system, such as /usr/share/zoneinfo.
var nodeSoftware = regexp.MustCompile(`^/(usr|lib|lib64|boot)(/|$)`)

// ReadOnlyStore names a volume that outlives the pod and that the pod only reads, or returns "". Something else writes such a volume.
func (p Pod) ReadOnlyStore() string {
	for i := range p.Spec.Volumes {
		volume := &p.Spec.Volumes[i]
		var mounts []corev1.VolumeMount
		for _, c := range p.Containers() {
			mounts = append(mounts, c.mountsOf(volume.Name)...)
		}
		readOnly := ptr.Deref(volume.PersistentVolumeClaim, corev1.PersistentVolumeClaimVolumeSource{}).ReadOnly ||
			ptr.Deref(volume.NFS, corev1.NFSVolumeSource{}).ReadOnly || !slices.ContainsFunc(mounts, func(mount corev1.VolumeMount) bool { return !mount.ReadOnly })
		ofTheNode := volume.HostPath != nil && nodeSoftware.MatchString(volume.HostPath.Path)
		if StoreOf(volume) != "" && len(mounts) > 0 && readOnly && !ofTheNode {
			return StoreOf(volume)
		}
	}
	return ""
}

// systemPath matches the folders of a node that hold sockets, devices and logs, and no program's data.
var systemPath = regexp.MustCompile(`^/(dev|proc|sys|etc|var/log|var/lib/kubelet)(/|$)|\.sock$`)

// StoreOf names the storage behind a volume, if what is written to it outlives the pod. Otherwise it returns "".
func StoreOf(volume *corev1.Volume) string {
	switch {
	case volume.PersistentVolumeClaim != nil:
		return "claim " + volume.PersistentVolumeClaim.ClaimName
	case volume.HostPath != nil && !systemPath.MatchString(volume.HostPath.Path):
		return fmt.Sprintf("host path %.200s", volume.HostPath.Path)
	case volume.NFS != nil:
		return fmt.Sprintf("NFS share %.100s:%.100s", volume.NFS.Server, volume.NFS.Path)
	default:
		return ""
	}
}

// MigratingSince names a container that runs with stored data, in a pod that has never been Ready and does not crash. A
// migration looks the same from outside.
func (p Pod) MigratingSince(now time.Time) (container string, since time.Time) {
	if p.WasEverReady() || p.Health(now).State != Unready {
		return "", since
	}
	for _, c := range p.Containers() {
		if c.State.Running != nil && !c.isHelper() && p.WritesStoredData(c) {
			return c.Spec.Name, c.State.Running.StartedAt.Time
		}
	}
	return "", since
}

// programOf returns what a container runs: its command up to the first flag, or the script that it gives to a shell.
func programOf(c *corev1.Container) []string {
	words := slices.Concat(c.Command, c.Args)
	flag := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "-") })
	switch {
	case flag < 0:
		return words
	case flag == 1 && strings.HasSuffix(words[0], "sh") && len(words) > 2:
		return words[:3]
	default:
		return words[:flag]
	}
}

// RunsAnotherProgramThan names an unready container that runs with stored data, and whose command is not the one that a template runs from the same image.
func (p Pod) RunsAnotherProgramThan(template *corev1.PodTemplateSpec, now time.Time) (name string, found bool) {
	for _, c := range p.Containers() {
		runsAnother := func(wanted corev1.Container) bool {
			return wanted.Name == c.Spec.Name && wanted.Image == c.Spec.Image && !slices.Equal(programOf(&wanted), programOf(&c.Spec))
		}
		if c.mayBeStarting(now) && p.WritesStoredData(c) && slices.ContainsFunc(template.Spec.Containers, runsAnother) {
			return c.Spec.Name, true
		}
	}
	return "", false
}

// sleepCommand matches a hook that only waits.
var sleepCommand = regexp.MustCompile(`^(\S*sh -c )?\S*sleep [\d.]+s?$`)

// PreStopWriters returns the running containers with stored data whose preStop hook does more than wait.
func (p Pod) PreStopWriters() []Container {
	return slices.DeleteFunc(p.Containers(), func(c Container) bool {
		hook := preStopOf(&c.Spec)
		acts := hook != nil && (hook.HTTPGet != nil || hook.Exec != nil && !sleepCommand.MatchString(strings.Join(hook.Exec.Command, " ")))
		return !acts || c.State.Running == nil || !p.WritesStoredData(c)
	})
}

// UninterruptedWriters returns the containers with stored data that are on their first run, other than helpers. Nothing shows what they do when they stop.
func (p Pod) UninterruptedWriters() []Container {
	return slices.DeleteFunc(p.Containers(), func(c Container) bool {
		return c.State.Running == nil || c.RestartCount > 0 || c.isHelper() || !p.WritesStoredData(c)
	})
}

// PreStopHookNotIn names one of the PreStopWriters whose hook differs in a template.
func (p Pod) PreStopHookNotIn(template *corev1.PodTemplateSpec) (name string, found bool) {
	wanted := slices.Concat(template.Spec.InitContainers, template.Spec.Containers)
	for _, c := range p.PreStopWriters() {
		if !slices.ContainsFunc(wanted, func(same corev1.Container) bool {
			return same.Name == c.Spec.Name && equality.Semantic.DeepEqual(preStopOf(&same), preStopOf(&c.Spec))
		}) {
			return c.Spec.Name, true
		}
	}
	return "", false
}

func preStopOf(c *corev1.Container) *corev1.LifecycleHandler {
	return ptr.Deref(c.Lifecycle, corev1.Lifecycle{}).PreStop
}
