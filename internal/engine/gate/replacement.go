package gate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file checks whether a pod that is simply removed, with no undo, would get a replacement.

// noReplacement vetoes removing a pod that may yet work, if its replacement might never start. That is a pod that has worked,
// or a pod of the latest template.
func (g Gate) noReplacement(pods, worked []rollout.Pod, handover bool) *diagnose.Veto {
	return diagnose.FirstVeto(pods, func(pod rollout.Pod) *diagnose.Veto {
		mayWork := slices.ContainsFunc(worked, pod.Is) || !handover && pod.Revision == g.Workload.TargetRevision()
		if !mayWork || !pod.Active() || pod.NodeUnreachable || handover && g.Deployment() != nil || slices.ContainsFunc(g.Workload.Gap(g.Pods).Surplus, pod.Is) {
			return nil
		}
		return cmp.Or(g.nodeHasChanged(pod), g.finalizerKeepsItsName(pod))
	})
}

func (g Gate) nodeHasChanged(pod rollout.Pod) *diagnose.Veto {
	if pod.NodeChange == "" {
		return nil
	}
	g.Clock.WakeAt(g.Clock.Now().Add(LookAgain))
	return &diagnose.Veto{
		Reason: v1alpha1.VetoNoWayBack, Next: "Check the nodes", Waivable: true,
		Advice: fmt.Sprintf("Pod %s may yet work where it is, and node %s %s, so it would not take a replacement. Check that another node would.",
			pod.Name, pod.Spec.NodeName, pod.NodeChange),
	}
}

// finalizerKeepsItsName applies to a StatefulSet, which creates a replacement only once the pod's object is gone.
func (g Gate) finalizerKeepsItsName(pod rollout.Pod) *diagnose.Veto {
	if g.StatefulSet() == nil || len(pod.Finalizers) == 0 {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoNoWayBack, Next: "Check the pod's finalizer", Waivable: true,
		Advice: fmt.Sprintf("Pod %s may yet work, and would get no replacement until its finalizer %.316s is removed. Check that something will remove it.",
			pod.Name, pod.Finalizers[0]),
	}
}

// noQuotaForMember vetoes replacing a member that may recover, if a quota would refuse even a pod of the same size.
func (g Gate) noQuotaForMember(pod rollout.Pod) *diagnose.Veto {
	refusal := rollout.Prerequisites{Quotas: g.MemberQuotas}.QuotaRefusal(pod, []rollout.Pod{pod})
	if refusal == "" || slices.ContainsFunc(g.Workload.Gap(g.Pods).Surplus, pod.Is) {
		return nil
	}
	g.Clock.WakeAt(g.Clock.Now().Add(LookAgain))
	return &diagnose.Veto{
		Reason: v1alpha1.VetoNoWayBack, Next: "Raise the quota", Waivable: true,
		Advice: fmt.Sprintf("Pod %s has worked and may recover, and could not be replaced: %s. Raise that quota.", pod.Name, refusal),
	}
}
