package v1alpha1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Intent says what a remedy sets out to do, and why. It is stored before anything is changed.
type Intent struct {
	// FindingID is the ID that the finding had when the remedy started.
	// +kubebuilder:validation:MaxLength=253
	FindingID string `json:"findingID"`

	// Type is the finding's type.
	Type FindingType `json:"type"`

	// Action is what the guardian does.
	Action Action `json:"action"`

	// TargetUID tells the workload from a later one of the same name.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=128
	TargetUID types.UID `json:"targetUID"`

	// Pod is the pod that the finding is about.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Pod string `json:"pod,omitempty"`

	// PodUID tells the pod from its replacement.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=128
	// +optional
	PodUID types.UID `json:"podUID,omitempty"`

	// Evidence is what the guardian saw.
	Evidence RemedyEvidence `json:"evidence"`

	// Waived lists the vetoes that an approval set aside.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +optional
	Waived []VetoReason `json:"waived,omitempty"`

	// Approval says who approved, as far as the guard showed it.
	// +optional
	Approval *Approval `json:"approval,omitempty"`

	// Since is when the trouble began.
	Since metav1.Time `json:"since"`

	// StartedAt is when the remedy started.
	StartedAt metav1.Time `json:"startedAt"`
}

// Approval is what a guard's metadata showed of an approval. The approver's client chooses Manager and
// User, so only the API server's audit log proves who it was.
type Approval struct {
	// Manager is the field manager that wrote the annotation, such as kubectl-annotate.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Manager string `json:"manager,omitempty"`

	// At is when that manager last changed the guard, by the API server's clock.
	// +optional
	At *metav1.Time `json:"at,omitempty"`

	// User is the name in the annotation rollout-guardian.io/approved-by, which kubectl guard approve writes.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	User string `json:"user,omitempty"`
}

// RemedyEvidence preserves what a pod showed before it was removed.
type RemedyEvidence struct {
	// Reason is the container's waiting reason, such as ImagePullBackOff, or else
	// Unschedulable or NotReady.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Reason string `json:"reason,omitempty"`

	// Container is the container at fault.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Container string `json:"container,omitempty"`

	// ExitCode is that container's last exit code.
	// +optional
	ExitCode *int32 `json:"exitCode,omitempty"`

	// Waiter is the new pod that waited, and the one that the fields above describe.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Waiter string `json:"waiter,omitempty"`

	// Held names the lock or resource that the finding's pod held.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Held string `json:"held,omitempty"`

	// Release is the Helm release that the finding is about.
	// +kubebuilder:validation:MaxLength=53
	// +optional
	Release string `json:"release,omitempty"`

	// OperatorError is what the release's custom resource said of its failure.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	OperatorError string `json:"operatorError,omitempty"`

	// Unwatched is true if the finding rests on Events, logs or other objects that the guardian does not
	// watch. They are read again before each pod goes.
	// +optional
	Unwatched bool `json:"unwatched,omitempty"`

	// Resumed is true if the remedy carries on one that was cut short, as by the forced removal of its guard.
	// +optional
	Resumed bool `json:"resumed,omitempty"`

	// ChangedAt is when the change came that an outdated pod had missed.
	// +optional
	ChangedAt *metav1.Time `json:"changedAt,omitempty"`

	// PodRevision is the revision that the pod was on.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	PodRevision string `json:"podRevision,omitempty"`

	// CurrentRevision is the revision that the workload was moving from.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	CurrentRevision string `json:"currentRevision,omitempty"`

	// TargetRevision is the revision that the workload was moving to.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	TargetRevision string `json:"targetRevision,omitempty"`
}

// Remedy is a remedy in flight. It holds all that another replica needs to carry on.
type Remedy struct {
	Intent `json:",inline"`

	// Step is how far the remedy has come.
	Step RemedyStep `json:"step"`

	// Deadline is when the step is given up.
	Deadline metav1.Time `json:"deadline"`

	// RetryAt is when a request that failed is sent again.
	// +optional
	RetryAt *metav1.Time `json:"retryAt,omitempty"`

	// LastError is the API server's answer to that request.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	LastError string `json:"lastError,omitempty"`

	// Denied is true if that answer would only be repeated.
	// +optional
	Denied bool `json:"denied,omitempty"`

	// Handover is the state of a remedy that passes a lock or a resource on.
	// +optional
	Handover *Handover `json:"handover,omitempty"`
}

// IsRecreate reports whether the remedy is a Recreate or its undo. The remedy may be nil.
func (r *Remedy) IsRecreate() bool {
	return r != nil && r.Handover != nil && r.Action == ActionRecreate
}

