package warnings

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// selfAntiAffinity finds required anti-affinity under which a rollout needs one more node or zone than there are replicas.
func selfAntiAffinity(s subject) []Warning {
	if !s.needsSparePlace() || s.pod.Spec.NodeName != "" { // With a nodeName, the scheduler never sees the pod.
		return nil
	}
	for _, term := range ptr.Deref(s.affinity().PodAntiAffinity, corev1.PodAntiAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution {
		if s.termSelectsOldPods(term) {
			// One replica that may run anywhere needs only a second node, which most clusters have.
			return found(warningIf(s.replicas > 1 || s.onChosenNodes() || term.TopologyKey != corev1.LabelHostname),
				fmt.Sprintf("Required anti-affinity keeps a new pod from each %s that has an old one. It has to be placed before any of those goes, %s",
					domain(term.TopologyKey), s.waitsForever(fmt.Sprintf("there are at least %d that it may use", s.replicas+1))), s.fixNoSurge())
		}
	}
	return nil
}

// domain names what a topology key tells apart.
func domain(topologyKey string) string {
	switch topologyKey {
	case corev1.LabelHostname:
		return "node"
	case corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone:
		return "zone"
	default:
		return "value of " + topologyKey
	}
}
