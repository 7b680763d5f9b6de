package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file checks what would be lost with a pod.

// lossVetoes returns the vetoes against removing some pods. In a handover fewer checks apply: the holder is
// expected to be serving, and its successors have nothing to lose before they have proven themselves.
func (g Gate) lossVetoes(pods []rollout.Pod, handover bool) []diagnose.Veto {
	remedy := g.Guard.Status.Remedy
	retired := remedy != nil && remedy.Handover != nil && !remedy.Preparing()
	worked := slices.DeleteFunc(slices.Clone(pods), func(pod rollout.Pod) bool {
		return pod.Terminating() || pod.NodeUnreachable || !g.hasWorked(pod) || handover && (retired || pod.Revision == g.Workload.TargetRevision())
	})
	failing := slices.DeleteFunc(slices.Clone(worked), func(pod rollout.Pod) bool {
		return !pod.Active() || g.Clock.Health(pod).State == rollout.Working || handover && g.Deployment() != nil
	})
	return diagnose.Vetoes(
		diagnose.FirstVeto(pods, podOptedOut), cmp.Or(diagnose.FirstVeto(pods, wouldDeleteClaim), diagnose.FirstVeto(pods, g.keepsADeletedClaim)),
		diagnose.FirstVeto(failing, g.stillServing), cmp.Or(diagnose.FirstVeto(worked, g.localData), g.successorsData(worked, handover)),
		cmp.Or(diagnose.FirstVeto(failing, g.untriedRevision), diagnose.FirstVeto(failing, g.templateIsNoFix)),
		cmp.Or(g.noWayBack(pods, handover), diagnose.FirstVeto(failing, g.noQuotaForMember), g.noReplacement(pods, worked, handover)))
}

// Protected reports whether no remedy may remove a pod, even with an approval.
func Protected(pod rollout.Pod) bool { return podOptedOut(pod) != nil || wouldDeleteClaim(pod) != nil }

func podOptedOut(pod rollout.Pod) *diagnose.Veto {
	if !pod.OptedOut() {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoPodOptedOut,
		Advice: fmt.Sprintf("Pod %[1]s has the label %[2]s=false, which keeps every remedy off it. To allow one, run `kubectl label -n %[3]s pod %[1]s %[2]s-`.",
			pod.Name, v1alpha1.LabelEnabled, pod.Namespace),
		Next: "Remove the pod's label",
	}
}

func wouldDeleteClaim(pod rollout.Pod) *diagnose.Veto {
	if len(pod.OwnedClaims) == 0 {
		return nil
	}
	// Keep only the characters of a UID. It goes into a suggested command, and in a dump it could be any text.
	uid := strings.Map(func(r rune) rune {
		if strings.ContainsRune("0123456789abcdef-", r) {
			return r
		}
		return -1
	}, string(pod.UID))
	return &diagnose.Veto{
		Reason: v1alpha1.VetoWouldDeleteClaim,
		Advice: fmt.Sprintf("Pod %s owns PersistentVolumeClaim %s, which would be deleted with it. A scale-down under whenScaled: Delete leaves that behind. "+
			"To keep the data and allow the remedy, run `kubectl patch -n %s pvc %s -p "+`'{"metadata":{"ownerReferences":[{"$patch":"delete","uid":"%s"}]}}'`+"`.",
			pod.Name, strings.Join(pod.OwnedClaims, ", "), pod.Namespace, strings.Join(pod.OwnedClaims, " "), uid),
		Next: "Detach the claim from the pod",
	}
}

// keepsADeletedClaim vetoes removing a pod that uses a deleted claim, because the deletion could then finish.
func (g Gate) keepsADeletedClaim(pod rollout.Pod) *diagnose.Veto {
	if remedy := g.Guard.Status.Remedy; len(pod.DeletedClaims) == 0 || pod.Spec.NodeName == "" || remedy != nil && !remedy.Preparing() {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoWouldDeleteClaim,
		Advice: fmt.Sprintf("PersistentVolumeClaim %s has been deleted, and stays only while a pod such as %s uses it. "+
			"To keep the data, set its PersistentVolume's reclaim policy to Retain first.", strings.Join(pod.DeletedClaims, ", "), pod.Name),
		Next:     "Save the claim's data",
		Waivable: true,
	}
}

