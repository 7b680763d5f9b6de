package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// The gate checks what would be lost with a pod. Every removal passes it twice: when a finding is
// judged, so that the veto can be shown and approved, and again on the effect that removes the pod.

// removalVetoes returns the vetoes against removing some pods.
func (p planner) removalVetoes(pods []rollout.Pod) []Veto {
	failing := slices.DeleteFunc(slices.Clone(pods), func(pod rollout.Pod) bool { return !p.failedAfterWorking(pod) })
	return standing(
		firstOf(pods, podOptedOut), firstOf(pods, wouldDeleteClaim),
		firstOf(failing, p.stillServing), firstOf(failing, p.localData), firstOf(failing, p.untriedRevision),
		p.noWayBack(pods))
}

// gate stops a remedy whose effect would remove a pod against a veto that no approval has waived.
func (p planner) gate(next transition) transition {
	veto := p.vetoOn(next)
	if veto == nil {
		return next
	}
	message := fmt.Sprintf("The remedy was stopped because of %s. %s", veto.Reason, veto.Advice)
	if next.remedy.Handover == nil {
		return p.end(next.remedy, v1alpha1.OutcomeCancelled, message)
	}
	if next = p.conclude(next.remedy, v1alpha1.OutcomeCancelled, message); p.vetoOn(next) != nil {
		return p.end(next.remedy, v1alpha1.OutcomeCancelled, message)
	}
	return next
}

func (p planner) vetoOn(next transition) *Veto {
	if next.effect == nil {
		return nil
	}
	// An undo is the way back, so it needs none.
	undoing := next.remedy.Handover != nil && next.remedy.Handover.UndoReason != ""
	for _, veto := range p.removalVetoes(next.effect.removes(p.Snapshot)) {
		if waived := veto.Waivable && slices.Contains(next.remedy.Waived, veto.Reason); !waived && (!undoing || veto.Reason != v1alpha1.BlockNoWayBack) {
			return &veto
		}
	}
	return nil
}

// protected reports whether no remedy may remove a pod, whatever is approved.
func protected(pod rollout.Pod) bool { return podOptedOut(pod) != nil || wouldDeleteClaim(pod) != nil }

func podOptedOut(pod rollout.Pod) *Veto {
	if !pod.OptedOut() {
		return nil
	}
	return &Veto{
		Reason: v1alpha1.BlockPodOptedOut,
		Advice: fmt.Sprintf("Pod %[1]s has the label %[2]s=false, which keeps every remedy off it. To allow one, run `kubectl label -n %[3]s pod %[1]s %[2]s-`.",
			pod.Name, v1alpha1.LabelEnabled, pod.Namespace),
		Next: "Remove the pod's label",
	}
}

func wouldDeleteClaim(pod rollout.Pod) *Veto {
	if len(pod.OwnedClaims) == 0 {
		return nil
	}
	// The UID is part of a command, and in a dump it could be any text.
	uid := strings.Map(func(r rune) rune {
		if strings.ContainsRune("0123456789abcdef-", r) {
			return r
		}
		return -1
	}, string(pod.UID))
	return &Veto{
		Reason: v1alpha1.BlockWouldDeleteClaim,
		Advice: fmt.Sprintf("Pod %s owns PersistentVolumeClaim %s, which would be deleted with it. A scale-down under whenScaled: Delete leaves that behind. "+
			"To keep the data and allow the remedy, run `kubectl patch -n %s pvc %s -p "+`'{"metadata":{"ownerReferences":[{"$patch":"delete","uid":"%s"}]}}'`+"`.",
			pod.Name, strings.Join(pod.OwnedClaims, ", "), pod.Namespace, strings.Join(pod.OwnedClaims, " "), uid),
		Next: "Detach the claim from the pod",
	}
}

// failedAfterWorking reports whether a StatefulSet's pod has worked on the settled revision, and is
// not Ready now. Unlike a pod of a bad template, such a pod may hold data or recover by itself.
func (p planner) failedAfterWorking(pod rollout.Pod) bool {
	return p.Snapshot.StatefulSet != nil && pod.Active() && !pod.NodeUnreachable && p.onSettledRevision(pod) &&
		p.clock.Health(pod).State != rollout.Working && pod.HasWorked(p.Now)
}

// onSettledRevision also counts a pod that is older than its StatefulSet, because one that was
// created anew around its pods has forgotten which revision was settled.
func (p planner) onSettledRevision(pod rollout.Pod) bool {
	set := p.Snapshot.StatefulSet
	return pod.Revision == set.CurrentRevision() || pod.CreationTimestamp.Before(&set.CreationTimestamp)
}

func (p planner) stillServing(pod rollout.Pod) *Veto {
	serving := pod.ServingContainers(p.Now)
	if len(serving) == 0 {
		return nil
	}
	return &Veto{
		Reason: v1alpha1.BlockStillServing,
		Advice: fmt.Sprintf("Container %s of pod %s is still Ready, and may be serving clients. Move its work elsewhere, or check that it can be restarted.",
			strings.Join(serving, ", "), pod.Name),
		Next:     "Check what the pod serves",
		Waivable: true,
	}
}

func (planner) localData(pod rollout.Pod) *Veto {
	volumes := pod.LocalVolumes()
	if len(volumes) == 0 || len(pod.ClaimNames()) > 0 {
		return nil
	}
	return &Veto{
		Reason: v1alpha1.BlockLocalData,
		Advice: fmt.Sprintf("Pod %s has no persistent claim, and whatever it keeps in volume %s would be deleted with it. Copy out what you need.",
			pod.Name, strings.Join(volumes, ", ")),
		Next:     "Save the pod's data",
		Waivable: true,
	}
}

// untriedRevision keeps a second member from being lost to a fix that is as bad as what it fixes.
func (p planner) untriedRevision(pod rollout.Pod) *Veto {
	broken, found := p.Snapshot.FindPod(func(other rollout.Pod) bool {
		return other.Active() && !other.Ready() && !p.onSettledRevision(other) && other.Revision != p.Snapshot.StatefulSet.TargetRevision()
	})
	if !found || len(p.witnesses()) > 0 { // NewRevisionBroken judges a target that has pods.
		return nil
	}
	return &Veto{
		Reason: v1alpha1.BlockUntriedRevision,
		Advice: fmt.Sprintf("Pod %s is broken on an abandoned revision, and no pod has run the present template. If that is bad too, "+
			"%s would be lost as well. Let %s recover, and the template is tried on %s first.", broken.Name, pod.Name, pod.Name, broken.Name),
		Next:     "Read the pod's logs",
		Waivable: true,
	}
}
