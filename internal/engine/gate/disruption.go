package gate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file checks what the removal of pods would disrupt.

// disruptionVetoes applies to RemovePod and HandOver.
func (g Gate) disruptionVetoes(v Verdict) []diagnose.Veto {
	leaving := g.retires(v)
	var staying []rollout.Pod
	if v.Remedy.Kind == diagnose.HandOver && v.Lock == nil {
		staying = slices.DeleteFunc(slices.Clone(g.Pods), v.Pod.Is)
	}
	var paused, webhook, working, budget, preemption *diagnose.Veto
	if v.Action == v1alpha1.ActionEvict {
		budget = g.disruptionBudget(leaving, v.Remedy.Setting)
	}
	switch {
	case v.Remedy.Kind == diagnose.RemovePod:
		working = g.podWorks(v.Pod)
	case g.Deployment() != nil:
		// Scaling ignores PodDisruptionBudgets, so the guardian checks them itself for the Ready pods.
		budget = g.disruptionBudget(slices.DeleteFunc(slices.Clone(leaving), func(pod rollout.Pod) bool { return !pod.Ready() }), "")
		working = diagnose.FirstVeto(g.servingOldPods(leaving), g.servesWhatNoSuccessorWould)
		paused, webhook = g.workloadPaused(), g.lastWebhookBackend(leaving, staying)
		preemption = diagnose.FirstVeto(g.Waiters(), g.wouldPreempt)
	default:
		webhook = g.lastWebhookBackend(leaving, staying)
	}
	return diagnose.Vetoes(diagnose.FirstVeto(leaving, diagnose.NodeUnreachable), working, paused, webhook, budget, preemption, g.handoverShutdown(v))
}

// podWorks vetoes simply removing a working pod. Only a handover may do that, because it verifies the successor.
func (g Gate) podWorks(pod rollout.Pod) *diagnose.Veto {
	if !pod.Active() || g.Clock.Health(pod).State != rollout.Working || g.surplusCanGo(pod) {
		return nil
	}
	return &diagnose.Veto{
		Reason:   v1alpha1.VetoStillServing,
		Advice:   fmt.Sprintf("Pod %s is Ready, and may be serving clients. Check that it can be restarted.", pod.Name),
		Next:     "Check what the pod serves",
		Waivable: true,
	}
}

// servesWhatNoSuccessorWould vetoes retiring a pod that is an endpoint of a Service, if its successor would not be one. The
// successor would be Ready, so no probation would notice the outage.
func (g Gate) servesWhatNoSuccessorWould(pod rollout.Pod) *diagnose.Veto {
	old := g.Deployment().Set(pod.Revision)
	for i := 0; old != nil && i < len(g.Prerequisites.Services); i++ {
		service := &g.Prerequisites.Services[i]
		if reason := rollout.LostEndpoint(service, rollout.TemplatePod(old), rollout.TemplatePod(g.Deployment().New)); reason != "" {
			return &diagnose.Veto{
				Reason: v1alpha1.VetoStillServing,
				Advice: fmt.Sprintf("Service %s sends its clients to pod %s, and the new revision %s. Correct the Service or the template.",
					service.Name, pod.Name, reason),
				Next: "Correct Service " + service.Name, Waivable: true,
			}
		}
	}
	return nil
}

// surplusCanGo reports whether a StatefulSet's surplus pod may be removed although it is Ready. Either
// enough other pods are Ready, or a member is missing and no unready surplus pod could make room instead.
func (g Gate) surplusCanGo(pod rollout.Pod) bool {
	gap := g.Workload.Gap(g.Pods)
	onlyWay := gap.Missing > 0 && !slices.ContainsFunc(gap.Surplus, func(other rollout.Pod) bool { return !other.Ready() })
	return g.StatefulSet() != nil && slices.ContainsFunc(gap.Surplus, pod.Is) && (g.CanSpareAReadyPod() || onlyWay)
}

// disruptionBudget vetoes an eviction that a PodDisruptionBudget would refuse. It prefers to name a Ready pod,
// since no approval waives the veto for a Ready pod. setting is the field that can be changed to Delete, if any.
func (g Gate) disruptionBudget(pods []rollout.Pod, setting v1alpha1.Setting) *diagnose.Veto {
	refused := slices.DeleteFunc(slices.Clone(pods), func(pod rollout.Pod) bool { return len(g.RefusingBudgets(pod)) == 0 })
	if len(refused) == 0 || g.Guard.Status.Remedy.InPreflight() { // The preflight pod counts as one more unavailable pod, and the gate is asked again afterwards.
		return nil
	}
	pod := refused[max(0, slices.IndexFunc(refused, rollout.Pod.Ready))]
	budgets := g.RefusingBudgets(pod)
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
	if setting != "" {
		advice += ", or set " + string(setting) + " to Delete"
	}
	return &diagnose.Veto{Reason: v1alpha1.VetoDisruptionBudget, Advice: advice + ".", Next: "Relax the PDB", Waivable: !pod.Ready()}
}

func (g Gate) lastWebhookBackend(leaving, staying []rollout.Pod) *diagnose.Veto {
	webhook, needed := g.WebhookNeeding(leaving, staying)
	if !needed {
		return nil
	}
	if webhook.ByURL {
		return &diagnose.Veto{
			Reason: v1alpha1.VetoLastWebhookBackend,
			Advice: fmt.Sprintf("Webhook %s fails closed, must admit what would replace the old pod, and is called by a URL. "+
				"Check that this URL does not lead to the old pod.", webhook.Name),
			Next: "Check the webhook's URL", Waivable: true,
		}
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoLastWebhookBackend,
		Advice: fmt.Sprintf("The old pod is the last Ready backend of webhook %s, which fails closed and must admit what would replace it. "+
			"Exclude namespace %s with the webhook's namespaceSelector.", webhook.Name, g.Guard.Namespace),
		Next: "Narrow the webhook",
	}
}

func (g Gate) workloadPaused() *diagnose.Veto {
	if !g.Deployment().Spec.Paused {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoWorkloadPaused,
		Advice: fmt.Sprintf("The Deployment is paused. To resume it, run `kubectl rollout resume -n %s deployment/%s`.",
			g.Guard.Namespace, g.Deployment().Name),
		Next: "Resume the Deployment",
	}
}
