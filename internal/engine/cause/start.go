package cause

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file has the causes for which a container never runs.

func notPulled(c Case) *v1alpha1.Cause {
	container, failed := c.waiting("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable",
		"SignatureValidationFailed")
	if !failed {
		return c.slowPull()
	}
	// The Event keeps the error while the status alternates with a back-off.
	said := cmp.Or(c.containerEvent(container, "Failed to pull image"), container.State.Waiting.Message)
	var secrets string
	if missing := c.eventMessage(rollout.WithReason("FailedToRetrieveImagePullSecret")); missing != "" {
		secrets = "The kubelet also says " + Quote(missing) + "."
	}
	image := fmt.Sprintf("%.256s", rollout.ShownImage(container.Spec.Image))
	withoutName := container.State.Waiting.Reason + " " + strings.ReplaceAll(said, container.Spec.Image, "") // A name can read like an error.
	return recogniseBy(pullErrors(), withoutName, said, "Image/"+image, fmt.Sprintf("That is image %q of container %s.", image, container.Spec.Name), secrets)
}

func (c Case) slowPull() *v1alpha1.Cause {
	if !IsPulling(c.Snapshot, c.Pod, c.Now) {
		return nil
	}
	return New(v1alpha1.CauseSlowImagePull, "Node/"+c.Pod.Spec.NodeName, "Check the image pull",
		"The kubelet is still at "+Quote(c.eventMessage(rollout.WithReason("Pulling")))+".", "Check the registry, the image's size and the node's disk.")
}

// IsPulling reports whether the latest news of a pod that has not started is that an image is being pulled.
func IsPulling(snapshot rollout.Snapshot, pod rollout.Pod, now time.Time) bool {
	last := snapshot.Evidence.LastEvent(pod, rollout.WithReason("Pulling", "Pulled", "Failed"))
	return pod.Health(now).State == rollout.Starting && last != nil && last.Reason == "Pulling"
}

func notConfigured(c Case) *v1alpha1.Cause {
	container, failed := c.waiting("CreateContainerConfigError")
	if !failed {
		return nil
	}
	said := container.State.Waiting.Message
	return cmp.Or(recognise(missingObjects(), said, ""), c.startError(container, said))
}

// startError explains a message of the runtime. The message can repeat the container's command and variables.
func (c Case) startError(container rollout.Container, said string) *v1alpha1.Cause {
	var output string
	if said != "" {
		output = "The error is " + Quote(said) + "."
	}
	return WithOutput(recogniseBy(startErrors(), said, "", c.object(), output, "That is container "+container.Spec.Name+"."), output)
}

func notStarted(c Case) *v1alpha1.Cause {
	container, _ := c.failing()
	var said string
	switch exit, waiting := container.LastExit(), container.State.Waiting; {
	case exit != nil && (exit.Reason == "StartError" || exit.Reason == "ContainerCannotRun"):
		said = exit.Message
	case waiting != nil && strings.HasSuffix(waiting.Reason, "Error") && waiting.Reason != "PostStartHookError":
		said = waiting.Message
	case !container.Ready && container.Spec.Lifecycle != nil && container.Spec.Lifecycle.PostStart != nil:
		return c.failingHook(container)
	default:
		return nil
	}
	return c.startError(container, said)
}

// failingHook explains a postStart hook that fails, or that has not returned. Until it has, the kubelet
// reports the container as still being created.
func (c Case) failingHook(container rollout.Container) *v1alpha1.Cause {
	hook := container.Spec.Lifecycle.PostStart
	does := describeHandler(container, corev1.ProbeHandler{Exec: hook.Exec, HTTPGet: hook.HTTPGet})
	if hook.Sleep != nil {
		does = fmt.Sprintf("a sleep of %d seconds", hook.Sleep.Seconds)
	}
	what := fmt.Sprintf("The postStart hook of container %s (%s)", container.Spec.Name, does)
	switch {
	case c.Evidence.LastEvent(c.Pod, rollout.WithReason("FailedPostStartHook")) != nil:
		what += " fails, so the kubelet kills the container."
	case container.State.Running == nil && container.LastExit() == nil && c.containerEvent(container, "tarted") != "":
		what += " has not returned."
	default:
		return nil
	}
	return New(v1alpha1.CauseStartFailed, c.object(), "Correct the postStart hook", what, "Correct the hook, or provide what it needs.")
}

func initContainerRunning(c Case) *v1alpha1.Cause {
	container, _ := c.failing()
	if !container.OneShot || container.State.Running == nil {
		return nil
	}
	log := c.logQuote(container)
	return WithLog(New(v1alpha1.CauseInitContainerRunning, c.object(), "Unblock "+container.Spec.Name,
		fmt.Sprintf("Init container %s has not finished.", container.Spec.Name), log, "Provide what it waits for."), log)
}

// pullErrors are those of the kubelet, the runtimes and common registries.
func pullErrors() []pattern {
	return []pattern{
		{
			v1alpha1.CauseInvalidImage, `(?i)InvalidImageName|invalid reference format|couldn.t parse image|pull policy of Never|ErrImageNeverPull`,
			"", "The image cannot be used as it is named",
			"Correct the image's name or its imagePullPolicy.", "Correct the image",
		},
		{
			v1alpha1.CauseImagePullFailed, `(?i)toomanyrequests|too many requests|rate limit|QPS exceeded`,
			"", "The registry limits the rate of pulls",
			"Wait, log in to the registry with a pull Secret, or use a mirror.", "Get past the rate limit",
		},
		{
			v1alpha1.CauseImagePullFailed, `dial tcp|i/o timeout|TLS handshake|x509: |HTTP response to HTTPS`,
			"", "The node cannot reach the registry, or does not trust it",
			"Check the registry's name, and the node's network, DNS and certificates.", "Check the registry",
		},
		{
			v1alpha1.CauseImagePullDenied, `(?i)unauthorized|access denied|authoriz\w+ failed|failed to authorize|authentication required|forbidden|no basic auth`,
			"", "The registry refuses the pull, which some also do for an image that does not exist",
			"Check the image's name, and the pull Secret of the pod or its ServiceAccount.", "Check the pull Secret",
		},
		{
			v1alpha1.CauseImageNotFound, `(?i)no match for platform|no matching manifest`,
			"", "The image is not built for the node's platform",
			"Push it for that platform, or keep the pod off such nodes.", "Push the image",
		},
		{
			v1alpha1.CauseImageNotFound, `(?i)not ?found|manifest unknown|name unknown`,
			"", "The registry does not have the image",
			"Push it, or correct its name or tag.", "Correct the image",
		},
		{
			v1alpha1.CauseImagePullFailed, ``,
			"", "The image cannot be pulled",
			"Check the image's name, and that the node can reach its registry.", "Check the image",
		},
	}
}

// startErrors are those of the kubelet and the runtimes.
func startErrors() []pattern {
	return []pattern{
		{
			v1alpha1.CauseRunsAsRoot, `runAsNonRoot|breaks? non-root policy`,
			"", "The pod sets runAsNonRoot, and its user is root or not a number",
			"Set runAsUser, or give the image a numeric user.", "Set runAsUser",
		},
		{
			v1alpha1.CauseStartFailed, `executable file not found|exec: .*(no such file|permission denied)|no command specified`,
			"", "The container's command cannot be run in its image",
			"Correct the command, or use an image that has it.", "Correct the command",
		},
		{
			v1alpha1.CauseStartFailed, ``,
			"", "The runtime cannot start a container",
			"Correct what the message names, in the template or on the node.", "Correct the container",
		},
	}
}
