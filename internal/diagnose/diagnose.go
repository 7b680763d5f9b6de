// Package diagnose finds out whether a workload is stuck, and on what. Whether anything may be
// done about it is for package plan. It is pure: values and a time in, values out.
package diagnose

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Finding is one reason for which a workload is stuck.
type Finding struct {
	Type v1alpha1.FindingType
	// Pod is the pod that is in the way. A finding about a release has none.
	Pod rollout.Pod
	// Waiter names the new pod that waits for something which Pod holds, if one does.
	Waiter string
	// Health is the state of the waiter, or else of Pod.
	Health rollout.Health
	Since  time.Time
	// Summary says what happened. It holds nothing that changes while the finding lasts.
	Summary string
	// Cure names the change of manifest after which it cannot happen again, if there is one.
	Cure string

	// Held names the lock or resource that Pod holds.
	Held string
	// Obstacle says why it would not be enough for Pod to let go.
	Obstacle string
	// NeedsNode is true if what Pod holds is on its node, so that the successor must run there.
	NeedsNode    bool
	Lock         *rollout.Lock
	LockEvidence LockEvidence

	// Successor is the new leader of a SplitBrain, and Lock the lock that it holds.
	Successor rollout.Pod

	// Release names the Helm release that the finding is about.
	Release string
	Loop    Loop
	// OperatorError is what the release's operator says of the failure.
	OperatorError string
	Orphans       []*rollout.GeneratedSecret
}

// Subject returns the name and UID of the finding's pod, if it has one.
func (f Finding) Subject() (name string, uid types.UID) {
	if f.Pod.Pod == nil {
		return "", ""
	}
	return f.Pod.Name, f.Pod.UID
}

// Diagnosis is all that is wrong with a workload.
type Diagnosis struct {
	Findings []Finding
	// Progress describes a workload without findings.
	Progress Progress
	// CrashLoops must be handed back through the next snapshot's pods.
	CrashLoops []v1alpha1.CrashLoop
	// LookAgain is when the diagnosis may change by time alone, or zero.
	LookAgain time.Time
}

// examination is what every detector works on. Its workload exists.
type examination struct {
	rollout.Snapshot

	policy policy.Policy
	// status is what the guard remembers.
	status *v1alpha1.RolloutGuardStatus
	clock  *rollout.Clock
}

// Diagnose runs every detector.
func Diagnose(snapshot rollout.Snapshot, pol policy.Policy, status *v1alpha1.RolloutGuardStatus, now time.Time) Diagnosis {
	workload := snapshot.Workload()
	if workload == nil {
		return Diagnosis{}
	}
	e := examination{Snapshot: snapshot, policy: pol, status: status, clock: rollout.NewClock(now)}
	diagnosis := Diagnosis{Progress: e.progress(), CrashLoops: e.crashLoops()}
	if workload.GetDeletionTimestamp() == nil {
		split := e.splitBrain()
		diagnosis.Findings = slices.Concat(split, e.releaseLoop(), e.releasePending(), e.podFindings(split != nil), e.secretLeak())
	}
	diagnosis.LookAgain = e.clock.Next()
	return diagnosis
}

// podFindings lets a cause speak for its symptoms: pods that wait for a lock also look failing.
// A new pod that leads under a lock of its own waits for none.
func (e examination) podFindings(splitBrain bool) []Finding {
	if e.Workload().TargetRevision() == "" {
		return nil
	}
	if findings := e.terminatedLockHolder(); findings != nil {
		return findings
	}
	if findings := e.heldResource(); findings != nil {
		return findings
	}
	switch lock := e.leaderLock(); {
	case lock == nil || splitBrain:
		return slices.Concat(e.staleRevision(), e.failingRevision())
	case lock[0].LockEvidence < WaitProven:
		return slices.Concat(lock, e.staleRevision())
	default:
		return lock
	}
}

// beingRepaired reports whether a remedy for this type of finding is at work on the present target.
// Its own restarts must not make it wait out stuckAfter again.
func (e examination) beingRepaired(kind v1alpha1.FindingType) bool {
	remedy := e.status.Remedy
	return remedy != nil && remedy.Type == kind && remedy.Evidence.TargetRevision == e.Workload().TargetRevision()
}

// stuckFor reports whether a pod has been in its state for as long as the policy allows.
func (e examination) stuckFor(health rollout.Health) bool {
	return health.State != rollout.Working && e.clock.Reached(health.Since.Add(e.policy.StuckAfter))
}

func (e examination) crashLoops() []v1alpha1.CrashLoop {
	var loops []v1alpha1.CrashLoop
	for _, pod := range e.PodsWhere(rollout.Pod.Active) {
		if health := e.clock.Health(pod); health.State == rollout.CrashLooping && len(loops) < v1alpha1.MaxCrashLoops {
			loops = append(loops, v1alpha1.CrashLoop{Pod: pod.Name, PodUID: pod.UID, Since: metav1.NewTime(health.Since)})
		}
	}
	return loops
}
