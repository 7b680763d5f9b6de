package gate

import (
	"fmt"
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file checks what the removal of a StatefulSet's stale pod can cost, even if that pod has never been Ready.

// staleMemberVetoes applies to RemovePod. The cache lacks the fields that it needs, and a removal is always confirmed on whole objects.
func (g Gate) staleMemberVetoes(v Verdict) []diagnose.Veto {
	pod := v.Pod
	if v.Remedy.Kind != diagnose.RemovePod || g.StatefulSet() == nil || !g.Read.Has(rollout.InputWholeObjects) || !pod.Active() || g.onLastingRevision(pod) {
		return nil
	}
	return diagnose.Vetoes(g.withdrawnHook(pod), g.neededForAQuorum(pod))
}

// withdrawnHook vetoes a removal that would run a preStop hook on stored data, after the owner has changed or dropped that hook.
func (g Gate) withdrawnHook(pod rollout.Pod) *diagnose.Veto {
	container, found := pod.PreStopHookNotIn(g.Workload.Template())
	if !found {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoLocalData,
		Advice: fmt.Sprintf("Removing pod %s would run the preStop hook of container %s, which can write to stored data. "+
			"The latest template does not have that hook, so check that it is safe.", pod.Name, container),
		Next: "Check the preStop hook", Waivable: true,
	}
}

// neededForAQuorum vetoes replacing a member that may be unready only because of a changed probe, if its peers have no majority without it
// and no pod has run the new image. Such a member still votes, and a replacement that cannot start would take its peers down.
func (g Gate) neededForAQuorum(pod rollout.Pod) *diagnose.Veto {
	ready := g.PodsWhere(func(peer rollout.Pod) bool { return peer.Active() && peer.Ready() })
	if len(ready) == 0 || 2*len(ready) > g.Workload.Replicas() || g.Clock.Health(pod).State != rollout.Unready || pod.Exits() > 0 ||
		diagnose.HasSameProbes(ready[0], pod, g.Clock.Now()) || g.Workload.TargetRevision() == g.Workload.CurrentRevision() {
		return nil
	}
	if slices.ContainsFunc(g.Pods, func(other rollout.Pod) bool { return other.Launched() && other.HasTheImagesOf(g.Workload.Template()) }) {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoUntriedRevision,
		Advice: fmt.Sprintf("Pod %s runs, and may be unready only because its probes were changed. The Ready members are no majority without it, "+
			"and no pod has run the latest template's image. Check that image.", pod.Name),
		Next: "Check the new image", Waivable: true,
	}
}
