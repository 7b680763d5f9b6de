package gate

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file checks what the removal of a StatefulSet's unready pod can cost its stored data and its peers.

// memberVetoes applies to RemovePod.
func (g Gate) memberVetoes(v Verdict) []diagnose.Veto {
	pod := v.Pod
	if v.Remedy.Kind != diagnose.RemovePod || g.StatefulSet() == nil || !pod.Active() || pod.NodeUnreachable {
		return nil
	}
	vetoes := diagnose.Vetoes(g.busyWithItsData(pod), g.claimInOtherHands(pod), g.reachedWithoutBeingReady(pod))
	if !g.Read.Has(rollout.InputWholeObjects) || g.onLastingRevision(pod) { // A removal is always confirmed on whole objects.
		return vetoes
	}
	return append(vetoes, diagnose.Vetoes(g.withdrawnHook(pod), g.neededDespiteItsProbe(pod), g.mayWorkDespiteItsProbe(pod), g.repeatsOneOffWork(pod))...)
}

// busyWithItsData vetoes removing a member that has served from stored data, and runs without an error after a restart or a
// scale-down. The member may be recovering its data, or handing it over, and its spec gives neither a time limit.
func (g Gate) busyWithItsData(pod rollout.Pod) *diagnose.Veto {
	surplus := slices.ContainsFunc(g.Workload.Gap(g.Pods).Surplus, pod.Is)
	if g.Clock.Health(pod).State != rollout.Unready || !pod.HasWorked(g.Clock.Now()) || !hasStoredData(pod) || pod.Exits() == 0 && !surplus {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoMayBeRecovering,
		Advice: fmt.Sprintf("Pod %s has served from stored data, and runs without being Ready. It may be recovering that data, or handing it over. "+
			"Read its logs.", pod.Name),
		Next: "Read the pod's logs", Waivable: true,
	}
}

// claimInOtherHands vetoes replacing a member while a Job, a person's pod or a toolbox can write to its claim. The replacement would
// open the data in the middle of a restore or a repair.
func (g Gate) claimInOtherHands(pod rollout.Pod) *diagnose.Veto {
	for i := range g.ClaimUsers {
		other := rollout.Pod{Pod: &g.ClaimUsers[i]}
		if claim, writes := other.WritesToAClaimOf(pod); writes {
			g.Clock.WakeAt(g.Clock.Now().Add(LookAgain)) // The end of that pod does not wake the guard.
			return &diagnose.Veto{
				Reason: v1alpha1.VetoMayBeRecovering,
				Advice: fmt.Sprintf("Pod %s runs and can write to claim %s of pod %s. It may be restoring the data, so wait until it has ended.",
					other.Name, claim, pod.Name),
				Next: "Wait for " + other.Name, Waivable: true,
			}
		}
	}
	return nil
}

// reachedWithoutBeingReady vetoes removing a member with local data that runs without an error, if a Service sends clients
// to it although it is not Ready. Only its probe may be wrong, so it may have taken their writes.
func (g Gate) reachedWithoutBeingReady(pod rollout.Pod) *diagnose.Veto {
	volumes := g.DataVolumes(pod)
	if pod.PublishedBy == "" || len(volumes) == 0 || g.Clock.Health(pod).State != rollout.Unready {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoLocalData,
		Advice: fmt.Sprintf("Service %s sends clients to pod %s although the pod is not Ready, and removing the pod would delete whatever it keeps in volume %s. "+
			"Copy out what you need.", pod.PublishedBy, pod.Name, strings.Join(volumes, ", ")),
		Next: "Save the pod's data", Waivable: true,
	}
}

// mayWorkDespiteItsProbe vetoes removing a member with local data that has run without an error, if the latest template has other
// probes. Only the probe may be wrong, and a member that fetches its own work needs no Service to get data.
func (g Gate) mayWorkDespiteItsProbe(pod rollout.Pod) *diagnose.Veto {
	volumes, now := g.DataVolumes(pod), g.Clock.Now()
	if len(volumes) == 0 || pod.PublishedBy != "" || pod.HasWorked(now) || g.Clock.Health(pod).State != rollout.Unready || pod.Exits() > 0 ||
		diagnose.HasSameProbes(g.latestTemplate(), pod, now) {
		return nil // Other checks cover a pod that has worked, and one that a Service publishes.
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoLocalData,
		Advice: fmt.Sprintf("Pod %s runs, and may be unready only because of its probes. Removing it would delete whatever it keeps in volume %s. "+
			"Copy out what you need.", pod.Name, strings.Join(volumes, ", ")),
		Next: "Save the pod's data", Waivable: true,
	}
}

// repeatsOneOffWork vetoes replacing a member after a revert, if the release in between had withdrawn a step that can write to
// the member's stored data. That step may be a restore that was meant for one start only.
func (g Gate) repeatsOneOffWork(pod rollout.Pod) *diagnose.Veto {
	if g.Workload.TargetRevision() != g.Workload.CurrentRevision() || !hasStoredData(pod) || pod.ClaimsAreNew {
		return nil
	}
	reverted := g.latestTemplate()
	reverted.Spec.Volumes = slices.Concat(reverted.Spec.Volumes, pod.Spec.Volumes) // A template lacks the volumes of the volumeClaimTemplates.
	step, found := reverted.DroppedStep(pod)
	if name, overwrites := g.OverwritingSetting(reverted, pod); overwrites {
		step, found = fmt.Sprintf("the setting %.100s", name), true
	}
	if !found {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoLocalData,
		Advice: fmt.Sprintf("The reverted template has %s, and pod %s does not. If that was meant for one start only, "+
			"the replacement might overwrite the data. Check what it does.", step, pod.Name),
		Next: "Check the reverted template", Waivable: true,
	}
}

func (g Gate) latestTemplate() rollout.Pod {
	return rollout.Pod{Pod: &corev1.Pod{Spec: g.Workload.Template().Spec}}
}

// neededDespiteItsProbe vetoes replacing a member that may be unready only because of a wrong probe, if others depend on it and no pod
// has started with all that the latest template needs. Such a member still does its job, and its replacement may not start.
func (g Gate) neededDespiteItsProbe(pod rollout.Pod) *diagnose.Veto {
	tried := slices.ContainsFunc(g.Pods, func(other rollout.Pod) bool { return other.Launched() && other.HasAllNeedsOf(g.Workload.Template()) })
	// A reverted template has worked before, but the objects that only it needs may have been pruned since.
	reverted := g.Workload.TargetRevision() == g.Workload.CurrentRevision() && pod.HasTheObjectsOf(g.Workload.Template())
	if tried || reverted || g.Clock.Health(pod).State != rollout.Unready || pod.Exits() > 0 {
		return nil
	}
	var need string
	switch ready := g.PodsWhere(func(peer rollout.Pod) bool { return peer.Active() && peer.Ready() }); {
	case len(ready) > 0 && 2*len(ready) <= g.Workload.Replicas() && !diagnose.HasSameProbes(ready[0], pod, g.Clock.Now()):
		need = "The Ready members are no majority without it"
	case len(ready) == 0 && pod.PublishedBy != "" && !diagnose.HasSameProbes(g.latestTemplate(), pod, g.Clock.Now()):
		need = "Service " + pod.PublishedBy + " sends clients to it all the same"
	default:
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoUntriedRevision,
		Advice: fmt.Sprintf("Pod %s runs, and may be unready only because its probes were changed. %s, "+
			"and no pod has started with the latest template's images, configuration and resources. Check those.", pod.Name, need),
		Next: "Check the latest template", Waivable: true,
	}
}
