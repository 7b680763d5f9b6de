package wait

import (
	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/scan"
)

// The types in this file are the JSON and YAML output of kubectl guard wait, which scripts depend on.

// State is where a rollout, or the whole wait, stands.
type State string

// The states.
const (
	Complete State = "Complete"
	Failed   State = "Failed"
	TimedOut State = "TimedOut"
	// Waiting is, in a result, a rollout that was still under way when another failed.
	Waiting State = "Waiting"
)

// Reasons for which a rollout fails or waits, beside the finding types.
const (
	ReasonNotFound         = "NotFound"
	ReasonDeleted          = "Deleted"
	ReasonPaused           = "Paused"
	ReasonOnDelete         = "OnDelete"
	ReasonProgressDeadline = "ProgressDeadlineExceeded"
	// ReasonRepairing is a guard that has a remedy in flight, or is about to start one.
	ReasonRepairing = "Repairing"
	// ReasonGuardSilent is a guard that should have acted by now.
	ReasonGuardSilent = "GuardSilent"
)

// Result is how a wait ended.
type Result struct {
	State State `json:"state"`
	// Message is set if no workload matched the selector.
	Message   string   `json:"message,omitempty"`
	Workloads []Status `json:"workloads"`
	// Notes say what could not be read.
	Notes []string `json:"notes,omitempty"`
}

// Status is where one rollout stands.
type Status struct {
	Namespace string                `json:"namespace"`
	Kind      v1alpha1.WorkloadKind `json:"kind"`
	Name      string                `json:"name"`
	State     State                 `json:"state"`
	// Progress counts the pods.
	Progress string `json:"progress,omitempty"`
	// Reason is a finding's type or one of the reasons above. Message says more, unless a finding does.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Cause is that of the first finding, or else of a pod that does not work yet.
	Cause    *v1alpha1.Cause `json:"cause,omitempty"`
	Findings []scan.Finding  `json:"findings,omitempty"`
}
