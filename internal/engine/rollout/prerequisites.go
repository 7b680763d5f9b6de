package rollout

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/volume"
	psapi "k8s.io/pod-security-admission/api"
	pspolicy "k8s.io/pod-security-admission/policy"
)

// Prerequisites is what decides whether a ReplicaSet could create and run another pod.
type Prerequisites struct {
	// Missing holds the references that were looked up, and are gone or being deleted.
	Missing map[Reference]bool
	// OwnedByNew are the references that the new ReplicaSet owns, and that would be deleted with it.
	OwnedByNew []Reference
	// Volumes has the PersistentVolumes of the claims, by the claim's name. They are no longer read once a remedy has retired the holder.
	Volumes map[string]*corev1.PersistentVolume
	// Nodes are the nodes of the workload's pods, plus other nodes if a revision fits on none of the
	// pods' nodes. Nodes is empty if nodes could not be read.
	Nodes []*corev1.Node
	// NamespaceLabels include those that configure Pod Security.
	NamespaceLabels map[string]string
	NamespaceUID    types.UID

	// Quotas and LimitRanges are those of the namespace.
	Quotas      []*corev1.ResourceQuota
	LimitRanges []*corev1.LimitRange
	// Rivals is no longer read once a remedy has retired the holder.
	Rivals Rivals
	// NodePods has the pods of every namespace on each node that runs a new pod. A node whose pods could not be read is left out.
	// They are read only before a remedy begins.
	NodePods map[string][]corev1.Pod
	// Services are those of the namespace. They are no longer read once a remedy has retired the holder.
	Services       []corev1.Service
	ServicesUnread bool
	// RelatedPods are the pods of Jobs and of the same release. Unlike Rivals.Neighbours they are whole. They are read only before a remedy begins.
	RelatedPods []corev1.Pod
	// JobEvents say that a Job created a pod. They outlive the Job, which Helm and Argo CD often delete once it has succeeded. They are
	// read only before a remedy begins, and JobEventsUnread is true if that read failed or was incomplete.
	JobEvents       []corev1.Event
	JobEventsUnread bool
}

// Rivals describes the other pods that could take the node capacity or quota that a removed pod frees.
type Rivals struct {
	// Unscheduled are the pods without a node. AllUnscheduled is false if there may be more, as in
	// namespaces that the guardian may not read.
	Unscheduled    []*corev1.Pod
	AllUnscheduled bool
	// Refusals are the namespace's Events about pods that could not be created. They are read only if the
	// namespace has a quota, and RefusalsKnown says whether the read worked. Neighbours are the namespace's pods.
	Refusals      []corev1.Event
	RefusalsKnown bool
	Neighbours    []corev1.Pod
}

// NextPod predicts the pod that a ReplicaSet would create. It copies an existing pod if there is
// one, because an existing pod includes what admission webhooks add to the template.
func (s Snapshot) NextPod(set *appsv1.ReplicaSet) Pod {
	next := TemplatePod(set)
	if existing := s.ActivePodsOf(set.Name); len(existing) > 0 {
		next.ObjectMeta, next.Spec = existing[0].ObjectMeta, existing[0].Spec
		next.Spec.NodeName, next.Spec.EphemeralContainers = set.Spec.Template.Spec.NodeName, nil
	}
	return next
}

// PodSecurityRefusal says why the namespace's Pod Security level would refuse a pod, or returns "".
// A default level in the API server's own configuration cannot be seen from here.
func (p Prerequisites) PodSecurityRefusal(pod Pod) string {
	open := psapi.LevelVersion{Level: psapi.LevelPrivileged, Version: psapi.LatestVersion()}
	// For a label that it cannot read, this returns the strictest level, as admission does.
	levels, _ := psapi.PolicyToEvaluate(p.NamespaceLabels, psapi.Policy{Enforce: open, Audit: open, Warn: open})
	if levels.Enforce.Level == psapi.LevelPrivileged {
		return ""
	}
	evaluator, err := pspolicy.NewEvaluator(pspolicy.DefaultChecks(), nil)
	if err != nil {
		return "Pod Security could not be checked: " + err.Error()
	}
	result := pspolicy.AggregateCheckResults(evaluator.EvaluatePod(levels.Enforce, &pod.ObjectMeta, &pod.Spec))
	if result.Allowed {
		return ""
	}
	return fmt.Sprintf("the namespace's Pod Security level %s forbids it (%s)", levels.Enforce.Level, result.ForbiddenReason())
}

