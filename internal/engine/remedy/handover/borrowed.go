package handover

import (
	"bytes"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// Release 0.1 changed three fields of a Deployment for an undo, and stored the owner's values in the
// guard's status. This file gives them back when such a remedy is carried on after an upgrade.

// RestoreDeployment returns the next write that undoes what a handover changed in a Deployment, or nil.
func RestoreDeployment(deployment *rollout.Deployment, state *v1alpha1.Handover) effects.Effect {
	return effects.First(restoreBorrowed(deployment, state.Borrowed), disown(deployment))
}

// restoreBorrowed restores, in one patch, the fields that are still borrowed.
func restoreBorrowed(deployment *rollout.Deployment, saved v1alpha1.BorrowedFields) effects.Effect {
	if deployment == nil {
		return nil
	}
	held := stillBorrowed(deployment, saved)
	if held == (borrowedFields{}) {
		return nil
	}
	effect := effects.SetFields{Deployment: effects.Pin(deployment)}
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
func stillBorrowed(deployment *rollout.Deployment, saved v1alpha1.BorrowedFields) borrowedFields {
	spec, claimed := deployment.Spec, claimedByOthers(deployment.ManagedFields)
	return borrowedFields{
		paused: saved.Paused != nil && !*saved.Paused && spec.Paused && !claimed.Has(fieldpath.MakePathOrDie("spec", "paused")),
		strategy: saved.RollingUpdate != nil && spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType &&
			!claimed.Has(fieldpath.MakePathOrDie("spec", "strategy", "type")),
		historyLimit: ptr.Deref(saved.RevisionHistoryLimit, rollout.BorrowedHistoryLimit) != rollout.BorrowedHistoryLimit &&
			ptr.Deref(spec.RevisionHistoryLimit, 0) == rollout.BorrowedHistoryLimit,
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

// disown removes the guardian from the managed fields. Otherwise the owner's next server-side apply
// of a field that was borrowed would conflict.
func disown(deployment *rollout.Deployment) effects.Effect {
	if deployment == nil || !slices.ContainsFunc(deployment.ManagedFields, byGuardian) {
		return nil
	}
	return effects.Disown{Deployment: effects.Pin(deployment), Keep: slices.DeleteFunc(slices.Clone(deployment.ManagedFields), byGuardian)}
}
