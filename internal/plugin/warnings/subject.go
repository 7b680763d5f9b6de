package warnings

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// subject is a workload, and what its strategy comes to after defaults and rounding.
type subject struct {
	Input

	// pod is the pod that the template would give.
	pod rollout.Pod
	// replicas is the fewest that a Deployment runs with, or the number that a StatefulSet has.
	replicas int
	// surgesFirst is true of a Deployment that removes no old pod until a new one is Ready.
	surgesFirst bool
	// keepsAnOldPod is true of a Deployment that keeps at least one old pod until a new one is Ready.
	keepsAnOldPod bool
	// surgesOnNode is true of a DaemonSet that starts each new pod beside the old one.
	surgesOnNode bool
	// needsRepair is true once a check has given a warning.
	needsRepair bool
}

func newSubject(in Input) subject {
	template := in.Workload.Template()
	s := subject{Input: in, replicas: in.Workload.Replicas(), pod: rollout.Pod{Pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: in.Workload.GetNamespace(), Labels: template.Labels}, Spec: template.Spec,
	}}}
	if deployment := in.Deployment(); deployment != nil && s.replicas > 0 {
		if in.Autoscaler != nil {
			s.replicas = max(1, int(ptr.Deref(in.Autoscaler.Spec.MinReplicas, 1)))
		}
		scaled := *deployment.Deployment
		scaled.Spec.Replicas = new(int32(s.replicas)) //nolint:gosec // It was an int32.
		unavailable := rollout.NewDeployment(&scaled, nil).MaxUnavailable()
		s.surgesFirst, s.keepsAnOldPod = unavailable == 0, unavailable < s.replicas
	}
	if set := in.DaemonSet(); set != nil && (s.replicas > 0 || !set.HasStatus()) {
		strategy := set.Spec.UpdateStrategy
		s.surgesOnNode = strategy.Type != appsv1.OnDeleteDaemonSetStrategyType && strategy.RollingUpdate != nil &&
			rollout.Scaled(strategy.RollingUpdate.MaxSurge, 1, true) > 0
	}
	return s
}

// needsSparePlace reports whether a new pod must be placed while every old one is still there.
func (s subject) needsSparePlace() bool { return s.surgesFirst || s.surgesOnNode }

// fixNoSurge is the change after which an old pod goes before the new one comes.
func (s subject) fixNoSurge() string {
	if s.DaemonSet() != nil {
		return "set maxSurge to 0 and maxUnavailable to 1 in the DaemonSet's spec.updateStrategy.rollingUpdate"
	}
	return diagnose.FixNoSurge
}

// waitsForever ends a sentence about a new pod that needs something of which the old pod's node has no more.
func (s subject) waitsForever(unless string) string {
	if s.onOneNode() {
		return "and would wait forever, because it can run only on the old pod's node."
	}
	return "and would wait forever unless " + unless + "."
}

// onOneNode reports whether a new pod can run only where the old one does.
func (s subject) onOneNode() bool {
	spec := &s.pod.Spec
	if s.DaemonSet() != nil || spec.NodeName != "" || spec.NodeSelector[corev1.LabelHostname] != "" {
		return true
	}
	terms := s.nodeTerms()
	return len(terms) == 1 && slices.ContainsFunc(slices.Concat(terms[0].MatchExpressions, terms[0].MatchFields), func(r corev1.NodeSelectorRequirement) bool {
		return (r.Key == corev1.LabelHostname || r.Key == metav1.ObjectNameField) && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1
	})
}

// onChosenNodes reports whether the pod is kept to some nodes by more than their system and architecture.
func (s subject) onChosenNodes() bool {
	narrows := func(key string) bool {
		return !slices.Contains([]string{corev1.LabelOSStable, corev1.LabelArchStable, "beta.kubernetes.io/os", "beta.kubernetes.io/arch"}, key)
	}
	for key := range s.pod.Spec.NodeSelector {
		if narrows(key) {
			return true
		}
	}
	return s.onOneNode() || slices.ContainsFunc(s.nodeTerms(), func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return narrows(r.Key) && (r.Operator == corev1.NodeSelectorOpIn || r.Operator == corev1.NodeSelectorOpExists)
		})
	})
}

func (s subject) affinity() corev1.Affinity { return ptr.Deref(s.pod.Spec.Affinity, corev1.Affinity{}) }

func (s subject) nodeTerms() []corev1.NodeSelectorTerm {
	required := ptr.Deref(s.affinity().NodeAffinity, corev1.NodeAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution
	return ptr.Deref(required, corev1.NodeSelector{}).NodeSelectorTerms
}

// selectsOldPods reports whether a selector of the template, with its matchLabelKeys, selects the pods of the revision before.
func (s subject) selectsOldPods(selector *metav1.LabelSelector, matchLabelKeys []string) bool {
	return selector != nil && rollout.Selects(selector, s.pod.Labels) &&
		!slices.Contains(matchLabelKeys, appsv1.DefaultDeploymentUniqueLabelKey) && !slices.Contains(matchLabelKeys, appsv1.ControllerRevisionHashLabelKey)
}

// termSelectsOldPods is selectsOldPods for a term of pod affinity or anti-affinity.
func (s subject) termSelectsOldPods(term corev1.PodAffinityTerm) bool {
	ownNamespace := len(term.Namespaces) == 0 && term.NamespaceSelector == nil || slices.Contains(term.Namespaces, s.pod.Namespace) ||
		term.NamespaceSelector != nil && rollout.Selects(term.NamespaceSelector, map[string]string{corev1.LabelMetadataName: s.pod.Namespace})
	onlyOthers := slices.ContainsFunc(term.MismatchLabelKeys, func(key string) bool { return s.pod.Labels[key] != "" })
	return ownNamespace && !onlyOthers && s.selectsOldPods(term.LabelSelector, term.MatchLabelKeys)
}
