package recreate

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// keepFallback returns the next write that keeps an undo possible. It first labels the fallback's ReplicaSet, and then detaches it.
func (r recreate) keepFallback(revision string) effects.Effect {
	return effects.First(r.labelFallback(revision), r.detach(revision), r.detachOther())
}

// detach detaches the fallback's ReplicaSet if it is beyond revisionHistoryLimit. The Deployment would
// delete the ReplicaSet as soon as the successor is Ready for a moment, but ignores a ReplicaSet that
// has another controller. That controller is the Namespace, because the guard may be removed by force.
func (r recreate) detach(revision string) effects.Effect {
	deployment := r.Deployment()
	limit, fallback := deployment.Spec.RevisionHistoryLimit, deployment.Set(revision)
	if limit == nil || fallback == nil || fallback == deployment.New || rollout.Detached(fallback) {
		return nil
	}
	newer := slices.DeleteFunc(slices.Clone(deployment.Old), func(set *appsv1.ReplicaSet) bool { return revisionNumber(set) <= revisionNumber(fallback) })
	if int(*limit) > len(newer) {
		return nil
	}
	return effects.SetOwners{ReplicaSet: effects.Pin(fallback), Owners: append(ownersWith(fallback, false),
		metav1.OwnerReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: rollout.GuardKind, Name: r.Guard.Name, UID: r.Guard.UID},
		metav1.OwnerReference{APIVersion: "v1", Kind: rollout.NamespaceKind, Name: r.Guard.Namespace, UID: r.Prerequisites.NamespaceUID, Controller: new(true)},
	)}
}

// detachOther detaches the second revision that has served, once the remedy has scaled that revision to zero.
func (r recreate) detachOther() effects.Effect {
	if rollout.WantedPods(r.Deployment().Set(r.State.OtherFallback)) > 0 {
		return nil
	}
	return r.detach(r.State.OtherFallback)
}

// keepLastOfFallback is keepFallback for a ReplicaSet that loses its pods one at a time. Until its last
// pod, the ReplicaSet cannot be pruned, so it stays attached and kubectl rollout undo still finds it.
func (r recreate) keepLastOfFallback(revision string) effects.Effect {
	if rollout.WantedPods(r.Deployment().Set(revision)) > 1 {
		return r.labelFallback(revision)
	}
	return r.keepFallback(revision)
}

// ownersWith returns a ReplicaSet's owner references without those that detach it. deploymentControls says
// whether the Deployment's reference is the controller.
func ownersWith(set *appsv1.ReplicaSet, deploymentControls bool) []metav1.OwnerReference {
	owners := []metav1.OwnerReference{}
	for _, owner := range set.OwnerReferences {
		if deployment := rollout.OwnerOf(set); deployment != nil && owner.UID == deployment.UID {
			owner.Controller = &deploymentControls
		}
		if !detaches(owner) {
			owners = append(owners, owner)
		}
	}
	return owners
}

func detaches(owner metav1.OwnerReference) bool {
	return owner.Kind == rollout.GuardKind || owner.Kind == rollout.NamespaceKind
}

func revisionNumber(set *appsv1.ReplicaSet) int {
	number, _ := strconv.Atoi(set.Annotations[rollout.AnnotationRevision]) // As in Kubernetes, no number means the oldest.
	return number
}
