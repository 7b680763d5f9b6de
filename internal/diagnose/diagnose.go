// Package diagnose finds out whether a workload is stuck, and on what. Whether anything may be
// done about it is for package plan. It is pure: values and a time in, values out.
package diagnose

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Finding is one reason for which a workload is stuck.
type Finding struct {
	Type v1alpha1.FindingType
	// Pod is the pod that the finding is about, and Health is its evidence.
	Pod    rollout.Pod
	Health rollout.Health
	// Summary says what happened. It holds nothing that changes while the finding lasts.
	Summary string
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
	clock  *rollout.Clock
}

// Diagnose runs every detector.
func Diagnose(snapshot rollout.Snapshot, pol policy.Policy, now time.Time) Diagnosis {
	workload := snapshot.Workload()
	if workload == nil {
		return Diagnosis{}
	}
	e := examination{Snapshot: snapshot, policy: pol, clock: rollout.NewClock(now)}
	diagnosis := Diagnosis{Progress: e.progress(), CrashLoops: e.crashLoops()}
	if workload.GetDeletionTimestamp() == nil && workload.TargetRevision() != "" {
		diagnosis.Findings = slices.Concat(e.staleRevision(), e.failingRevision())
	}
	diagnosis.LookAgain = e.clock.Next()
	return diagnosis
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
