package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Risk is a deadlock that has not happened yet.
type Risk struct {
	Type    string
	Message string
}

// The types of risk.
const (
	RiskLock          = "LeaderForLifeLock"
	RiskHostPort      = "HostPort"
	RiskClaim         = "ReadWriteOnceClaim"
	RiskMissingBlock  = "MissingRollingUpdateBlock"
	RiskBudgetRefuses = "BudgetRefusesRepair"
	RiskUnfinished    = "UnfinishedRemedy"
)

// Risks looks at a workload's spec, so it needs whole templates and also works on manifests that
// have never been applied. With guessLocks, it goes by the template where there are no pods.
func Risks(snapshot rollout.Snapshot, guessLocks bool) []Risk {
	switch {
	case snapshot.Workload == nil || snapshot.Workload.Replicas() == 0:
		return nil
	case snapshot.Deployment() != nil:
		return deploymentRisks(snapshot, guessLocks)
	case snapshot.StatefulSet() == nil:
		return nil
	}
	set := snapshot.StatefulSet()
	var risks []Risk
	if strategy := set.Spec.UpdateStrategy; strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && strategy.RollingUpdate == nil {
		risks = append(risks, Risk{RiskMissingBlock, "The update strategy has type RollingUpdate and no rollingUpdate block, " +
			"so a broken pod that is deleted can come back on its old revision. Set spec.updateStrategy.rollingUpdate.partition to 0."})
	}
	return append(risks, budgetRisks(snapshot, &set.Spec.Template, false)...)
}

func deploymentRisks(snapshot rollout.Snapshot, guessLocks bool) (risks []Risk) {
	deployment := snapshot.Deployment()
	if deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return nil
	}
	pod := rollout.Pod{Pod: &corev1.Pod{Spec: deployment.Spec.Template.Spec}}
	spare, replicas := deployment.MaxUnavailable(), deployment.Replicas()
	if lock := lockForLife(snapshot, guessLocks); lock != "" && spare < replicas && hasProbe(pod) {
		risks = append(risks, Risk{RiskLock, lock + " A new pod that cannot pass its probes without the lock would wait for it forever. " +
			capitalized(fixOldFirst) + "."})
	}
	if ports := pod.HostPorts(); len(ports) > 0 && spare == 0 {
		risks = append(risks, Risk{RiskHostPort, fmt.Sprintf("A new pod needs host port %s while an old one still has it, "+
			"and would wait forever unless a node is spare. %s.", ports[0], capitalized(fixNoSurge))})
	}
	for _, claim := range pod.ClaimNames() {
		if modes := snapshot.Claims[claim]; spare < replicas && len(modes) > 0 && !shareable(modes) {
			risks = append(risks, Risk{RiskClaim, fmt.Sprintf("Claim %s is %s, so a new pod that cannot share it with the old one would wait forever. %s.",
				claim, modes[0], capitalized(fixOldFirst))})
		}
	}
	if risks == nil {
		return nil
	}
	return append(risks, budgetRisks(snapshot, &deployment.Spec.Template, true)...)
}

func lockForLife(snapshot rollout.Snapshot, guess bool) string {
	for _, lock := range snapshot.Locks {
		if _, held := snapshot.Holder(lock); held && lock.ForLife() {
			return fmt.Sprintf("A pod holds ConfigMap %s for as long as it exists.", lock.Name)
		}
	}
	if !guess || len(snapshot.Pods) > 0 {
		return ""
	}
	containers := snapshot.Deployment().Spec.Template.Spec.Containers
	for i := range containers {
		if hasVariable(&containers[i], "OPERATOR_NAME") && hasVariable(&containers[i], "POD_NAME") {
			return "The variables OPERATOR_NAME and POD_NAME suggest operator-sdk's leader-for-life lock."
		}
	}
	return ""
}

func hasProbe(pod rollout.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return cmp.Or(c.ReadinessProbe, c.StartupProbe) != nil })
}

// budgetRisks asks whether one pod could be evicted while all the others are Ready.
func budgetRisks(snapshot rollout.Snapshot, template *corev1.PodTemplateSpec, podIsReady bool) []Risk {
	budgets := slices.DeleteFunc(slices.Clone(snapshot.Budgets), func(budget policyv1.PodDisruptionBudget) bool {
		return budget.Spec.Selector == nil || !rollout.Selects(budget.Spec.Selector, template.Labels)
	})
	switch {
	case len(budgets) == 0:
		return nil
	case len(budgets) > 1:
		return []Risk{{RiskBudgetRefuses, fmt.Sprintf("PodDisruptionBudgets %s and %s both select its pods, and Kubernetes evicts no such pod. Keep one of them.",
			budgets[0].Name, budgets[1].Name)}}
	}
	spec, replicas := budgets[0].Spec, snapshot.Workload.Replicas()
	healthy := rollout.Scaled(spec.MinAvailable, replicas, true)
	if spec.MaxUnavailable != nil {
		healthy = replicas - rollout.Scaled(spec.MaxUnavailable, replicas, true)
	}
	switch alwaysAllow := ptr.Deref(spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow; {
	case podIsReady && healthy >= replicas:
		return []Risk{{RiskBudgetRefuses, fmt.Sprintf("PodDisruptionBudget %s would refuse to let the old pod go. Let it allow one disruption.", budgets[0].Name)}}
	case !podIsReady && !alwaysAllow && (healthy >= replicas || healthy <= 0 && replicas == 1):
		return []Risk{{RiskBudgetRefuses, fmt.Sprintf("PodDisruptionBudget %s would refuse to evict a crash-looping pod. "+
			"Set its unhealthyPodEvictionPolicy to AlwaysAllow.", budgets[0].Name)}}
	default:
		return nil
	}
}

func capitalized(text string) string { return strings.ToUpper(text[:1]) + text[1:] }
