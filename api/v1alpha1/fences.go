package v1alpha1

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// PodFence is an old leader whose API writes are to be denied.
type PodFence struct {
	Intent `json:",inline"`

	// SuccessorLock is the lock under which the new revision leads.
	SuccessorLock LockReference `json:"successorLock"`
}

// Hold is a Helm release whose upgrades are to be denied.
type Hold struct {
	Intent `json:",inline"`

	// Owner is the release's custom resource as it was when the hold began.
	Owner ReleaseOwner `json:"owner"`

	// Phase is Holding, Trial (one upgrade is admitted) or Lifting.
	Phase HoldPhase `json:"phase"`

	// PhaseSince is when the phase began.
	PhaseSince metav1.Time `json:"phaseSince"`

	// Trials counts the upgrades that have been admitted.
	// +optional
	Trials int32 `json:"trials,omitempty"`

	// NextTrial is when the next one is.
	// +optional
	NextTrial *metav1.Time `json:"nextTrial,omitempty"`

	// OpenAt is when every API server will know that the fence is gone, and the operator is nudged.
	// +optional
	OpenAt *metav1.Time `json:"openAt,omitempty"`

	// Outcome is set in the Lifting phase.
	// +optional
	Outcome Outcome `json:"outcome,omitempty"`

	// Message explains the outcome.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Message string `json:"message,omitempty"`
}

// TrialID changes with each trial, so that AnnotationTrial admits only one.
func (h *Hold) TrialID() string { return fmt.Sprintf("%s-%d", h.FindingID, h.Trials) }

// HoldPhase is a stage of a hold.
//
// +kubebuilder:validation:MaxLength=64
type HoldPhase string

// The phases of a hold.
const (
	PhaseHolding HoldPhase = "Holding"
	PhaseTrial   HoldPhase = "Trial"
	PhaseLifting HoldPhase = "Lifting"
)

// ReleaseOwner names the custom resource from which an operator makes a Helm release.
type ReleaseOwner struct {
	// Kind is its kind.
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`

	// Name is its name.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// UID tells it from a later one of the same name.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=128
	UID types.UID `json:"uid"`

	// Generation is unset if the guardian may not read it.
	// +optional
	Generation int64 `json:"generation,omitempty"`
}

// Fences returns the fences that the guard's status asks for. Suspending is the way out that a
// denial names, so it works even while the status cannot be brought up to date.
func (g *RolloutGuard) Fences() []RolloutFenceSpec {
	if g.Spec.Suspend {
		return nil
	}
	var fences []RolloutFenceSpec
	for i := range g.Status.FencedPods {
		fence := &g.Status.FencedPods[i]
		fences = append(fences, g.PodFence(fence.Pod, fence.PodUID))
	}
	if hold := g.Status.Hold; hold != nil && hold.Phase == PhaseHolding {
		fences = append(fences, g.ReleaseFence(hold.Evidence.Release))
	}
	return fences
}

// PodFence returns the guard's fence for a pod.
func (g *RolloutGuard) PodFence(name string, uid types.UID) RolloutFenceSpec {
	return RolloutFenceSpec{Namespace: g.Namespace, Guard: g.Name, Reason: FindingSplitBrain, Pod: &FencedPod{Name: name, UID: uid}}
}

// ReleaseFence returns the guard's fence for a release.
func (g *RolloutGuard) ReleaseFence(release string) RolloutFenceSpec {
	return RolloutFenceSpec{Namespace: g.Namespace, Guard: g.Name, Reason: FindingReleaseLoop, Release: release}
}
