package gate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/change"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file asks whether the release may already have changed the data that the old revision would start with.

// migratedData says why the old revision may not start with its data any more, or returns "".
func (g Gate) migratedData(old *appsv1.ReplicaSet, serving rollout.Pod) string {
	if g.Guard.Status.Remedy != nil {
		return g.migratedByAJob(serving) // The rest was asked before the remedy began. The new pods that run since then are the remedy's own.
	}
	if known := g.rememberedMigration(); known != nil && known.Revision == old.Name {
		return known.Message
	}
	seen := g.seenMigration(old, serving)
	if seen == "" && g.Prerequisites.JobEventsUnread && hasStoredData(serving) {
		return "The old pod has stored data, and the Events that show whether a Job has migrated that data could not be read."
	}
	return seen
}

// SuspectedMigration returns the next value of the status field of that name.
func (g Gate) SuspectedMigration(verdicts []Verdict) *v1alpha1.SuspectedMigration {
	known := g.rememberedMigration()
	if known != nil || g.Deployment() == nil || g.Guard.Status.Remedy != nil || !g.Read.Has(rollout.InputPrerequisites) || !g.Read.Has(rollout.InputWholeObjects) {
		return known
	}
	for _, v := range verdicts {
		if v.Remedy.Kind != diagnose.HandOver || len(g.servingOldPods(g.retires(v))) == 0 {
			continue
		}
		serving := g.servingOldPods(g.retires(v))[0]
		if old := g.Deployment().Set(g.Fallback(serving.Revision)); old != nil {
			if seen := g.seenMigration(old, serving); seen != "" {
				return &v1alpha1.SuspectedMigration{Revision: old.Name, At: metav1.NewTime(g.Clock.Now()).Rfc3339Copy(), Message: seen}
			}
		}
	}
	return nil
}

// rememberedMigration returns the guard's suspicion for as long as its revision has pods, and none of them has proved that it can still start.
func (g Gate) rememberedMigration() *v1alpha1.SuspectedMigration {
	known := g.Guard.Status.SuspectedMigration
	if known == nil || g.Workload == nil {
		return known
	}
	pods := g.ActivePodsOf(known.Revision)
	if len(pods) == 0 || slices.ContainsFunc(pods, func(pod rollout.Pod) bool { return pod.HasStartedWellSince(known.At.Time) }) {
		return nil
	}
	return known
}

func (g Gate) seenMigration(old *appsv1.ReplicaSet, serving rollout.Pod) string {
	return cmp.Or(g.changedData(old), g.migratedByAJob(serving), g.migratedByAHook(serving), g.migratedByANeighbour(serving))
}

// changedData names a new or changed container that has already run with the old revision's data, or returns "". The
// container may have migrated the data, or be doing so now, and the old pod may work only because it opened the data before that.
func (g Gate) changedData(old *appsv1.ReplicaSet) string {
	differences := change.Change{Template: change.TemplateSince(old.Name, g.Snapshot)}
	for _, pod := range g.TargetPods() {
		for _, c := range pod.Containers() {
			// A volume or an init container can bring an unchanged container new code.
			differs := slices.ContainsFunc([]string{"containers[" + c.Spec.Name + "]", "spec.initContainers", "spec.volumes"}, differences.Touches)
			lockedOut := slices.ContainsFunc(g.Findings, func(f diagnose.Finding) bool { return f.LocksData && f.Health.Container == c.Spec.Name })
			switch store := pod.SharedStore(c, rollout.TemplatePod(old)); {
			case !differs || lockedOut || c.State.Running == nil && c.LastExit() == nil:
			case store != "":
				return fmt.Sprintf("Container %s of the new revision has run with %s, which old revision %s uses too. It may have migrated the data.",
					c.Spec.Name, store, old.Name)
			case g.MayMigrateElsewhere(pod, c):
				return fmt.Sprintf("Container %s of the new revision has run, and may have migrated a database that old revision %s uses too.", c.Spec.Name, old.Name)
			}
		}
	}
	return ""
}

// migratedByAJob names a pod of a Job that has run with the serving pod's stored data as a part of this release, or returns "".
func (g Gate) migratedByAJob(serving rollout.Pod) string {
	since := g.releaseBegan(serving)
	for i := range g.Prerequisites.Rivals.Neighbours {
		pod := rollout.Pod{Pod: &g.Prerequisites.Rivals.Neighbours[i]}
		if owner := metav1.GetControllerOfNoCopy(pod); !pod.Finished() && (owner == nil || owner.Kind != "Job") || !pod.CreationTimestamp.After(since) {
			continue
		}
		for _, c := range pod.Containers() {
			if store := pod.SharedStore(c, serving); store != "" {
				return fmt.Sprintf("Pod %s has run with %s since pod %s started, as a migration hook does. It may have migrated the data.", pod.Name, store, serving.Name)
			}
		}
	}
	return ""
}

