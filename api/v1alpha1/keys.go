package v1alpha1

// Labels that opt a workload, or every workload of a Namespace, in.
const (
	// LabelEnabled is "true" to opt in. "false" on a workload overrides its Namespace, and on a
	// pod keeps every remedy off that pod.
	LabelEnabled = "rollout-guardian.io/enabled"
	// LabelMode is a Mode in any letter case. An unknown value means Observe.
	LabelMode = "rollout-guardian.io/mode"
	// LabelProfile names a profile of the installation.
	LabelProfile = "rollout-guardian.io/profile"
)

// LabelGenerated is "true" on the guards that the controller creates for LabelEnabled.
const LabelGenerated = "rollout-guardian.io/generated"

// FieldManager is the name under which the guardian writes.
const FieldManager = "rollout-guardian"

// FinalizerRemedy is on a guard only while a remedy must finish or be undone.
const FinalizerRemedy = "rollout-guardian.io/remedy"

// FinalizerUndo is on the failed revision's ReplicaSet during an undo. The set is deleted, so it
// creates no pods, and this keeps the Deployment from replacing it until the old revision is back.
const FinalizerUndo = "rollout-guardian.io/undo"

// LabelFallback is on the ReplicaSet that an undo would bring back, for as long as a Recreate is under way. It lets
// any guard finish the remedy if the one that began it is gone. Its value is KIND.NAME of the lock, or else "true".
const LabelFallback = "rollout-guardian.io/fallback"

// LabelPreflight is on the ReplicaSet, and on its pod, with which a Recreate checks the old revision. Its value is the ReplicaSet's name.
const LabelPreflight = "rollout-guardian.io/preflight"

// AnnotationOptedOut is on a generated guard that the labels no longer ask for, and that is kept for its history or
// its settings. Its value is the time.
const AnnotationOptedOut = "rollout-guardian.io/opted-out-at"

// AnnotationRetry is changed on a ReplicaSet to make it try again to create its pods.
const AnnotationRetry = "rollout-guardian.io/retry"

// AnnotationApprove on a guard holds the ID of the finding that a person approves.
const AnnotationApprove = "rollout-guardian.io/approve"

// AnnotationApprovedBy on a guard holds ID=USER: an approved finding's ID, and who says that they approved it.
const AnnotationApprovedBy = "rollout-guardian.io/approved-by"

// AnnotationNudge is changed on a release's custom resource, to end its operator's back-off.
const AnnotationNudge = "rollout-guardian.io/nudge"

// LabelFence is a FenceKind. It is on each RolloutFence, and on the admission policy and the
// binding that enforce that kind.
const LabelFence = "rollout-guardian.io/fence"

// AnnotationStop on a Namespace stops the guardian there, and on its own Namespace everywhere. The
// value is the reason.
const AnnotationStop = "rollout-guardian.io/stop"

// AnnotationTrial on a guard holds the TrialID of its hold, to admit one upgrade now.
const AnnotationTrial = "rollout-guardian.io/trial"

// AnnotationIgnore on a workload lists, with commas between them, the types of warning that the
// plugin leaves out for it. It has no effect on findings, or on the controller.
const AnnotationIgnore = "rollout-guardian.io/ignore"
