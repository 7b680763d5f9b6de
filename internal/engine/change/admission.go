package change

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// Admission compares what admission added to two pods, each beside its own template. It names something that the earlier pod
// was given and the later pod was not, or a limit that only the later pod was given. It returns "" if there is none.
func Admission(earlier, earlierTemplate, later, laterTemplate rollout.Pod) string {
	for i := range earlierTemplate.Spec.Containers {
		name := earlierTemplate.Spec.Containers[i].Name
		before, after := additions(earlier, earlierTemplate, name), additions(later, laterTemplate, name)
		if before == nil || after == nil {
			continue
		}
		for _, given := range before.given {
			if !slices.Contains(after.given, given) {
				return fmt.Sprintf("it gave container %s %s, and nothing shows that it still would", name, given)
			}
		}
		for _, limited := range slices.Sorted(maps.Keys(after.limits)) {
			_, ownLimit := earlierTemplate.Spec.Containers[i].Resources.Limits[limited]
			if was, now := before.limits[limited], after.limits[limited]; !ownLimit && (was.IsZero() || now.Cmp(was) < 0) {
				return fmt.Sprintf("container %s now gets a %s limit of %s", name, limited, &now)
			}
		}
	}
	return ""
}

// NewlyAdmitted names a variable or a mount that admission gave the later of two pods of one template, and not the earlier. It returns "" if there is none.
func NewlyAdmitted(earlier, later, template rollout.Pod) string {
	for i := range template.Spec.Containers {
		name := template.Spec.Containers[i].Name
		before, after := additions(earlier, template, name), additions(later, template, name)
		for j := 0; before != nil && after != nil && j < len(after.given); j++ {
			if !slices.Contains(before.given, after.given[j]) {
				return fmt.Sprintf("container %s %s", name, after.given[j])
			}
		}
	}
	return ""
}

// added is what one container has beyond its template.
type added struct {
	// given words its variables and mounts.
	given  []string
	limits corev1.ResourceList
}

// additions returns nil if the pod or the template lacks the container.
func additions(pod, template rollout.Pod, name string) *added {
	named := func(c corev1.Container) bool { return c.Name == name }
	i, j := slices.IndexFunc(pod.Spec.Containers, named), slices.IndexFunc(template.Spec.Containers, named)
	if i < 0 || j < 0 {
		return nil
	}
	got, asked := &pod.Spec.Containers[i], &template.Spec.Containers[j]
	own := settingsOf(asked)
	found := &added{limits: maps.Clone(got.Resources.Limits)}
	found.given = slices.DeleteFunc(settingsOf(got), func(setting string) bool { return slices.Contains(own, setting) })
	maps.DeleteFunc(found.limits, func(limited corev1.ResourceName, _ resource.Quantity) bool {
		_, inTemplate := asked.Resources.Limits[limited]
		return inTemplate
	})
	return found
}

func settingsOf(c *corev1.Container) (settings []string) {
	for _, variable := range c.Env {
		settings = append(settings, "the variable "+variable.Name)
	}
	for _, mount := range c.VolumeMounts {
		settings = append(settings, "a mount at "+mount.MountPath)
	}
	return settings
}