// migratedByAHook names a Job of this release that only its Events show to be a risk, or returns "". That is a Job that is named like a
// migration, or a Job whose pods are gone, so that nothing shows whether it had the serving pod's stored data.
func (g Gate) migratedByAHook(serving rollout.Pod) string {
	for i := range g.Prerequisites.JobEvents {
		event := &g.Prerequisites.JobEvents[i]
		job := event.InvolvedObject
		switch {
		case job.Kind != "Job" || rollout.IsScheduledJob(job.Name) || !rollout.EventTime(event).After(g.releaseBegan(serving)):
		case rollout.NamesAMigration(job.Name):
			return fmt.Sprintf("Job %.253s has run since pod %s started, and may have migrated a database that the old revision uses.", job.Name, serving.Name)
		case hasStoredData(serving) && !slices.ContainsFunc(g.Prerequisites.Rivals.Neighbours, func(pod corev1.Pod) bool { return controlledBy(&pod, job) }):
			return fmt.Sprintf("Job %.253s has run since pod %s started, and its pods are gone, as a hook's are. It may have migrated the old pod's stored data.",
				job.Name, serving.Name)
		}
	}
	return ""
}

// migratedByANeighbour names another pod that has run a migration during this release, or returns "". That is a pod that runs
// once, a pod of the same application that migrates at its start, or another workload's pod that can write to the serving pod's stored data.
func (g Gate) migratedByANeighbour(serving rollout.Pod) string {
	for _, object := range slices.Concat(g.Prerequisites.RelatedPods, g.Prerequisites.Rivals.Neighbours) {
		pod, owner := rollout.Pod{Pod: &object}, ptr.Deref(metav1.GetControllerOfNoCopy(&object), metav1.OwnerReference{})
		runsOnce := owner.Kind == "" || owner.Kind == "Job" && !rollout.IsScheduledJob(owner.Name)
		sibling := owner.Kind != "Job" && g.Deployment().Set(owner.Name) == nil && pod.SharesAnApplicationWith(serving)
		if _, own := g.PodWithUID(pod.UID); own || !pod.CreationTimestamp.After(g.releaseBegan(serving)) {
			continue
		}
		for _, c := range pod.Containers() {
			if store := pod.SharedStore(c, serving); store != "" && pod.Launched() && g.Deployment().Set(owner.Name) == nil {
				return fmt.Sprintf("Pod %s was created after pod %s, and has run with %s. It may have migrated the data.", pod.Name, serving.Name, store)
			}
		}
		if slices.ContainsFunc(pod.Containers(), func(c rollout.Container) bool {
			return (runsOnce || sibling && c.OneShot) && c.RunsAMigration() || sibling && g.MigratesAtItsStart(pod, c)
		}) {
			return fmt.Sprintf("Pod %s was created after pod %s, and may have migrated a database that the old revision uses.", pod.Name, serving.Name)
		}
	}
	return ""
}

// oneOffWork names a part of the old revision that may have been meant for one start only, or returns "". An undo
// would start that revision again.
func (g Gate) oneOffWork(old *appsv1.ReplicaSet) string {
	before, next := rollout.TemplatePod(old), rollout.TemplatePod(g.Deployment().New)
	step, dropped := before.DroppedStep(next)
	for _, c := range before.Containers() {
		kept := slices.ContainsFunc(next.Containers(), func(same rollout.Container) bool { return same.Spec.Name == c.Spec.Name })
		if !kept && c.OneShot && g.MayMigrateElsewhere(before, c) {
			step, dropped = "init container "+c.Spec.Name, true
		}
	}
	if dropped {
		return fmt.Sprintf("Old revision %s has %s and the new one does not, so an undo might overwrite the data.", old.Name, step)
	}
	if name, found := before.OtherStart(next); found {
		return fmt.Sprintf("Container %s of old revision %s has another command, postStart hook or data folder than the new one. "+
			"The new revision might miss the data, or an undo might overwrite it.", name, old.Name)
	}
	if name, found := g.OneOffSetting(before, next); found {
		return fmt.Sprintf("Old revision %s sets %.100s otherwise than the new one. If that was meant for one start only, an undo might overwrite the data. "+
			"If the program saves it, an undo would not take it back.",
			old.Name, name)
	}
	return ""
}

func hasStoredData(pod rollout.Pod) bool {
	return slices.ContainsFunc(pod.Containers(), pod.WritesStoredData)
}

func controlledBy(pod *corev1.Pod, job corev1.ObjectReference) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.UID == job.UID
}

// releaseBegan returns the time after which a Job counts as a part of the release that is being rolled out.
func (g Gate) releaseBegan(serving rollout.Pod) time.Time {
	const longestHook = 30 * time.Minute
	return rollout.Latest(serving.CreationTimestamp.Time, g.Deployment().New.CreationTimestamp.Add(-longestHook))
}
