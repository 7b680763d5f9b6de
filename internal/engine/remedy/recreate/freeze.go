package recreate

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// freeze returns the next write that stops a ReplicaSet from creating pods, or nil once the ReplicaSet is frozen.
//
// Scaling the ReplicaSet to zero would not last, since the Deployment scales its newest ReplicaSet
// up again at once. But a ReplicaSet that is being deleted creates no pods, and the Deployment does
// not replace it while a finalizer keeps it.
//
// A frozen ReplicaSet deletes no pods either. So if all its pods may go at once, the same write has the garbage
// collector delete them. Otherwise the pods would keep their lock if the guardian stopped right after the write.
func (r recreate) freeze(set *appsv1.ReplicaSet) effects.Effect {
	switch {
	case set == nil || set.DeletionTimestamp != nil:
		return nil
	case !rollout.Frozen(set):
		return addUndoFinalizer(set)
	}
	someStay := slices.ContainsFunc(r.ActivePodsOf(set.Name), func(pod rollout.Pod) bool {
		return gate.Protected(pod) || pod.NodeUnreachable || r.held().podByPod() && pod.Ready()
	})
	// Delete a leader-for-life holder first, or the garbage collector would delete the lock while the holder still runs. A standby
	// that inherits the lock meanwhile is not deleted in turn, because the ReplicaSet would keep creating more.
	lock, _ := r.Lock(r.State.Lock)
	if holder, held := r.Holder(lock); held && lock.ForLife() && holder.UID == r.State.FailedHolder && holder.Active() && !someStay {
		return effects.DeletePod{Pod: effects.Pin(holder)}
	}
	return effects.DeleteReplicaSet{ReplicaSet: effects.Pin(set), PodsFirst: !someStay}
}

func addUndoFinalizer(set *appsv1.ReplicaSet) effects.Effect {
	return effects.SetFinalizers{ReplicaSet: effects.Pin(set), Finalizers: append(slices.Clone(set.Finalizers), v1alpha1.FinalizerUndo)}
}

// Unmark returns the next write that removes the guardian's marks from a ReplicaSet, or nil. The
// snapshot is of the ReplicaSet's Deployment, and is empty if the Deployment is gone.
func Unmark(set *appsv1.ReplicaSet, snapshot rollout.Snapshot) effects.Effect {
	deployment := snapshot.Deployment()
	switch {
	case rollout.Frozen(set):
		return unfreeze(set, snapshot)
	case !rollout.Detached(set) && rollout.IsFallback(set):
		return effects.LabelFallback{ReplicaSet: effects.Pin(set)}
	case !rollout.Detached(set) && rollout.Marked(set):
		return effects.RetryCreation{ReplicaSet: effects.Pin(set)}
	case !rollout.Detached(set):
		return nil
	case set.DeletionTimestamp == nil && deployment == nil:
		return effects.DeleteReplicaSet{ReplicaSet: effects.Pin(set)} // It would have gone with its Deployment.
	case set.DeletionTimestamp == nil && rollout.WantedPods(set) == 0 && deployment.New != nil && deployment.IsTarget(set):
		// The ReplicaSet's template was applied again while it was detached, and the Deployment has created a
		// new ReplicaSet for it. Reattaching the old ReplicaSet would start another rollout between the two.
		return effects.DeleteReplicaSet{ReplicaSet: effects.Pin(set)}
	default:
		return effects.SetOwners{ReplicaSet: effects.Pin(set), Owners: ownersWith(set, true)}
	}
}

// Reattach is Unmark for a detached ReplicaSet whose Deployment was deleted with --cascade=orphan. The next
// Deployment of that name adopts the ReplicaSet.
func Reattach(set *appsv1.ReplicaSet) effects.Effect {
	return effects.SetOwners{ReplicaSet: effects.Pin(set), Owners: ownersWith(set, true)}
}

// Bequeath makes a new Deployment the owner of a detached ReplicaSet, and leaves the ReplicaSet detached.
func Bequeath(set *appsv1.ReplicaSet, heir *rollout.Deployment) effects.Effect {
	owner := metav1.NewControllerRef(heir, appsv1.SchemeGroupVersion.WithKind(string(v1alpha1.KindDeployment)))
	owner.Controller, owner.BlockOwnerDeletion = new(false), nil // blockOwnerDeletion needs a permission on the Deployment's finalizers.
	kept := slices.DeleteFunc(slices.Clone(set.OwnerReferences), func(other metav1.OwnerReference) bool { return !detaches(other) })
	return effects.SetOwners{ReplicaSet: effects.Pin(set), Owners: append(kept, *owner)}
}

