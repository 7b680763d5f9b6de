package warnings

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// budgetRefusesRepair asks whether the pod that a repair removes could be evicted: a StatefulSet's
// crashing member, or the Ready old pod of a Deployment that can deadlock.
func budgetRefusesRepair(s subject) []Warning {
	if s.replicas == 0 || s.StatefulSet() == nil && (!s.keepsAnOldPod || !s.needsRepair) {
		return nil
	}
	budgets := slices.DeleteFunc(slices.Clone(s.Budgets), func(budget policyv1.PodDisruptionBudget) bool {
		return budget.Spec.Selector == nil || !rollout.Selects(budget.Spec.Selector, s.pod.Labels)
	})
	severity := warningIf(s.replicas > 1) // Many charts give a single replica a budget by default.
	switch {
	case len(budgets) == 0:
		return nil
	case len(budgets) > 1:
		return found(severity, fmt.Sprintf("PodDisruptionBudgets %s and %s both select its pods, and Kubernetes evicts no such pod.",
			budgets[0].Name, budgets[1].Name), "keep one of them")
	}
	const allowUnhealthy = "set its unhealthyPodEvictionPolicy to AlwaysAllow"
	spec, refuses := budgets[0].Spec, "PodDisruptionBudget "+budgets[0].Name+" would refuse to "
	healthy := rollout.Scaled(spec.MinAvailable, s.replicas, true)
	if spec.MaxUnavailable != nil {
		healthy = s.replicas - rollout.Scaled(spec.MaxUnavailable, s.replicas, true)
	}
	// An unready pod may go while the budget is met, and at least one pod is healthy.
	switch mayCrash := s.replicas - max(healthy, 1); {
	case s.StatefulSet() == nil && healthy >= s.replicas:
		return found(severity, refuses+"let the old pod go.", "let it allow one disruption")
	case s.StatefulSet() == nil, ptr.Deref(spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow:
		return nil
	case mayCrash < 1:
		return found(severity, refuses+"evict a crash-looping pod.", allowUnhealthy)
	case s.updatedAtOnce() > mayCrash:
		return found(SeverityWarning, refuses+fmt.Sprintf("evict any of the %d members that a bad rollout breaks at once.", s.updatedAtOnce()), allowUnhealthy)
	case mayCrash == 1:
		return found(SeverityNote, refuses+"evict either of two members that crash at the same time.", allowUnhealthy)
	default:
		return nil
	}
}

// updatedAtOnce returns how many members of a StatefulSet a rollout replaces together.
func (s subject) updatedAtOnce() int {
	settings := ptr.Deref(s.StatefulSet().Spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	return min(s.replicas, max(1, rollout.Scaled(settings.MaxUnavailable, s.replicas, false)))
}
