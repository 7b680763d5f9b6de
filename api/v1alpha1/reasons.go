package v1alpha1

// FindingType is a kind of deadlock.
//
// +kubebuilder:validation:MaxLength=64
type FindingType string

// The finding types.
const (
	// FindingStaleRevision is a StatefulSet that waits for a broken pod of an earlier template.
	FindingStaleRevision FindingType = "StaleRevision"
	// FindingFailingRevision is a workload whose latest template does not work. No remedy applies.
	FindingFailingRevision FindingType = "FailingRevision"
	// FindingStuckTerminating is a pod that is still there long after its grace period. No remedy applies.
	FindingStuckTerminating FindingType = "StuckTerminating"
	// FindingPodRefused is a pod that the API server or the kubelet does not let in, or not out. No remedy applies.
	FindingPodRefused FindingType = "PodRefused"
	// FindingLeftoverPod is an ended or surplus pod that blocks its controller.
	FindingLeftoverPod FindingType = "LeftoverPod"
	// FindingOutdatedPod is a failing pod whose replacement would differ, although its revision would not.
	FindingOutdatedPod FindingType = "OutdatedPod"
	// FindingOrphanedLock is a leader-for-life lock that has lost its owner, so that nobody leads. No remedy applies.
	FindingOrphanedLock FindingType = "OrphanedLock"
	// FindingTemplateChurn is a template in which one field keeps changing. No remedy applies.
	FindingTemplateChurn FindingType = "TemplateChurn"
	// FindingNoProgress is a workload that stays short of its spec in any other way. No remedy applies.
	FindingNoProgress FindingType = "NoProgress"
	// FindingEmptyService is a Service that selects none of its workload's Ready pods. No remedy applies.
	FindingEmptyService FindingType = "EmptyService"
	// FindingNoLeader is a finished rollout after which no pod holds the workload's Lease. No remedy applies.
	FindingNoLeader FindingType = "NoLeader"
	// FindingLeaderLock is a new pod that waits for a lock which an old pod keeps until it is Ready.
	FindingLeaderLock FindingType = "LeaderLock"
	// FindingTerminatedLockHolder is a lock that still belongs to a pod which has ended.
	FindingTerminatedLockHolder FindingType = "TerminatedLockHolder"
	// FindingHeldResource is a new pod that needs something which an old pod keeps until it is Ready.
	FindingHeldResource FindingType = "HeldResource"
	// FindingSplitBrain is an old and a new pod that both lead, under different locks.
	FindingSplitBrain FindingType = "SplitBrain"
	// FindingReleaseLoop is a Helm release that is upgraded again and again.
	FindingReleaseLoop FindingType = "ReleaseLoop"
	// FindingReleasePending is a Helm operation that does not end. No remedy applies.
	FindingReleasePending FindingType = "ReleasePending"
	// FindingReleaseFailed is a Helm release whose latest operation has failed. No remedy applies.
	FindingReleaseFailed FindingType = "ReleaseFailed"
	// FindingSecretLeak is generated ServiceAccount Secrets that nothing refers to.
	FindingSecretLeak FindingType = "SecretLeak"
)

// VetoReason names a veto. The name is the same in status, Events and metrics.
//
// +kubebuilder:validation:MaxLength=64
type VetoReason string

// Vetoes that an approval waives.
const (
	VetoAwaitingApproval  VetoReason = "AwaitingApproval"
	VetoMayBeRecovering   VetoReason = "MayBeRecovering"
	VetoLockWaitUnproven  VetoReason = "LockWaitUnproven"
	VetoOnDeleteStrategy  VetoReason = "OnDeleteStrategy"
	VetoAttemptsExhausted VetoReason = "AttemptsExhausted"
	VetoOutsideWindow     VetoReason = "OutsideWindow"
	VetoStorm             VetoReason = "Storm"
	VetoStillServing      VetoReason = "StillServing"
	VetoLocalData         VetoReason = "LocalData"
	VetoUntriedRevision   VetoReason = "UntriedRevision"
	VetoNoWayBack         VetoReason = "NoWayBack"
	VetoWouldPreempt      VetoReason = "WouldPreempt"
	// VetoDisruptionBudget is waived only for a pod that is not Ready.
	VetoDisruptionBudget VetoReason = "DisruptionBudget"
	// VetoWouldDeleteClaim is waived only for a claim that somebody has already deleted.
	VetoWouldDeleteClaim VetoReason = "WouldDeleteClaim"
)

