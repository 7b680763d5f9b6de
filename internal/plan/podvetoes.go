package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Vetoes that depend on which pods would go.

func nodeUnreachable(pod rollout.Pod) *Veto {
	if !pod.NodeUnreachable {
		return nil
	}
	return &Veto{
		Reason: v1alpha1.BlockNodeUnreachable,
		Advice: fmt.Sprintf("Node %s is not Ready, so %s may still be running and a deletion could not finish. "+
			"Bring the node back, or delete the Node once you are sure that the machine is off.", pod.Spec.NodeName, pod.Name),
		Next: "Repair the node",
	}
}

// disruptionBudget names a Ready pod if it can, since no approval waives that. actionField is
// the setting that can be changed to Delete, if there is one.
func (p planner) disruptionBudget(pods []rollout.Pod, actionField string) *Veto {
	refused := slices.DeleteFunc(slices.Clone(pods), func(pod rollout.Pod) bool { return len(p.Snapshot.RefusingBudgets(pod)) == 0 })
	if len(refused) == 0 {
		return nil
	}
	pod := refused[max(0, slices.IndexFunc(refused, rollout.Pod.Ready))]
	budgets := p.Snapshot.RefusingBudgets(pod)
	advice := fmt.Sprintf("PodDisruptionBudget %s refuses the eviction of %s. ", budgets[0], pod.Name)
	switch {
	case len(budgets) > 1:
		advice = fmt.Sprintf("PodDisruptionBudgets %s all select %s, and Kubernetes evicts no such pod. Keep one of them",
			strings.Join(budgets, ", "), pod.Name)
	case pod.Ready():
		advice += "Let it allow one disruption"
	default:
		advice += "Set its unhealthyPodEvictionPolicy to AlwaysAllow"
	}
	if actionField != "" {
		advice += ", or set " + actionField + " to Delete"
	}
	return &Veto{Reason: v1alpha1.BlockDisruptionBudget, Advice: advice + ".", Next: "Relax the PDB", Waivable: !pod.Ready()}
}

func (p planner) lastWebhookBackend(leaving, staying []rollout.Pod) *Veto {
	webhook, needed := p.Snapshot.WebhookNeeding(leaving, staying)
	if !needed {
		return nil
	}
	return &Veto{
		Reason: v1alpha1.BlockLastWebhookBackend,
		Advice: fmt.Sprintf("The old pod is the last Ready backend of webhook %s, which fails closed and must admit what would replace it. "+
			"Exclude namespace %s with the webhook's namespaceSelector.", webhook, p.Guard.Namespace),
		Next: "Narrow the webhook",
	}
}

func (p planner) workloadPaused() *Veto {
	if !p.Snapshot.Deployment.Spec.Paused {
		return nil
	}
	return &Veto{
		Reason: v1alpha1.BlockWorkloadPaused,
		Advice: fmt.Sprintf("The Deployment is paused. To resume it, run `kubectl rollout resume -n %s deployment/%s`.",
			p.Guard.Namespace, p.Snapshot.Deployment.Name),
		Next: "Resume the Deployment",
	}
}

func revisionBrokenAt(witness rollout.Pod, health rollout.Health) *Veto {
	return &Veto{
		Reason: v1alpha1.BlockNewRevisionBroken,
		Advice: fmt.Sprintf("Pod %s is already on the target revision and %s. Fix or revert the template.", witness.Name, health.Describe()),
		Next:   "Fix the template",
	}
}

// witnesses are the pods whose state says something about the target revision.
func (p planner) witnesses() []rollout.Pod {
	return slices.DeleteFunc(p.Snapshot.TargetPods(), func(pod rollout.Pod) bool { return pod.NodeUnreachable })
}
