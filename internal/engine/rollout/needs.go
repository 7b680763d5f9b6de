package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	podresource "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
)

// This file finds what a pod needs exclusively, such as a host port, and so keeps from its successor.

// ClaimNames returns the PersistentVolumeClaims that the pod mounts.
func (p Pod) ClaimNames() []string {
	var names []string
	for i := range p.Spec.Volumes {
		if claim := p.Spec.Volumes[i].PersistentVolumeClaim; claim != nil {
			names = append(names, claim.ClaimName)
		}
	}
	return names
}

// SharedHostPort returns a host port that both pods need, as in "8080/TCP".
func (p Pod) SharedHostPort(other Pod) (string, bool) {
	theirs := other.HostPorts()
	for _, port := range p.HostPorts() {
		if slices.Contains(theirs, port) {
			return port, true
		}
	}
	return "", false
}

// HostPorts returns the host ports that the pod uses.
func (p Pod) HostPorts() []string {
	var ports []string
	for _, c := range p.Containers() {
		for _, port := range c.Spec.Ports {
			if p.Spec.HostNetwork {
				port.HostPort = port.ContainerPort // A template does not have this default yet.
			}
			if port.HostPort != 0 && !c.OneShot {
				ports = append(ports, fmt.Sprintf("%d/%s", port.HostPort, cmp.Or(port.Protocol, corev1.ProtocolTCP)))
			}
		}
	}
	return ports
}

// Repels reports whether the pod's required anti-affinity selects another pod. A namespaceSelector is taken to match.
func (p Pod) Repels(other Pod) bool {
	if p.Spec.Affinity == nil || p.Spec.Affinity.PodAntiAffinity == nil {
		return false
	}
	return slices.ContainsFunc(p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
		here := len(term.Namespaces) == 0 && other.Namespace == p.Namespace ||
			term.NamespaceSelector != nil || slices.Contains(term.Namespaces, other.Namespace)
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		return here && err == nil && selector.Matches(labels.Set(other.Labels))
	})
}

// ExtendedResources returns the devices and the like that the pod asks for.
func (p Pod) ExtendedResources() []corev1.ResourceName {
	names := map[corev1.ResourceName]bool{}
	for _, c := range p.Containers() {
		for name, amount := range c.Spec.Resources.Requests {
			if strings.Contains(string(name), "/") && !amount.IsZero() {
				names[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// Requests returns what the scheduler and a quota charge for the pod: the larger of its init and main
// containers, plus sidecars and overhead.
func (p Pod) Requests() corev1.ResourceList {
	return podresource.PodRequests(p.Pod, podresource.PodResourcesOptions{})
}

// Unrequested returns what a node has left for more pods, beside those of the given pods that it runs.
func Unrequested(node *corev1.Node, pods []corev1.Pod) corev1.ResourceList {
	free := node.Status.Allocatable.DeepCopy()
	for i := range pods {
		pod := Pod{Pod: &pods[i]}
		if pod.Spec.NodeName != node.Name || pod.Finished() {
			continue
		}
		for name, requested := range pod.nodeUsage() {
			if left, known := free[name]; known {
				left.Sub(requested)
				free[name] = left
			}
		}
	}
	return free
}

// FitsIn reports whether the pod needs no more than a node has left.
func (p Pod) FitsIn(free corev1.ResourceList) bool {
	for name, requested := range p.nodeUsage() {
		if left, known := free[name]; known && left.Cmp(requested) < 0 {
			return false
		}
	}
	return true
}

// nodeUsage is Requests, and one of the pods that a node may have.
func (p Pod) nodeUsage() corev1.ResourceList {
	usage := p.Requests()
	usage[corev1.ResourcePods] = p.QuotaUsage(corev1.ResourcePods)
	return usage
}

// Priority returns the priority that admission gave the pod.
func (p Pod) Priority() int32 { return ptr.Deref(p.Spec.Priority, 0) }

// MayPreempt reports whether the scheduler may remove pods of a lower priority to make room for the pod.
func (p Pod) MayPreempt() bool { return ptr.Deref(p.Spec.PreemptionPolicy, "") != corev1.PreemptNever }

// Lacking names the resources that the scheduler reports as insufficient for the pod.
func (p Pod) Lacking() (names []corev1.ResourceName) {
	for _, name := range slices.Sorted(maps.Keys(p.Requests())) {
		if strings.Contains(p.SchedulerMessage(), "Insufficient "+string(name)) {
			names = append(names, name)
		}
	}
	return names
}

// FitsInPlaceOf reports whether the holder's node would have enough of the given resources for pods once
// the holder is gone. A node that was not measured counts as having nothing free.
func (s Snapshot) FitsInPlaceOf(holder Pod, resources []corev1.ResourceName, pods ...Pod) bool {
	return !slices.ContainsFunc(resources, func(name corev1.ResourceName) bool {
		room := holder.Requests()[name]
		room.Add(s.Evidence.Free[holder.Spec.NodeName][name])
		for _, pod := range pods {
			room.Sub(pod.Requests()[name])
		}
		return room.Sign() < 0
	})
}

// QuotaUsage returns what the pod counts against one limit of a ResourceQuota.
func (p Pod) QuotaUsage(limit corev1.ResourceName) resource.Quantity {
	if limit == corev1.ResourcePods || limit == "count/pods" {
		return *resource.NewQuantity(1, resource.DecimalSI)
	}
	name, ofLimits := strings.CutPrefix(strings.TrimPrefix(string(limit), "requests."), "limits.")
	if ofLimits {
		return podresource.PodLimits(p.Pod, podresource.PodResourcesOptions{})[corev1.ResourceName(name)]
	}
	return p.Requests()[corev1.ResourceName(name)]
}

// HasAllNeedsOf reports whether a template needs no image, object, node or resource beyond those that the pod has.
func (p Pod) HasAllNeedsOf(template *corev1.PodTemplateSpec) bool {
	wanted, has := Pod{Pod: &corev1.Pod{Spec: template.Spec}}, p.Requests()
	for name, amount := range wanted.Requests() {
		if amount.Cmp(has[name]) > 0 {
			return false
		}
	}
	return p.HasTheImagesOf(template) && p.HasTheObjectsOf(template) &&
		labels.ValidatedSetSelector(wanted.Spec.NodeSelector).Matches(labels.Set(p.Spec.NodeSelector)) &&
		(wanted.Spec.Affinity == nil || equality.Semantic.DeepEqual(wanted.Spec.Affinity, p.Spec.Affinity))
}

// HasTheObjectsOf reports whether the pod needs each object that a template needs, such as a ConfigMap.
func (p Pod) HasTheObjectsOf(template *corev1.PodTemplateSpec) bool {
	own := References(&p.Spec)
	return !slices.ContainsFunc(References(&template.Spec), func(needed Reference) bool { return !slices.Contains(own, needed) })
}
