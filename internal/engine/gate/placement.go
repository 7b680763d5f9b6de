package gate

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file checks what else each further pod needs to be placed. A serving pod met those needs when it was created, and they may not be met now.

// unprovenPlacement names such a need of either revision that nothing shows to be met, or returns "".
func (g Gate) unprovenPlacement(old *appsv1.ReplicaSet, serving rollout.Pod) string {
	// The scheduler names only the first check that fails, so it has answered only if a new pod has a node.
	placed := slices.ContainsFunc(g.TargetPods(), func(pod rollout.Pod) bool { return pod.Spec.NodeName != "" && !pod.Ready() })
	for _, set := range []*appsv1.ReplicaSet{old, g.Deployment().New} {
		pod := rollout.TemplatePod(set)
		if i := slices.IndexFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Ephemeral != nil }); i >= 0 {
			return fmt.Sprintf("Each pod of revision %s needs a new PersistentVolume for its volume %s, and there may not be enough.",
				set.Name, pod.Spec.Volumes[i].Name)
		}
		if rule := g.ruleAboutOtherPods(pod, serving); rule != "" && !placed {
			return fmt.Sprintf("Revision %s has %.300s. That depends on other pods, and the scheduler has not checked it for a new pod.", set.Name, rule)
		}
	}
	return ""
}

// ruleAboutOtherPods describes a required pod affinity that no pod on the serving pod's node meets, or a topology spread
// that also counts the pods of other workloads. Otherwise it returns "".
func (g Gate) ruleAboutOtherPods(pod, serving rollout.Pod) string {
	affinity := ptr.Deref(ptr.Deref(pod.Spec.Affinity, corev1.Affinity{}).PodAffinity, corev1.PodAffinity{})
	for _, term := range affinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if !slices.ContainsFunc(g.Prerequisites.Rivals.Neighbours, func(object corev1.Pod) bool {
			other := rollout.Pod{Pod: &object}
			return other.Active() && other.Spec.NodeName == serving.Spec.NodeName && rollout.Selects(term.LabelSelector, other.Labels)
		}) {
			return "a required affinity to pods with the labels " + metav1.FormatLabelSelector(term.LabelSelector)
		}
	}
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.DoNotSchedule && spread.LabelSelector != nil &&
			slices.ContainsFunc(g.Prerequisites.Rivals.Neighbours, func(other corev1.Pod) bool {
				return rollout.Selects(spread.LabelSelector, other.Labels) && !rollout.Selects(g.Workload.Selector(), other.Labels)
			}) {
			return "a topology spread over the pods with the labels " + metav1.FormatLabelSelector(spread.LabelSelector)
		}
	}
	return ""
}
