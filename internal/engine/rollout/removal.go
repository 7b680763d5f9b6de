package rollout

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// This file says what would be lost if a pod were removed.

// OptedOut reports whether the pod has the label that excludes it from every remedy.
func (p Pod) OptedOut() bool { return strings.EqualFold(p.Labels[v1alpha1.LabelEnabled], "false") }

var (
	// scratchPath matches the folders whose content a program must expect to lose.
	scratchPath = regexp.MustCompile(`^(/var)?/(tmp|run|cache)(/|$)|^/dev/shm(/|$)|/\.?(tmp|temp|cache)/?$`)
	scratchName = regexp.MustCompile(`(^|-)(tmp|temp|run|cache|shm|scratch)($|-)`)
	logPath     = regexp.MustCompile(`/logs?(/|$)`)
	// dataWord marks a mount as data even if its path looks like scratch space. Kafka and ZooKeeper keep their data under /tmp by default.
	dataWord = regexp.MustCompile(`(^|[^a-z])(data|db|state|store|storage|wal|journal|queue|spool|kafka|zookeeper|` +
		`(upload|session|checkpoint|savepoint|snapshot|backup)s?)($|[^a-z])`)
)

// DataVolumes names the volumes that are deleted with a pod and may hold data that its replacement would not have. It
// leaves out scratch space, and volumes that only init containers or injected sidecars write to.
func (s Snapshot) DataVolumes(p Pod) (names []string) {
	main := p.mainContainer().Spec.Name
	writers := slices.DeleteFunc(p.Containers(), func(c Container) bool { return c.OneShot || c.Spec.Name != main && s.injected(c) })
	for i := range p.Spec.Volumes {
		volume := &p.Spec.Volumes[i]
		mounted := slices.ContainsFunc(p.Containers(), func(c Container) bool { return len(c.mountsOf(volume.Name)) > 0 })
		written := slices.ContainsFunc(writers, func(c Container) bool {
			return slices.ContainsFunc(c.mountsOf(volume.Name), func(mount corev1.VolumeMount) bool { return takesData(mount) || s.pointsDataAt(p, c, mount) })
		})
		ownFolder := slices.ContainsFunc(writers, func(c Container) bool {
			return slices.ContainsFunc(c.mountsOf(volume.Name), func(mount corev1.VolumeMount) bool { return s.isFolderOfThePod(c, mount) })
		})
		if ownFolder || isLocal(volume) && (written || !mounted && !scratchName.MatchString(volume.Name)) {
			names = append(names, volume.Name)
		}
	}
	return names
}

// LocalVolumes names all the volumes that are deleted with the pod.
func (p Pod) LocalVolumes() (names []string) {
	for i := range p.Spec.Volumes {
		if volume := &p.Spec.Volumes[i]; isLocal(volume) {
			names = append(names, volume.Name)
		}
	}
	return names
}

// injected reports whether admission added a container to its pod. It returns false for a snapshot from the
// cache, because a cached template has no containers to compare with.
func (s Snapshot) injected(c Container) bool {
	template := &s.Workload.Template().Spec
	return s.Read.Has(InputWholeObjects) && len(template.Containers) > 0 && c.isHelper() &&
		!slices.ContainsFunc(slices.Concat(template.InitContainers, template.Containers), func(own corev1.Container) bool { return own.Name == c.Spec.Name })
}

func isLocal(volume *corev1.Volume) bool { return volume.EmptyDir != nil || volume.Ephemeral != nil }

// pointsDataAt reports whether a container is told to keep its data in a mount, as with DATA_DIR=/tmp/app.
func (s Snapshot) pointsDataAt(p Pod, c Container, mount corev1.VolumeMount) bool {
	return !mount.ReadOnly && slices.ContainsFunc(s.settingsOf(p, c), func(given setting) bool {
		inside := strings.HasPrefix(given.value+"/", strings.TrimSuffix(mount.MountPath, "/")+"/")
		return inside && dataWord.MatchString(strings.ToLower(given.String()))
	})
}

// isFolderOfThePod reports whether a mount is a folder for data, other than logs, that is named after something which
// changes with the pod. The pod's replacement would get an empty folder.
func (s Snapshot) isFolderOfThePod(c Container, mount corev1.VolumeMount) bool {
	changing := []string{"metadata.uid", "status.podIP"}
	if s.StatefulSet() == nil {
		changing = append(changing, "metadata.name")
	}
	return takesData(mount) && !logPath.MatchString(mount.MountPath) && slices.ContainsFunc(c.Spec.Env, func(variable corev1.EnvVar) bool {
		from := variable.ValueFrom
		return from != nil && from.FieldRef != nil && slices.Contains(changing, from.FieldRef.FieldPath) &&
			strings.Contains(mount.SubPathExpr, "$("+variable.Name+")")
	})
}

func holdsData(volume *corev1.Volume) bool {
	return isLocal(volume) || volume.PersistentVolumeClaim != nil
}

func (c Container) mountsOf(volume string) []corev1.VolumeMount {
	return slices.DeleteFunc(slices.Clone(c.Spec.VolumeMounts), func(mount corev1.VolumeMount) bool { return mount.Name != volume })
}

func takesData(mount corev1.VolumeMount) bool {
	return !mount.ReadOnly && (!scratchPath.MatchString(mount.MountPath) || dataWord.MatchString(mount.Name+" "+mount.MountPath))
}

// mountsData reports whether a container can write to a claim or a local volume, through a mount that is not scratch space.
func (p Pod) mountsData(c Container) bool {
	return slices.ContainsFunc(p.Spec.Volumes, func(volume corev1.Volume) bool {
		return holdsData(&volume) && slices.ContainsFunc(c.mountsOf(volume.Name), takesData)
	})
}

// EditedInPlace reports whether somebody other than the pod's creator has set a container's image or resources.
// Changes by admission count as made by the creator.
func (p Pod) EditedInPlace() bool {
	return slices.ContainsFunc(p.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		has := func(field string) bool {
			return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`))
		}
		return has("spec") && !has("generateName") && !has("ephemeralContainers") && (has("image") || has("resources"))
	})
}

// Owns reports whether a claim would be deleted with the pod, and is not the claim of one of its
// ephemeral volumes.
func (p Pod) Owns(claim *corev1.PersistentVolumeClaim) bool {
	ephemeral := slices.ContainsFunc(p.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.Ephemeral != nil && claim.Name == p.Name+"-"+volume.Name
	})
	return !ephemeral && p.IsOwnerOf(claim)
}

// IsOwnerOf reports whether an object names the pod as an owner.
func (p Pod) IsOwnerOf(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == p.UID })
}
