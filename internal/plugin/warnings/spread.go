package warnings

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// hardTopologySpread finds a spread that can leave no place for one more pod.
//
// The emptiest domain may always take a pod, so a spread blocks only if that domain cannot be used or
// does not exist. Each of the others then takes maxSkew pods and no more.
func hardTopologySpread(s subject) (warnings []Warning) {
	if !s.surgesFirst || s.pod.Spec.NodeName != "" {
		return nil
	}
	for _, spread := range s.pod.Spec.TopologySpreadConstraints {
		skew := max(1, int(spread.MaxSkew))
		if spread.WhenUnsatisfiable == corev1.ScheduleAnyway || s.replicas < skew || !s.selectsOldPods(spread.LabelSelector, spread.MatchLabelKeys) {
			continue
		}
		filled := s.replicas%skew == 0 // Otherwise one of the domains in use has room.
		severity, when := SeverityNote, "the emptiest one is full or tainted"
		switch domains := int(ptr.Deref(spread.MinDomains, 1)); {
		case filled && s.replicas/skew < domains:
			severity, when = SeverityWarning, fmt.Sprintf("there are only %d, which is less than its minDomains", s.replicas/skew)
		case filled && s.replicas > 1 && spread.TopologyKey == corev1.LabelHostname && ptr.Deref(spread.NodeTaintsPolicy, "") != corev1.NodeInclusionPolicyHonor:
			severity, when = SeverityWarning, "the old pods fill the usable nodes and another is tainted, as those of a control plane are"
		}
		warnings = found(severity, fmt.Sprintf("A hard topology spread counts the old pods in each %s, so a new pod would wait forever if %s.",
			domain(spread.TopologyKey), when), "add pod-template-hash to the constraint's matchLabelKeys, or "+s.fixNoSurge())
		if severity == SeverityWarning {
			break
		}
	}
	return warnings
}
