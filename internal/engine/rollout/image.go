package rollout

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

var (
	// imageVersion matches an image's tag and digest.
	imageVersion = regexp.MustCompile(`(:[^/@]*)?(@[^/]*)?$`)
	// imagePassword matches credentials that were pasted into an image's name, as into a URL.
	imagePassword = regexp.MustCompile(`^((?:\w+://)?[^/:@]*:).*(@[^@]*/)`)
)

// ShownImage returns an image's name with any password masked, for use in a message.
func ShownImage(image string) string { return imagePassword.ReplaceAllString(image, "${1}***${2}") }

// RunsTheProgramOf reports whether two pods have main containers from the same repository.
func (p Pod) RunsTheProgramOf(other Pod) bool {
	repository := func(pod Pod) string { return imageVersion.ReplaceAllString(pod.mainContainer().Spec.Image, "") }
	return repository(p) == repository(other)
}

// HasTheImagesOf reports whether the pod has every image of a template's containers.
func (p Pod) HasTheImagesOf(template *corev1.PodTemplateSpec) bool {
	return !slices.ContainsFunc(template.Spec.Containers, func(wanted corev1.Container) bool {
		return !slices.ContainsFunc(p.Spec.Containers, func(own corev1.Container) bool { return own.Image == wanted.Image })
	})
}

// ImagesFor returns the pod's image for each of a template's containers, with init containers first.
func (p Pod) ImagesFor(template Pod) []string {
	own, wanted := slices.Concat(p.Spec.InitContainers, p.Spec.Containers), slices.Concat(template.Spec.InitContainers, template.Spec.Containers)
	images := make([]string, len(wanted))
	for i := range wanted {
		images[i] = wanted[i].Image
		if j := slices.IndexFunc(own, func(c corev1.Container) bool { return c.Name == wanted[i].Name }); j >= 0 {
			images[i] = own[j].Image
		}
	}
	return images
}

// pullFailure matches the kubelet's reasons for a container that has no image.
var pullFailure = regexp.MustCompile(`^(ErrImage\w+|ImagePullBackOff|ImageInspectError|InvalidImageName|RegistryUnavailable|SignatureValidationFailed)$`)

// PulledImages names an image that the kubelet has failed to pull for the pod, and reports whether the kubelet has got every image.
func (p Pod) PulledImages() (missing string, all bool) {
	all = true
	for _, c := range p.Containers() {
		switch {
		case c.State.Running != nil || c.LastExit() != nil:
		case pullFailure.MatchString(c.startError()):
			return ShownImage(c.Spec.Image), false
		case c.startError() == "":
			all = false
		}
	}
	return "", all
}
