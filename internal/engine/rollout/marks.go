package rollout

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// A Recreate can leave three marks on a ReplicaSet while it runs. docs/design/recreate.md explains them.

// GuardKind is the kind in a detached ReplicaSet's reference to its guard.
const GuardKind = "RolloutGuard"

// Frozen reports whether a ReplicaSet has the undo's finalizer.
func Frozen(set metav1.Object) bool {
	return slices.Contains(set.GetFinalizers(), v1alpha1.FinalizerUndo)
}

// NamespaceKind is the kind of a detached ReplicaSet's controller.
const NamespaceKind = "Namespace"

// Detached reports whether the Namespace has taken a Deployment's place as the controller of its ReplicaSet. In
// a remedy that was stored by an earlier version, the guard has.
func Detached(set metav1.Object) bool {
	controller := metav1.GetControllerOfNoCopy(set)
	return controller != nil && (controller.Kind == NamespaceKind && set.GetLabels()[appsv1.DefaultDeploymentUniqueLabelKey] != "" ||
		controller.Kind == GuardKind && controller.APIVersion == v1alpha1.GroupVersion.String())
}

// DetachedBy names the guard that detached a ReplicaSet. It returns "" once that guard is gone.
func DetachedBy(set metav1.Object) string {
	for _, owner := range set.GetOwnerReferences() {
		if owner.Kind == GuardKind {
			return owner.Name
		}
	}
	return ""
}

// IsFallback reports whether a ReplicaSet has the fallback label, which marks the ReplicaSet that an undo would bring back.
func IsFallback(set metav1.Object) bool { return set.GetLabels()[v1alpha1.LabelFallback] != "" }

// Held reports whether a ReplicaSet is frozen, detached or labelled as a fallback.
func Held(set metav1.Object) bool { return Frozen(set) || Detached(set) || IsFallback(set) }

// Marked reports whether a remedy has created a ReplicaSet, or has left anything on it.
func Marked(set metav1.Object) bool {
	return Held(set) || OfAPreflight(set) || set.GetAnnotations()[v1alpha1.AnnotationRetry] != ""
}

// Fallback returns the ReplicaSet that is labelled as the fallback, or nil.
func (d *Deployment) Fallback() *appsv1.ReplicaSet {
	for _, set := range d.Sets() {
		if IsFallback(set) {
			return set
		}
	}
	return nil
}

// OwnerOf returns an object's controller or, for a detached ReplicaSet, its Deployment. It may be nil.
func OwnerOf(object metav1.Object) *metav1.OwnerReference {
	if !Detached(object) {
		return metav1.GetControllerOfNoCopy(object)
	}
	owners := object.GetOwnerReferences()
	if i := slices.IndexFunc(owners, func(owner metav1.OwnerReference) bool { return owner.Kind == string(v1alpha1.KindDeployment) }); i >= 0 {
		return &owners[i]
	}
	return nil
}

// PodIsFrozen reports whether a pod belongs to a ReplicaSet that an undo has stopped from creating pods.
func (d *Deployment) PodIsFrozen(pod Pod) bool {
	set := d.Set(pod.Revision)
	return set != nil && Frozen(set) && set.DeletionTimestamp != nil
}
