package plan

import (
	"bytes"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// A remedy borrows three fields of a Deployment. It stores the owner's values before it changes
// them, and gives back only those fields that the owner has not set since.

// borrowedHistoryLimit is high, and odd enough that nobody else would choose it.
const borrowedHistoryLimit int32 = 1_000_003

// keepFallback raises a history limit under which the fallback's set would be deleted as soon as
// the successor is Ready for a moment. It tries only once, so as not to fight a GitOps tool.
func (p planner) keepFallback(handover *v1alpha1.Handover) Effect {
	deployment := p.Snapshot.Deployment
	tried := handover.Borrowed.RevisionHistoryLimit != nil && deployment.Generation > handover.Borrowed.Generation
	limit, fallback := deployment.Spec.RevisionHistoryLimit, deployment.Set(handover.Fallback)
	if tried || limit == nil || fallback == nil {
		return nil
	}
	newer := slices.DeleteFunc(slices.Clone(deployment.Old), func(set *appsv1.ReplicaSet) bool { return revisionNumber(set) <= revisionNumber(fallback) })
	if int(*limit) > len(newer) {
		return nil
	}
	handover.Borrowed = v1alpha1.BorrowedFields{Generation: deployment.Generation, RevisionHistoryLimit: new(*limit)}
	return SetFields{Deployment: pin(deployment), RevisionHistoryLimit: new(borrowedHistoryLimit)}
}

func revisionNumber(set *appsv1.ReplicaSet) int {
	number, _ := strconv.Atoi(set.Annotations[rollout.AnnotationRevision]) // Kubernetes, too, reads a missing one as the oldest.
	return number
}

func (p planner) borrowForUndo(handover *v1alpha1.Handover) Effect {
	deployment, saved := p.Snapshot.Deployment, &handover.Borrowed
	held := p.stillBorrowed(*saved)
	if !held.paused {
		saved.Paused = new(deployment.Spec.Paused)
	}
	if !held.strategy {
		saved.RollingUpdate = (*v1alpha1.RollingUpdate)(deployment.Spec.Strategy.RollingUpdate.DeepCopy())
	}
	if !held.historyLimit {
		saved.RevisionHistoryLimit = new(ptr.Deref(deployment.Spec.RevisionHistoryLimit, borrowedHistoryLimit))
	}
	saved.Generation = deployment.Generation
	return SetFields{
		Deployment:           pin(deployment),
		Paused:               new(true),
		Strategy:             &appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
		RevisionHistoryLimit: new(borrowedHistoryLimit),
	}
}

// giveBack restores, in one patch, the fields that are still borrowed.
func (p planner) giveBack(saved v1alpha1.BorrowedFields) Effect {
	if p.Snapshot.Deployment == nil {
		return nil
	}
	held := p.stillBorrowed(saved)
	if held == (borrowedFields{}) {
		return nil
	}
	effect := SetFields{Deployment: pin(p.Snapshot.Deployment)}
	if held.paused {
		effect.Paused = saved.Paused
	}
	if held.strategy {
		effect.Strategy = &appsv1.DeploymentStrategy{
			Type:          appsv1.RollingUpdateDeploymentStrategyType,
			RollingUpdate: (*appsv1.RollingUpdateDeployment)(saved.RollingUpdate),
		}
	}
	if held.historyLimit {
		effect.RevisionHistoryLimit = saved.RevisionHistoryLimit
	}
	return effect
}

type borrowedFields struct{ paused, strategy, historyLimit bool }

// stillBorrowed finds the fields that have the remedy's value in place of the owner's. An owner
// who has applied that same value server-side shows as a second manager of the field.
func (p planner) stillBorrowed(saved v1alpha1.BorrowedFields) borrowedFields {
	deployment := p.Snapshot.Deployment
	spec, claimed := deployment.Spec, claimedByOthers(deployment.ManagedFields)
	return borrowedFields{
		paused: saved.Paused != nil && !*saved.Paused && spec.Paused && !claimed.Has(fieldpath.MakePathOrDie("spec", "paused")),
		strategy: saved.RollingUpdate != nil && spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType &&
			!claimed.Has(fieldpath.MakePathOrDie("spec", "strategy", "type")),
		historyLimit: ptr.Deref(saved.RevisionHistoryLimit, borrowedHistoryLimit) != borrowedHistoryLimit &&
			ptr.Deref(spec.RevisionHistoryLimit, 0) == borrowedHistoryLimit,
	}
}

func claimedByOthers(entries []metav1.ManagedFieldsEntry) *fieldpath.Set {
	claimed := fieldpath.NewSet()
	for _, entry := range entries {
		var fields fieldpath.Set
		if !byGuardian(entry) && entry.FieldsV1 != nil && fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) == nil {
			claimed = claimed.Union(&fields)
		}
	}
	return claimed
}

func byGuardian(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == v1alpha1.FieldManager }

// disown keeps the owner's next server-side apply of a field that was borrowed from conflicting
// with the guardian.
func (p planner) disown() Effect {
	deployment := p.Snapshot.Deployment
	if deployment == nil || !slices.ContainsFunc(deployment.ManagedFields, byGuardian) {
		return nil
	}
	return Disown{Deployment: pin(deployment), Keep: slices.DeleteFunc(slices.Clone(deployment.ManagedFields), byGuardian)}
}
