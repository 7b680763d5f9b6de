package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Handover is the state of a remedy that passes a lock or a resource from old pods to new ones.
type Handover struct {
	// Lock is the lock, if that is what is passed on.
	// +optional
	Lock *LockReference `json:"lock,omitempty"`

	// Fallback is the revision that an undo brings back.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Fallback string `json:"fallback,omitempty"`

	// Pods are the workload's pods, and those that have gone while a Lease still names them.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Pods []WatchedPod `json:"pods,omitempty"`

	// Preflight is the check of the fallback that comes before the rehearsal.
	// +optional
	Preflight *Preflight `json:"preflight,omitempty"`

	// Rehearsal is the restart of one new pod that comes before any old pod is retired.
	// +optional
	Rehearsal *Rehearsal `json:"rehearsal,omitempty"`

	// Turn is the present turn, when old pods are retired one at a time.
	// +optional
	Turn *Turn `json:"turn,omitempty"`

	// Retargets counts the new templates that arrived while no revision served.
	// +optional
	Retargets int32 `json:"retargets,omitempty"`

	// Crashes counts the successors that crashed while they held the lock, and have since lost it.
	// +optional
	Crashes int32 `json:"crashes,omitempty"`

	// Relapses counts the times that the successor stopped serving during its probation.
	// +optional
	Relapses int32 `json:"relapses,omitempty"`

	// Rescales counts the undo's changes to the size of a ReplicaSet.
	// +optional
	Rescales int32 `json:"rescales,omitempty"`

	// InitSeconds is the longest that a pod of the workload was seen to spend in init containers.
	// +optional
	InitSeconds int32 `json:"initSeconds,omitempty"`

	// InitializedRevision is the new revision, if one of its pods had finished its init containers when the remedy began.
	// Any migration is then done, so an undo may interrupt those containers.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	InitializedRevision string `json:"initializedRevision,omitempty"`

	// Borrowed holds the owner's values of the Deployment's fields that version 0.1.0 changed for an
	// undo. The guard's condition NeedsAttention gives the command that restores them.
	// +optional
	Borrowed BorrowedFields `json:"borrowed,omitzero"`

	// UndoReason is set once the remedy is being undone.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	UndoReason string `json:"undoReason,omitempty"`

	// OtherFallback is a second revision that has served, but was replaced before it had passed its probation. It takes
	// the place of Fallback when an undo fails, because it may have migrated the data.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	OtherFallback string `json:"otherFallback,omitempty"`

	// FailedHolder is the pod that held the lock when the undo began.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=128
	// +optional
	FailedHolder types.UID `json:"failedHolder,omitempty"`

	// Setback is set once neither revision has come to serve as planned. It says what went wrong last.
	// +kubebuilder:validation:MaxLength=16384
	// +optional
	Setback string `json:"setback,omitempty"`

	// Returns counts the undos that failed, after each of which the remedy went back to the target revision.
	// +optional
	Returns int32 `json:"returns,omitempty"`

	// Ownerless names the ReplicaSets that had to go while some of their pods must stay.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:MaxLength=253
	// +optional
	Ownerless []string `json:"ownerless,omitempty"`

	// Outcome is set at the Finish step, or before the probation of a remedy that has stopped between two old pods.
	// +optional
	Outcome Outcome `json:"outcome,omitempty"`

	// Message explains the outcome.
	// +kubebuilder:validation:MaxLength=16384
	// +optional
	Message string `json:"message,omitempty"`
}

// MaxOwnerless bounds Handover.Ownerless.
const MaxOwnerless = 8

// WatchedPod is a pod that a remedy has seen. Only the Lease of such a pod is ever freed.
type WatchedPod struct {
	// Name is the pod's name.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// UID tells the pod from a later one of the same name.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=128
	UID types.UID `json:"uid"`

	// Identity is the holder identity under which it was seen to hold the lock.
	// +kubebuilder:validation:MaxLength=512
	// +optional
	Identity string `json:"identity,omitempty"`

	// Lost is true if its node was unreachable when it was last seen, so it may still run.
	// +optional
	Lost bool `json:"lost,omitempty"`

	// Orderly is true if it was ending in the ordinary way when it was last seen.
	// +optional
	Orderly bool `json:"orderly,omitempty"`

	// Restart marks a waiter that is to be deleted, so that it asks for the lock afresh.
	// +optional
	Restart bool `json:"restart,omitempty"`

	// ExitsAtTakeover is how often its containers had ended when it took the lock. It is set
	// only on a successor that holds the lock.
	// +optional
	ExitsAtTakeover *int32 `json:"exitsAtTakeover,omitempty"`
}

