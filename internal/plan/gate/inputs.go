package gate

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/change"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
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
	forLock := slices.ContainsFunc(g.Findings, func(finding diagnose.Finding) bool { return finding.Type == v1alpha1.FindingLeaderLock })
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
	for _, path := range hostPaths(old) {
		if !slices.Contains(hostPaths(g.Deployment().New), path) {
			return fmt.Sprintf("Old revision %s needs host path %.256q. The new one does not, and the guardian cannot see that it still exists.", old.Name, path)
		}
	}
	return ""
}

func hostPaths(set *appsv1.ReplicaSet) (paths []string) {
	for i := range set.Spec.Template.Spec.Volumes {
		if source := set.Spec.Template.Spec.Volumes[i].HostPath; source != nil {
			paths = append(paths, source.Path)
		}
	}
	return paths
}