// unfreeze lets the ReplicaSet's deletion finish. If it is the target, the Deployment then creates
// it again. Pods that must stay are orphaned first, so that the new ReplicaSet adopts them.
func unfreeze(set *appsv1.ReplicaSet, snapshot rollout.Snapshot) effects.Effect {
	deployment := snapshot.Deployment()
	mustStay := slices.ContainsFunc(snapshot.ActivePodsOf(set.Name), func(pod rollout.Pod) bool {
		wanted := deployment.Replicas() > 0 && (podsWillBeAdopted(deployment, set) || pod.Ready())
		return deployment.DeletionTimestamp == nil && (wanted || gate.Protected(pod))
	})
	if mustStay && set.DeletionTimestamp != nil && !slices.Contains(set.Finalizers, metav1.FinalizerOrphanDependents) {
		return effects.DeleteReplicaSet{ReplicaSet: effects.Pin(set), Orphan: true}
	}
	others := slices.DeleteFunc(slices.Clone(set.Finalizers), func(name string) bool {
		return name == v1alpha1.FinalizerUndo || name == metav1.FinalizerDeleteDependents // A stuck pod must not keep the ReplicaSet.
	})
	return effects.SetFinalizers{ReplicaSet: effects.Pin(set), Finalizers: others}
}

// podsWillBeAdopted reports whether the Deployment will recreate a frozen ReplicaSet with the same selector.
// The selector's hash depends on status.collisionCount, which may have grown if a later ReplicaSet was created.
func podsWillBeAdopted(deployment *rollout.Deployment, set *appsv1.ReplicaSet) bool {
	hasLaterSet := slices.ContainsFunc(deployment.Sets(), func(other *appsv1.ReplicaSet) bool {
		return other.Name != set.Name && !other.CreationTimestamp.Before(&set.CreationTimestamp)
	})
	return deployment.IsTarget(set) && (ptr.Deref(deployment.Status.CollisionCount, 0) == 0 || !hasLaterSet)
}

// unmarkWhere returns the next write that unmarks one of the matching ReplicaSets. The fallback comes last,
// because its label lets another guard finish the cleanup.
func (r recreate) unmarkWhere(matches func(metav1.Object) bool) effects.Effect {
	sets := slices.Clone(r.Deployment().Sets())
	if i := slices.Index(sets, r.Deployment().Fallback()); i >= 0 {
		sets = append(slices.Delete(sets, i, i+1), r.Deployment().Fallback())
	}
	for _, set := range sets {
		if !matches(set) {
			continue
		}
		effect := Unmark(set, r.Snapshot)
		if deletion, is := effect.(effects.DeleteReplicaSet); is && deletion.Orphan {
			// Delete ended pods first. No ReplicaSet adopts a pod that has ended, so it would stay without an owner.
			return effects.First(r.RemoveEndedPod(func(pod rollout.Pod) bool { return pod.Revision == set.Name }), effect)
		}
		return effect
	}
	return nil
}

// noteOwnerless records that a write leaves pods without an owner. That happens when a frozen ReplicaSet has pods that
// must stay, but the Deployment's template or hash has changed, so that no new ReplicaSet adopts them.
func (r recreate) noteOwnerless(effect effects.Effect) {
	deletion, is := effect.(effects.DeleteReplicaSet)
	if name := deletion.ReplicaSet.Name; is && deletion.Orphan && !podsWillBeAdopted(r.Deployment(), r.Deployment().Set(name)) &&
		!slices.Contains(r.State.Ownerless, name) && len(r.State.Ownerless) < v1alpha1.MaxOwnerless {
		r.State.Ownerless = append(r.State.Ownerless, name)
	}
}

func (r recreate) ownerlessAdvice() string {
	if len(r.State.Ownerless) == 0 {
		return ""
	}
	return fmt.Sprintf("Pods that must stay have lost their owner, ReplicaSet %s. Delete them once the workload can do without them.",
		strings.Join(r.State.Ownerless, ", "))
}