// Preflight checks with a pod that runs no program whether the old revision could get a pod again, and the new revision its images.
type Preflight struct {
	// ReplicaSet is the ReplicaSet that the guardian creates for each check, and then deletes.
	// +kubebuilder:validation:MaxLength=63
	ReplicaSet string `json:"replicaSet"`

	// Check is NewImages if no pod has pulled those yet, then Admission, and then Images.
	Check PreflightCheck `json:"check"`

	// RewrittenImages has the old template's images as admission would give them to a pod now, with init containers first. It is
	// empty if admission leaves them as the old pod has them.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=512
	// +optional
	RewrittenImages []string `json:"rewrittenImages,omitempty"`

	// Done is true once that check has shown no obstacle.
	// +optional
	Done bool `json:"done,omitempty"`
}

// The bounds of Preflight.RewrittenImages.
const (
	MaxRewrittenImages = 32
	MaxImageLength     = 512
)

// PreflightCheck is one part of a preflight.
// +kubebuilder:validation:MaxLength=64
type PreflightCheck string

// The checks, in their order.
const (
	// CheckNewImages has the old pod's node pull the new template's images.
	CheckNewImages PreflightCheck = "NewImages"
	// CheckAdmission creates a pod of the old template that never gets a node.
	CheckAdmission PreflightCheck = "Admission"
	// CheckImages has the old pod's node pull the old template's images.
	CheckImages PreflightCheck = "Images"
)

// Rehearsal is the restart of one new pod, which shows whether pods can still be created.
type Rehearsal struct {
	// PodUID is the pod that is restarted.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=128
	PodUID types.UID `json:"podUID"`

	// Pods is how many new pods there were. Once there are as many again, the newest is the replacement.
	Pods int32 `json:"pods"`
}

// Turn is the retirement of one old pod.
type Turn struct {
	// ReplicaSet is the set that gives up a pod. It is empty between two turns.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	ReplicaSet string `json:"replicaSet,omitempty"`

	// Replicas is its size afterwards.
	Replicas int32 `json:"replicas"`

	// Successors is how many new pods must then prove themselves, those of earlier turns included.
	Successors int32 `json:"successors"`
}

// BorrowedFields are the owner's values of a Deployment's fields. An unset one is not borrowed.
type BorrowedFields struct {
	// Generation is the Deployment's generation before the latest borrowing.
	// +optional
	Generation int64 `json:"generation,omitempty"`

	// Paused is spec.paused.
	// +optional
	Paused *bool `json:"paused,omitempty"`

	// RollingUpdate is spec.strategy.rollingUpdate, for which the undo puts type Recreate.
	// +optional
	RollingUpdate *RollingUpdate `json:"rollingUpdate,omitempty"`

	// RevisionHistoryLimit is spec.revisionHistoryLimit.
	// +optional
	RevisionHistoryLimit *int32 `json:"revisionHistoryLimit,omitempty"`
}

// RollingUpdate is a copy of a Deployment's spec.strategy.rollingUpdate.
type RollingUpdate struct {
	// MaxUnavailable is as in the Deployment.
	// +optional
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	// MaxSurge is as in the Deployment.
	// +optional
	MaxSurge *intstr.IntOrString `json:"maxSurge,omitempty"`
}

// Undone is a target revision whose Recreate had to be undone. It is not tried again without
// approval, and is undone again if its waiter gets the lock by itself.
type Undone struct {
	// Revision is the target revision.
	// +kubebuilder:validation:MaxLength=253
	Revision string `json:"revision"`

	// Fallback is the revision that was brought back.
	// +kubebuilder:validation:MaxLength=253
	Fallback string `json:"fallback"`

	// Lock is the lock, if there was one.
	// +optional
	Lock *LockReference `json:"lock,omitempty"`

	// Since is when the trouble began.
	Since metav1.Time `json:"since"`
}
