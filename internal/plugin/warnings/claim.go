package warnings

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
)

// readWriteOnceClaim finds the claims that a new pod may be unable to mount while an old one has them.
func readWriteOnceClaim(s subject) (warnings []Warning) {
	if !s.keepsAnOldPod {
		return nil
	}
	for _, volume := range s.pod.Spec.Volumes {
		source := volume.PersistentVolumeClaim
		if source == nil { // An ephemeral volume gives each pod a claim of its own.
			continue
		}
		switch claim, modes := source.ClaimName, s.Claims[source.ClaimName]; {
		case len(modes) == 0 && s.FromFiles && s.replicas == 1 && !source.ReadOnly && !s.followsOldPod():
			warnings = append(warnings, found(SeverityNote,
				fmt.Sprintf("Claim %s is not in the input. If it is ReadWriteOnce, a new pod on another node would wait forever.", claim),
				"scan the claim too, or "+diagnose.FixOldFirst)...)
		case len(modes) == 0 || diagnose.Shareable(modes):
		case s.followsOldPod() && !slices.Contains(modes, corev1.ReadWriteOncePod):
			warnings = append(warnings, found(SeverityNote, fmt.Sprintf("Claim %s is %s. Old and new pod share a node, so both can mount it, "+
				"but a program that locks its files would not start a second time.", claim, modes[0]), diagnose.FixOldFirst)...)
		default:
			warnings = append(warnings, found(SeverityWarning, fmt.Sprintf("Claim %s is %s, so a new pod that cannot share it with the old one would wait forever.",
				claim, modes[0]), diagnose.FixOldFirst)...)
		}
	}
	return warnings
}

// followsOldPod reports whether a new pod lands on the old one's node, by being pinned to it or by affinity to itself.
func (s subject) followsOldPod() bool {
	terms := ptr.Deref(s.affinity().PodAffinity, corev1.PodAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution
	return s.onOneNode() || slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
		return term.TopologyKey == corev1.LabelHostname && s.termSelectsOldPods(term)
	})
}
