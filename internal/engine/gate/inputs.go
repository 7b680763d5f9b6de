package gate

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/change"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file asks whether a revision would start with the same inputs as its serving pods did. Those pods may
// have the only good copy of a configuration, in their memory.

// changedInput names an input of a revision that is not known to be the same, or returns "".
func (g Gate) changedInput(revision rollout.Pod, serving []rollout.Pod) string {
	baseline := change.Baseline{Revision: revision, Pods: serving, Remembered: g.Guard.Status.WorkingInputs}
	for _, input := range change.Since(baseline, g.Snapshot).Inputs {
		reads := fmt.Sprintf("Old revision %s reads %s", revision.Revision, input.Reference)
		switch {
		case input.Kind == change.KindImage:
			return fmt.Sprintf("The new pod runs other content under the same image name %.256q, so old revision %s may not get its own again.",
				input.Name, revision.Revision)
		case input.State == change.Gone:
			return reads + ", which is gone."
		case input.State == change.Changed:
			return reads + ", which has changed since its pod started."
		case input.State == change.Written:
			return reads + ", which may have changed since its pod started."
		case input.State == change.Unread:
			return reads + ", and the guardian cannot see whether that still exists or has changed."
		case input.Kind == rollout.KindSecret && !g.trustsSecrets():
			return reads + ", which looks unchanged. That counts only with the guard's evidence set to Extended."
		}
	}
	return ""
}

// editedInPlace names a serving pod that may work only because of a change that its template lacks, or returns "".
func editedInPlace(serving []rollout.Pod) string {
	if i := slices.IndexFunc(serving, rollout.Pod.EditedInPlace); i >= 0 {
		return fmt.Sprintf("The image or the resources of pod %s were changed in place, so its template may not work.", serving[i].Name)
	}
	return ""
}

// trustsSecrets reports whether a Secret's metadata may count in favour of a removal. The right to read it must not make
// the default policy bolder, and that policy passes on only locks.
func (g Gate) trustsSecrets() bool {
	forLock := slices.ContainsFunc(g.Findings, diagnose.Finding.HandsOverLock)
	return !forLock || g.Policy.ExtendedEvidence()
}

// uncheckedReference names something else that the old template needs and that cannot be looked up, or returns "".
// The rehearsal shows that it exists only if the new template needs it too. For a Secret, the new pod must also start.
func (g Gate) uncheckedReference(old *appsv1.ReplicaSet) string {
	shared, read := rollout.References(&g.Deployment().New.Spec.Template.Spec), rollout.TemplatePod(old).ConfigKeys()
	starts := slices.ContainsFunc(g.TargetPods(), rollout.Pod.Launched)
	for _, reference := range rollout.References(&old.Spec.Template.Spec) {
		_, isInput := read[reference.Whole()]
		switch rehearsed := slices.Contains(shared, reference); {
		case reference.Kind == rollout.KindServiceAccount && !rehearsed:
			return fmt.Sprintf("Old revision %s runs as %s. The new one does not, and the guardian cannot see whether it still has its rights.", old.Name, reference)
		case reference.Readable() || isInput:
		case !rehearsed:
			return fmt.Sprintf("Old revision %s needs %s. The new one does not, and the guardian may not read it to see that it still exists.", old.Name, reference)
		case reference.Kind == rollout.KindSecret && !starts:
			return fmt.Sprintf("Old revision %s needs %s. No new pod has started with it, and the guardian may not read it to see that it still exists.",
				old.Name, reference)
		}
	}
	return ""
}

// unrehearsedNeed names something outside the old template that it depends on and the new one does not, or returns "". An
// upgrade that drops such a need may have removed the thing too, and no new pod would show that.
func (g Gate) unrehearsedNeed(old *appsv1.ReplicaSet) string {
	rehearsed := surroundingsOf(rollout.TemplatePod(g.Deployment().New))
	for _, need := range surroundingsOf(rollout.TemplatePod(old)) {
		if !slices.Contains(rehearsed, need) {
			return fmt.Sprintf("Old revision %s needs %.300s. The new one does not, and the guardian cannot see that this is still there.", old.Name, need)
		}
	}
	return ""
}

// changedFileOwner says that the new revision uses a claim of the old one as another user, or returns "". Its pod may
// already have changed the owner of the files.
func (g Gate) changedFileOwner(old *appsv1.ReplicaSet) string {
	differences, claims := change.Change{Template: change.TemplateSince(old.Name, g.Snapshot)}, rollout.TemplatePod(g.Deployment().New).ClaimNames()
	shared := slices.ContainsFunc(rollout.TemplatePod(old).ClaimNames(), func(name string) bool { return slices.Contains(claims, name) })
	if !shared || !slices.ContainsFunc([]string{"runAsUser", "runAsGroup", "fsGroup"}, differences.Touches) {
		return ""
	}
	return fmt.Sprintf("The new revision uses a claim as another user or group, so old revision %s may no longer be able to open its files.", old.Name)
}

// surroundingsOf describes what a pod needs of its cluster that is no object which the guardian could look up.
func surroundingsOf(pod rollout.Pod) (needs []string) {
	for i := range pod.Spec.Volumes {
		if source := pod.Spec.Volumes[i].HostPath; source != nil {
			needs = append(needs, fmt.Sprintf("host path %q", source.Path))
		}
	}
	if name := pod.Spec.SchedulerName; name != "" && name != corev1.DefaultSchedulerName {
		needs = append(needs, "scheduler "+name)
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		for _, term := range affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			needs = append(needs, "a nearby pod with the labels "+metav1.FormatLabelSelector(term.LabelSelector))
		}
	}
	if ptr.Deref(pod.Spec.EnableServiceLinks, true) {
		needs = append(needs, "the namespace's Services to give it the variables that it had")
	}
	return needs
}
