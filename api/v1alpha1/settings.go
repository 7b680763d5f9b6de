package v1alpha1

// Settings are the fields that a guard, a profile and the installation's defaults share.
// An unset field takes its value from the next of those, and last from the built-in default.
type Settings struct {
	// Mode is Enforce (act; the default), Approve (act once a person approves the finding)
	// or Observe (only report what would be done).
	// +optional
	Mode Mode `json:"mode,omitempty"`

	// StuckAfter is how long a pod must have been failing or waiting. The default is 1m.
	// +optional
	StuckAfter Duration `json:"stuckAfter,omitempty"`

	// MaxAttempts is how many remedies may fail for one target revision before each further
	// one needs approval. The default is 3.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	// +optional
	MaxAttempts *int32 `json:"maxAttempts,omitempty"`

	// StaleRevision covers a StatefulSet that waits for a broken pod of an earlier template.
	// +optional
	StaleRevision StaleRevisionSettings `json:"staleRevision,omitzero"`
}

// StaleRevisionSettings say what to do about a StaleRevision finding.
type StaleRevisionSettings struct {
	// Action is Evict (the default), Delete (which ignores PodDisruptionBudgets) or Report.
	// +kubebuilder:validation:Enum=Report;Evict;Delete
	// +optional
	Action Action `json:"action,omitempty"`

	// UnreadyAfter is how long a pod that runs, but is not Ready, is given. The default is 10m.
	// +optional
	UnreadyAfter Duration `json:"unreadyAfter,omitempty"`
}

// Mode says how far the guardian may go by itself.
//
// +kubebuilder:validation:Enum=Enforce;Approve;Observe
type Mode string

// The modes, from the boldest to the most cautious.
const (
	ModeEnforce Mode = "Enforce"
	ModeApprove Mode = "Approve"
	ModeObserve Mode = "Observe"
)

// Action is what the guardian does about a finding.
type Action string

// The actions.
const (
	ActionReport Action = "Report"
	ActionEvict  Action = "Evict"
	ActionDelete Action = "Delete"
)

// Duration is a length of time such as 90s, 10m or 1h30m.
//
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')",message="must be a duration of zero or more in the units ms, s, m and h, such as 90s, 10m or 1h30m"
type Duration string
