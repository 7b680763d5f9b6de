package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// RolloutFence makes the API server deny one pod's writes, or the upgrades of one Helm release.
// The guardian keeps one for each fence in a guard's status, and deletes all others.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=rollout-guardian
// +kubebuilder:printcolumn:name="Namespace",type=string,JSONPath=`.spec.namespace`
// +kubebuilder:printcolumn:name="Pod",type=string,JSONPath=`.spec.pod.name`
// +kubebuilder:printcolumn:name="Release",type=string,JSONPath=`.spec.release`
// +kubebuilder:printcolumn:name="Why",type=string,JSONPath=`.spec.reason`
// +kubebuilder:printcolumn:name="Guard",type=string,JSONPath=`.spec.guard`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type RolloutFence struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says what is fenced, why, and for which guard.
	// +required
	Spec RolloutFenceSpec `json:"spec"`
}

// RolloutFenceList is a list of RolloutFences.
//
// +kubebuilder:object:root=true
type RolloutFenceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []RolloutFence `json:"items"`
}

// RolloutFenceSpec says what is fenced, why, and for which guard.
//
// +kubebuilder:validation:XValidation:rule="has(self.pod) != has(self.release)",message="a fence is for either a pod or a release"
type RolloutFenceSpec struct {
	// Namespace is that of the guard, and of the pod or release.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`

	// Guard is the RolloutGuard that asks for the fence.
	// +kubebuilder:validation:MaxLength=253
	Guard string `json:"guard"`

	// Reason is the type of the guard's finding.
	Reason FindingType `json:"reason"`

	// Pod is the pod whose writes are denied.
	// +optional
	Pod *FencedPod `json:"pod,omitempty"`

	// Release is the Helm release whose upgrades are denied.
	// +kubebuilder:validation:MaxLength=53
	// +optional
	Release string `json:"release,omitempty"`
}

// FencedPod names a pod.
type FencedPod struct {
	// Name is for people to read.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// UID is what the pod's service account token is matched by.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=128
	UID types.UID `json:"uid"`
}

// FenceKind is the value of LabelFence.
type FenceKind string

// The kinds of fence. Each has an admission policy of its own.
const (
	FencePod     FenceKind = "pod"
	FenceRelease FenceKind = "release"
)

// Kind returns what kind of fence this is.
func (s RolloutFenceSpec) Kind() FenceKind {
	if s.Pod != nil {
		return FencePod
	}
	return FenceRelease
}

// Name is the same for every guard that asks for this fence, so they share it.
func (s RolloutFenceSpec) Name() string {
	if s.Pod != nil {
		return s.Namespace + ".pod." + string(s.Pod.UID)
	}
	return s.Namespace + ".release." + s.Release
}