// Vetoes that no approval waives.
const (
	VetoObserveMode        VetoReason = "ObserveMode"
	VetoReportOnly         VetoReason = "ReportOnly"
	VetoSuspended          VetoReason = "Suspended"
	VetoStopped            VetoReason = "Stopped"
	VetoNamespaceExcluded  VetoReason = "NamespaceExcluded"
	VetoRateLimited        VetoReason = "RateLimited"
	VetoMissingPermission  VetoReason = "MissingPermission"
	VetoNewRevisionBroken  VetoReason = "NewRevisionBroken"
	VetoSameRevision       VetoReason = "SameRevision"
	VetoNodeUnreachable    VetoReason = "NodeUnreachable"
	VetoStatusOutdated     VetoReason = "StatusOutdated"
	VetoWorkloadPaused     VetoReason = "WorkloadPaused"
	VetoAmbiguousHolder    VetoReason = "AmbiguousHolder"
	VetoLastWebhookBackend VetoReason = "LastWebhookBackend"
	VetoCannotRelease      VetoReason = "CannotRelease"
	VetoFencingDisabled    VetoReason = "FencingDisabled"
	VetoFenceLimit         VetoReason = "FenceLimit"
	VetoReleaseNotOwned    VetoReason = "ReleaseNotOwned"
	VetoPodOptedOut        VetoReason = "PodOptedOut"
)

// The condition types.
const (
	// ConditionReady is True while the guard works, even if its workload is stuck or missing.
	ConditionReady = "Ready"
	// ConditionStuck is True while there is a finding. Its reason is then the finding's type.
	ConditionStuck = "Stuck"
	// ConditionNeedsAttention is True while a person must act. Its reason is then the veto.
	ConditionNeedsAttention = "NeedsAttention"
	// ConditionStalled is present only while the guard cannot work. kstatus reads it as Failed.
	ConditionStalled = "Stalled"
)

// Reasons of the Ready and Stalled conditions.
const (
	ReasonGuarding           = "Guarding"
	ReasonSuspended          = "Suspended"
	ReasonTargetNotFound     = "TargetNotFound"
	ReasonOptedOut           = "OptedOut"
	ReasonSharedTarget       = "SharedTarget"
	ReasonReleasesNotWatched = "ReleasesNotWatched"
	ReasonCannotFailRollouts = "CannotFailRollouts"
	ReasonDuplicateGuard     = "DuplicateGuard"
	ReasonUnknownProfile     = "UnknownProfile"
	ReasonMissingPermission  = "MissingPermission"
	ReasonInvalidSpec        = "InvalidSpec"
)

// ReasonRemedyFailed is why NeedsAttention is True from the moment that a remedy's plan has failed, and after a
// remedy that has left the workload unhealthy without a finding.
const ReasonRemedyFailed = "RemedyFailed"

// ReasonReleaseHeld is why NeedsAttention is True while a release's upgrades are held.
const ReasonReleaseHeld = "ReleaseHeld"

// Reasons for which Stuck or NeedsAttention is False.
const (
	ReasonHealthy            = "Healthy"
	ReasonProgressing        = "Progressing"
	ReasonWaitingForMinReady = "WaitingForMinReadySeconds"
	ReasonNothingToDo        = "NothingToDo"
)

// Reasons of Events, beside the finding types and the vetoes.
const (
	// EventRemedyStarted is followed by an Event named "Remedy" and the Outcome.
	EventRemedyStarted  = "RemedyStarted"
	EventUndoStarted    = "UndoStarted"
	EventRolloutFailed  = ReasonRolloutFailed
	EventGuardCreated   = "GuardCreated"
	EventGuardRemoved   = "GuardRemoved"
	EventGuardNameTaken = "GuardNameTaken"
	EventInvalidLabel   = "InvalidLabel"
)
