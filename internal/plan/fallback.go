package plan

import (
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// The fallback is the revision that an undo brings back.

// fallback chooses it: that of the remedy in flight, else the last one known to have worked, else
// the old revision with the most Ready pods. Among equals it prefers the holder's.
func (p planner) fallback(holder string) string {
	deployment, status := p.Snapshot.Deployment, &p.Guard.Status
	if remedy := status.Remedy; remedy != nil && remedy.Action == v1alpha1.ActionRecreate {
		return remedy.Handover.Fallback
	}
	if last := status.LastWorkingRevision; last != deployment.TargetRevision() && deployment.Set(last) != nil && !p.superseded(last) {
		return last
	}
	best := holder
	for _, set := range deployment.Old {
		if p.Snapshot.ReadyPodsOf(set.Name) > p.Snapshot.ReadyPodsOf(best) {
			best = set.Name
		}
	}
	return best
}

// superseded reports whether a pod of another revision has stayed Ready for verifyTimeout.
func (p planner) superseded(revision string) bool {
	return slices.ContainsFunc(p.Snapshot.Pods, func(pod rollout.Pod) bool {
		return pod.Revision != revision && pod.SteadyFor(p.Policy.VerifyTimeout, time.Time{}, p.clock)
	})
}

// lastWorkingRevision returns what to remember for a later Recreate. Without it, that one's undo
// would go back to a successor that never proved itself.
func (p planner) lastWorkingRevision(remedy *v1alpha1.Remedy, ended *v1alpha1.RemedyRecord) string {
	last := p.Guard.Status.LastWorkingRevision
	if ended != nil && remedy.Action == v1alpha1.ActionRecreate {
		if last = remedy.Handover.Fallback; ended.Outcome == v1alpha1.OutcomeSucceeded || ended.Outcome == v1alpha1.OutcomeUndone {
			return ""
		}
	}
	if deployment := p.Snapshot.Deployment; deployment == nil || deployment.Set(last) == nil || p.superseded(last) {
		return ""
	}
	return last
}

// keepFallback detaches the fallback's ReplicaSet if it is beyond revisionHistoryLimit. The
// Deployment would delete it as soon as the successor is Ready for a moment, but it ignores a set
// that has another controller. If the guard is deleted, the Deployment adopts the set again.
func (p planner) keepFallback(revision string) Effect {
	deployment := p.Snapshot.Deployment
	limit, fallback := deployment.Spec.RevisionHistoryLimit, deployment.Set(revision)
	if limit == nil || fallback == nil || fallback == deployment.New || rollout.Detached(fallback) {
		return nil
	}
	newer := slices.DeleteFunc(slices.Clone(deployment.Old), func(set *appsv1.ReplicaSet) bool { return revisionNumber(set) <= revisionNumber(fallback) })
	if int(*limit) > len(newer) {
		return nil
	}
	guard := metav1.OwnerReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: rollout.GuardKind, Name: p.Guard.Name, UID: p.Guard.UID, Controller: new(true),
	}
	return SetOwners{ReplicaSet: pin(fallback), Owners: append(ownersWith(fallback, false), guard)}
}

// keepLastOfFallback is keepFallback for a set that loses its pods one at a time. Until the last,
// it is safe and stays attached, so that kubectl rollout undo finds it.
func (p planner) keepLastOfFallback(revision string) Effect {
	if replicasOf(p.Snapshot.Deployment.Set(revision)) > 1 {
		return nil
	}
	return p.keepFallback(revision)
}

// ownersWith returns a ReplicaSet's owners without any guard, and with its Deployment as the
// controller or not.
func ownersWith(set *appsv1.ReplicaSet, deploymentControls bool) []metav1.OwnerReference {
	owners := []metav1.OwnerReference{}
	for _, owner := range set.OwnerReferences {
		if deployment := rollout.OwnerOf(set); deployment != nil && owner.UID == deployment.UID {
			owner.Controller = &deploymentControls
		}
		if owner.Kind != rollout.GuardKind {
			owners = append(owners, owner)
		}
	}
	return owners
}

func revisionNumber(set *appsv1.ReplicaSet) int {
	number, _ := strconv.Atoi(set.Annotations[rollout.AnnotationRevision]) // Kubernetes, too, reads a missing one as the oldest.
	return number
}