// NodeRefusal completes "Node x ..." with the reason why the node would not take the pod, even if
// the node were empty. It returns "" if the node would take the pod.
func NodeRefusal(node *corev1.Node, pod Pod) string {
	pinned := pod.Spec.NodeName != "" // Such a pod bypasses the scheduler, and only the kubelet checks it.
	taint, repelled := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations, func(taint *corev1.Taint) bool {
		return taint.Effect == corev1.TaintEffectNoExecute || taint.Effect == corev1.TaintEffectNoSchedule && !pinned
	}, true)
	matches, err := nodeaffinity.GetRequiredNodeAffinity(pod.Pod).Match(node)
	switch {
	case pinned && pod.Spec.NodeName != node.Name:
		return "is not the one in the pod's nodeName"
	case CordonedFor(node, pod):
		return "is cordoned"
	case repelled:
		return "has the taint " + taint.ToString()
	case err != nil || !matches:
		return "does not match the pod's node selector or affinity"
	}
	requests := resource.PodRequests(pod.Pod, resource.PodResourcesOptions{})
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if available, known := node.Status.Allocatable[name]; known && available.Cmp(requests[name]) < 0 {
			return "has less " + string(name) + " than the pod requests"
		}
	}
	return ""
}

// NodeChange is NodeRefusal for a node that has taken a pod, but would now refuse both such a pod and a pod of the template.
func NodeChange(node *corev1.Node, pod Pod, template *corev1.PodTemplateSpec) string {
	again := Pod{Pod: &corev1.Pod{Spec: pod.Spec}}
	if again.Spec.NodeName = template.Spec.NodeName; NodeRefusal(node, Pod{Pod: &corev1.Pod{Spec: template.Spec}}) == "" {
		return ""
	}
	return NodeRefusal(node, again)
}

// NodeRefusal is the function NodeRefusal, and also checks that the node can reach the pod's volumes.
func (p Prerequisites) NodeRefusal(node *corev1.Node, pod Pod) string {
	for _, claim := range pod.ClaimNames() {
		if bound := p.Volumes[claim]; bound != nil && volume.CheckNodeAffinity(bound, node.Labels) != nil {
			return "does not match the node affinity of PersistentVolume " + bound.Name
		}
	}
	return NodeRefusal(node, pod)
}

// AdmissionRefusal says why a ReplicaSet's next pod is known to be refused, or returns "".
func (s Snapshot) AdmissionRefusal(set *appsv1.ReplicaSet) string {
	if set == nil {
		return ""
	}
	if refusal := CreationRefusal(set); refusal != "" {
		return fmt.Sprintf("the API server refuses its pods (%.600s)", refusal)
	}
	if !s.Read.Has(InputPrerequisites) {
		return ""
	}
	return s.Prerequisites.PodSecurityRefusal(s.NextPod(set))
}

// MissingReference names an object that a ReplicaSet's pods need and that is known to be gone, or returns "".
func (s Snapshot) MissingReference(set *appsv1.ReplicaSet) string {
	for _, reference := range References(&set.Spec.Template.Spec) {
		if s.Prerequisites.Missing[reference] {
			return reference.String() + " is gone, or is being deleted"
		}
	}
	return ""
}

// CordonedFor reports whether a node's cordon keeps a pod away.
func CordonedFor(node *corev1.Node, pod Pod) bool {
	cordon := &corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	return node.Spec.Unschedulable && pod.Spec.NodeName == "" && !scheduling.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, cordon, true)
}