// PreflightSet names the ReplicaSet of the remedy's preflight. It returns "" if there is no remedy or no preflight.
func (r *Remedy) PreflightSet() string {
	if r == nil || r.Handover == nil || r.Handover.Preflight == nil {
		return ""
	}
	return r.Handover.Preflight.ReplicaSet
}

// InPreflight reports whether there is a remedy whose preflight has yet to end.
func (r *Remedy) InPreflight() bool {
	return r.PreflightSet() != "" && r.Step == StepRehearse && (r.Handover.Preflight.Check != CheckImages || !r.Handover.Preflight.Done)
}

// Preparing reports whether the remedy has yet to remove its pod or retire its holder, so that it can be called off.
func (r *Remedy) Preparing() bool {
	return slices.Contains([]RemedyStep{StepRemovePod, StepRehearse, StepRetireStandbys, StepRetireHolder}, r.Step)
}

// RemedyStep is a stage of a remedy.
//
// +kubebuilder:validation:MaxLength=64
type RemedyStep string

// The steps of Evict and Delete.
const (
	StepRemovePod        RemedyStep = "RemovePod"
	StepAwaitReplacement RemedyStep = "AwaitReplacement"
	// StepAwaitRecovery takes the place of StepAwaitReplacement for an outdated pod, whose replacement must work.
	StepAwaitRecovery RemedyStep = "AwaitRecovery"
)

// StepPrune is the only step of Prune.
const StepPrune RemedyStep = "Prune"

// The steps of a handover.
const (
	// StepRehearse runs the preflight and restarts one new pod, to see that pods can still be created and started.
	StepRehearse       RemedyStep = "Rehearse"
	StepRetireStandbys RemedyStep = "RetireStandbys"
	StepRetireHolder   RemedyStep = "RetireHolder"
	// StepRetireFailed removes pods that no longer serve, when a new template arrives mid-remedy.
	StepRetireFailed   RemedyStep = "RetireFailed"
	StepAwaitRelease   RemedyStep = "AwaitRelease"
	StepRestartWaiters RemedyStep = "RestartWaiters"
	StepVerify         RemedyStep = "Verify"
	// StepProbation watches a successor that serves, until it has done so for verifyTimeout.
	StepProbation RemedyStep = "Probation"
	// StepFinish ends every handover, whatever its outcome: it leaves the ReplicaSets to the Deployment.
	StepFinish RemedyStep = "Finish"
)

// The steps of an undo.
const (
	// StepUndoPause is found only in a remedy that version 0.1.0 began. It is run as StepUndoRescale.
	StepUndoPause          RemedyStep = "UndoPause"
	StepUndoRescale        RemedyStep = "UndoRescale"
	StepUndoRestartWaiters RemedyStep = "UndoRestartWaiters"
	StepUndoVerify         RemedyStep = "UndoVerify"
)

// RemedyRecord is a remedy that has ended.
type RemedyRecord struct {
	Intent `json:",inline"`

	// FinishedAt is when the remedy ended.
	FinishedAt metav1.Time `json:"finishedAt"`

	// Outcome is how it ended.
	Outcome Outcome `json:"outcome"`

	// Message explains the outcome.
	// +kubebuilder:validation:MaxLength=4096
	Message string `json:"message"`

	// Recovery says whether the workload came to work after a remedy that succeeded. Replacing a pod
	// succeeds even if the new template is broken too.
	// +optional
	Recovery Recovery `json:"recovery,omitempty"`

	// RecoveredAt is when it did.
	// +optional
	RecoveredAt *metav1.Time `json:"recoveredAt,omitempty"`
}

// Recovery is whether a workload came to work on the revision that a remedy moved it to.
//
// +kubebuilder:validation:MaxLength=64
type Recovery string

// The answers.
const (
	RecoveryPending   Recovery = "Pending"
	RecoveryRecovered Recovery = "Recovered"
	// RecoveryNotRecovered means that the revision fails too, or was replaced before it worked.
	RecoveryNotRecovered Recovery = "NotRecovered"
)

// Outcome is how a remedy ended.
//
// +kubebuilder:validation:MaxLength=64
type Outcome string

// The outcomes.
const (
	// OutcomeSucceeded means that the remedy did what it set out to do. Recovery says whether that helped.
	OutcomeSucceeded Outcome = "Succeeded"
	// OutcomeFailed counts towards maxAttempts.
	OutcomeFailed Outcome = "Failed"
	// OutcomeUndone means that the successor failed and the old revision is back. It counts as failed.
	OutcomeUndone Outcome = "Undone"
	// OutcomeCancelled means that the remedy stopped being needed or allowed.
	OutcomeCancelled Outcome = "Cancelled"
)

// IsFailure reports whether the outcome counts towards maxAttempts.
func (o Outcome) IsFailure() bool { return o == OutcomeFailed || o == OutcomeUndone }