// localData vetoes removing a pod that has worked, and has something that its replacement would not have.
func (g Gate) localData(pod rollout.Pod) *diagnose.Veto {
	var lost []string
	volumes := g.DataVolumes(pod)
	if g.givenTheBenefitOfDoubt(pod) && len(pod.ClaimNames()) == 0 {
		volumes = pod.LocalVolumes()
	}
	if len(volumes) > 0 && !pod.Finished() {
		lost = append(lost, "whatever it keeps in volume "+strings.Join(volumes, ", "))
	}
	if len(pod.OwnedConfigMaps) > 0 {
		lost = append(lost, fmt.Sprintf("ConfigMap %.600s, which it owns", strings.Join(pod.OwnedConfigMaps, ", ")))
	}
	if len(pod.OwnedWorkloads) > 0 {
		g.Clock.WakeAt(g.Clock.Now().Add(LookAgain)) // The end of an owned workload does not wake the guard.
		lost = append(lost, fmt.Sprintf("%.600s, which it owns", strings.Join(pod.OwnedWorkloads, ", ")))
	}
	if lost == nil {
		return nil
	}
	return &diagnose.Veto{
		Reason:   v1alpha1.VetoLocalData,
		Advice:   fmt.Sprintf("Removing pod %s would also delete %s. Copy out what you need.", pod.Name, strings.Join(lost, ", and ")),
		Next:     "Save the pod's data",
		Waivable: true,
	}
}

// successorsData vetoes a Recreate whose undo would delete what the new ReplicaSet owns, or what a successor has written while it served.
func (g Gate) successorsData(retired []rollout.Pod, handover bool) *diagnose.Veto {
	if !handover || !slices.ContainsFunc(retired, rollout.Pod.Active) || g.Deployment() == nil || g.Deployment().New == nil {
		return nil
	}
	if owned := g.Prerequisites.OwnedByNew; len(owned) > 0 {
		return &diagnose.Veto{
			Reason: v1alpha1.VetoLocalData,
			Advice: fmt.Sprintf("If the new pod fails, an undo would delete ReplicaSet %s, and with it %s, which it owns. Check that you can create that again.",
				g.Deployment().New.Name, owned[0]),
			Next: "Check " + owned[0].String(), Waivable: true,
		}
	}
	volumes := g.DataVolumes(g.NextPod(g.Deployment().New))
	if len(volumes) == 0 {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoLocalData,
		Advice: fmt.Sprintf("If the new pod fails after it has served, an undo would delete whatever it keeps in volume %s. Check that it can lose that.",
			strings.Join(volumes, ", ")),
		Next:     "Check the new pod's data",
		Waivable: true,
	}
}

// untriedRevision vetoes replacing a second member while one is already broken and no pod has run the fix, because the fix may be bad too.
func (g Gate) untriedRevision(pod rollout.Pod) *diagnose.Veto {
	if g.StatefulSet() == nil || !g.StatefulSet().OnSettledRevision(pod) {
		return nil
	}
	broken, found := g.FindPod(func(other rollout.Pod) bool {
		return other.Active() && !other.Ready() && !g.StatefulSet().OnSettledRevision(other) && other.Revision != g.StatefulSet().TargetRevision()
	})
	if !found || len(g.ReachableTargetPods()) > 0 { // The veto NewRevisionBroken covers a target that has pods.
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoUntriedRevision,
		Advice: fmt.Sprintf("Pod %s is broken on an earlier template that never rolled out, and no pod has run the latest template. If that is bad too, "+
			"%s would be lost as well. Let %s recover, and the template is tried on %s first.", broken.Name, pod.Name, pod.Name, broken.Name),
		Next:     "Read the pod's logs",
		Waivable: true,
	}
}

// templateIsNoFix vetoes replacing a member that failed only after the template was changed, while no pod has run that template.
func (g Gate) templateIsNoFix(pod rollout.Pod) *diagnose.Veto {
	set := g.StatefulSet()
	if set == nil || len(set.ManagedFields) == 0 || pod.Revision == set.TargetRevision() || !set.OnSettledRevision(pod) ||
		!pod.WasEverReady() || len(g.ReachableTargetPods()) > 0 || !g.Clock.Health(pod).Since.After(rollout.LastWritten(set, "f:template")) {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoUntriedRevision,
		Advice: fmt.Sprintf("Pod %s still worked when the template was changed, so the template is no fix for it, and no pod has run that template yet. "+
			"Read the pod's logs; it may recover by itself.", pod.Name),
		Next:     "Read the pod's logs",
		Waivable: true,
	}
}
