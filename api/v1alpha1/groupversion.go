// Package v1alpha1 holds the rollout-guardian.io API: its types, the names that appear in
// status, Events and metrics, and the labels and annotations that users set.
//
// +kubebuilder:object:generate=true
// +groupName=rollout-guardian.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: "rollout-guardian.io", Version: "v1alpha1"} //nolint:gochecknoglobals // Every API package has it.

// AddToScheme registers this API's types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &RolloutGuard{}, &RolloutGuardList{}, &RolloutFence{}, &RolloutFenceList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
