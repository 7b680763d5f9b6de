package gate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
)

// MaxFencesPerNamespace bounds what one tenant can add to the cost of every write in the cluster.
const MaxFencesPerNamespace = 16

func (g Gate) fenceVetoes(fence v1alpha1.RolloutFenceSpec) []diagnose.Veto {
	return diagnose.Vetoes(g.fencingDisabled(fence), g.fenceLimit(fence))
}

// holdVetoes are the fenceVetoes of a hold, with what a person can do in the meantime.
func (g Gate) holdVetoes(v Verdict) []diagnose.Veto {
	vetoes := g.fenceVetoes(g.Guard.ReleaseFence(v.Release))
	if owner := g.Release.Owner; owner != nil && len(vetoes) > 0 {
		group, _, _ := strings.Cut(owner.APIVersion, "/")
		vetoes[0].Advice += fmt.Sprintf(" Meanwhile, `kubectl annotate --overwrite -n %s %s.%s %s "+
			"helm.sdk.operatorframework.io/rollback-force=false` stops the leak of Secrets, though not the loop.",
			g.Guard.Namespace, strings.ToLower(owner.Kind), group, owner.Name)
	}
	return vetoes
}

func (g Gate) fencingDisabled(fence v1alpha1.RolloutFenceSpec) *diagnose.Veto {
	veto := &diagnose.Veto{Reason: v1alpha1.VetoFencingDisabled, Next: "Turn fencing on"}
	switch fencing := g.Fencing; {
	case !fencing.Enabled:
		veto.Advice = "Fencing is off. Set fencing.enabled in the guardian's chart, which needs Kubernetes 1.30 or later."
	case !slices.Contains(fencing.Enforced, fence.Kind()):
		veto.Advice = "The guardian's ValidatingAdmissionPolicy or its binding is missing, so a fence would do nothing. Run helm upgrade to restore it."
	default:
		return nil
	}
	return veto
}

func (g Gate) fenceLimit(fence v1alpha1.RolloutFenceSpec) *diagnose.Veto {
	if fencing := g.Fencing; len(fencing.Fences) < MaxFencesPerNamespace || fencing.Exists(fence) {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoFenceLimit,
		Advice: fmt.Sprintf("This namespace has its limit of %d fences. List them with kubectl get rolloutfences, and repair those workloads first.",
			MaxFencesPerNamespace),
		Next: "Lift other fences",
	}
}
