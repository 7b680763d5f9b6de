package cause

import (
	"fmt"
	"strings"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file has the causes that lie with the node or its kubelet.

func nodeNotReady(c Case) *v1alpha1.Cause {
	if !c.Pod.NodeUnreachable {
		return nil
	}
	node := c.Pod.Spec.NodeName
	return New(v1alpha1.CauseNodeNotReady, "Node/"+node, "Repair node "+node,
		fmt.Sprintf("Its node, %s, is not Ready or does not exist.", node), "Bring the node back, or delete the Node once you are sure that the machine is off.")
}

func notRemoved(c Case) *v1alpha1.Cause {
	pod := c.Pod
	switch {
	case !pod.Terminating():
		return nil
	case len(pod.Finalizers) > 0 && !pod.Running():
		return New(v1alpha1.CauseFinalizer, c.object(), "Check the finalizer's controller",
			fmt.Sprintf("Its containers have ended, and the finalizer %.400s keeps it.", strings.Join(pod.Finalizers, ", ")),
			fmt.Sprintf("Check the controller that owns the finalizer. If that is gone for good, run `kubectl patch -n %s pod %s -p "+
				`'{"metadata":{"finalizers":null}}'`+"`.", pod.Namespace, pod.Name))
	}
	text, output := "The kubelet has not finished stopping it.", ""
	if said := c.eventMessage(rollout.WithReason("FailedKillPod", "FailedPreStopHook", "ExceededGracePeriod")); said != "" {
		text, output = "The kubelet cannot stop it.", "The error is "+Quote(said)+"." // It can have the output of a preStop hook.
	}
	return WithOutput(New(v1alpha1.CauseKillFailed, "Node/"+pod.Spec.NodeName, "Check node "+pod.Spec.NodeName, text, output,
		"Check the kubelet and the container runtime of node "+pod.Spec.NodeName+", and whether a volume fails to unmount there."), output)
}

// endedByKubelet explains a pod that the kubelet refused or evicted.
func endedByKubelet(c Case) *v1alpha1.Cause {
	status := &c.Pod.Status
	switch {
	case c.Pod.Rejected():
		return OfRejection(c.Pod.Spec.NodeName, status.Reason, status.Message)
	case c.Pod.Finished() && status.Message != "":
		return New(v1alpha1.CauseEvicted, "Node/"+c.Pod.Spec.NodeName, "Stop the evictions",
			fmt.Sprintf("The kubelet ended it (%.64s): %s.", status.Reason, Quote(status.Message)), "Raise the limit that it exceeds, or relieve the node.")
	default:
		return nil
	}
}

// OfRejection explains the kubelet's refusal to run a pod.
func OfRejection(node, reason, message string) *v1alpha1.Cause {
	return New(v1alpha1.CauseKubeletRejected, "Node/"+node, "Change the pod or the node",
		saying(fmt.Sprintf("The kubelet of node %s refuses it (%.64s)", node, reason), strings.TrimPrefix(message, "Pod was rejected: ")),
		"Change the template so that the node accepts it, or configure the node to allow it.")
}

func noSandbox(c Case) *v1alpha1.Cause {
	said := c.eventMessage(rollout.WithReason("FailedCreatePodSandBox", "NetworkNotReady", "FailedCreatePodContainer", "FailedPrepareDynamicResources"))
	if said == "" || c.Pod.Health(c.Now).State != rollout.Starting || c.Pod.VolumesMounted() {
		return nil
	}
	return New(v1alpha1.CauseSandboxFailed, "Node/"+c.Pod.Spec.NodeName, "Check the node's runtime",
		fmt.Sprintf("Its sandbox cannot be set up on node %s: %s.", c.Pod.Spec.NodeName, Quote(said)),
		"Check the node's network plugin and container runtime, and what the pod asks of them.")
}

// tinyMemoryLimit finds a limit such as 300m, which is less than one byte. It shows as an error of a
// volume, the sandbox or the runtime.
func tinyMemoryLimit(c Case) *v1alpha1.Cause {
	const leastThatWorks = 1 << 20
	for _, container := range c.Pod.Containers() {
		if limit := container.Spec.Resources.Limits.Memory(); !limit.IsZero() && limit.Value() < leastThatWorks && container.State.Running == nil {
			return New(v1alpha1.CauseOutOfMemory, c.object(), "Raise the memory limit",
				fmt.Sprintf("The memory limit of container %s is %s, which is too small to start anything.", container.Spec.Name, limit),
				"Raise it; the unit for mebibytes is Mi.")
		}
	}
	return nil
}
