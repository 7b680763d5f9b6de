package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RolloutGuard watches the rollouts of one workload and repairs those that deadlock.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=rg,categories=rollout-guardian
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.targetRef.kind`,priority=1
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.spec.targetRef.name`
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.status.effectivePolicy.mode`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Stuck",type=string,JSONPath=`.status.conditions[?(@.type=="Stuck")].status`
// +kubebuilder:printcolumn:name="Why",type=string,JSONPath=`.status.conditions[?(@.type=="Stuck")].reason`
// +kubebuilder:printcolumn:name="Next",type=string,JSONPath=`.status.next`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Stuck")].message`,priority=1
type RolloutGuard struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec names the workload and says what the guardian may do to it.
	// +required
	Spec RolloutGuardSpec `json:"spec"`

	// Status says what the guardian sees, does and has done.
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status RolloutGuardStatus `json:"status,omitzero"`
}

// RolloutGuardList is a list of RolloutGuards.
//
// +kubebuilder:object:root=true
type RolloutGuardList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []RolloutGuard `json:"items"`
}

// RolloutGuardSpec names a workload and says what the guardian may do to it.
//
// +kubebuilder:validation:XValidation:rule="self.targetRef.kind == 'StatefulSet' || !has(self.staleRevision) || !has(self.staleRevision.action) || self.staleRevision.action == 'Report'",message="staleRevision.action Evict and Delete apply only to a StatefulSet; for a Deployment use Report or leave it out"
type RolloutGuardSpec struct {
	// TargetRef names the workload, in the guard's own namespace.
	// +required
	TargetRef TargetReference `json:"targetRef"`

	// Profile names a set of defaults from the installation. Fields of this spec override it.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Profile string `json:"profile,omitempty"`

	// Suspend keeps the guardian from starting a remedy. It still reports findings.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	Settings `json:",inline"`
}

// WorkloadKind is a kind of workload that can be guarded.
//
// +kubebuilder:validation:Enum=StatefulSet;Deployment
type WorkloadKind string

// The kinds that can be guarded.
const (
	KindStatefulSet WorkloadKind = "StatefulSet"
	KindDeployment  WorkloadKind = "Deployment"
)

// TargetReference names a workload.
type TargetReference struct {
	// APIVersion may be left out. Only apps/v1 is supported.
	// +kubebuilder:validation:Enum=apps/v1
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`

	// Kind is StatefulSet or Deployment. It cannot be changed.
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the target cannot be changed; create another RolloutGuard for the other workload"
	// +required
	Kind WorkloadKind `json:"kind"`

	// Name is the workload's name. It cannot be changed.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')",message="must be the name of one workload in this namespace: lower-case letters, digits, '-' and '.'"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the target cannot be changed; create another RolloutGuard for the other workload"
	// +required
	Name string `json:"name"`
}

// String returns "Kind/name".
func (r TargetReference) String() string {
	return string(r.Kind) + "/" + r.Name
}
