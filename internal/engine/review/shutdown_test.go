package review_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// The kubelet's last deletion has no grace period, so for a moment the pod looks long overdue.
func TestEndOfALongShutdownIsProgress(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	set, guard := refusedSet()
	guard.Status.ShortOfSpec.ShuttingDown = true
	stopped := nextPod(set)
	stopped.CreationTimestamp, stopped.Status.Phase = Ago(2*time.Hour), corev1.PodFailed
	stopped.DeletionTimestamp, stopped.DeletionGracePeriodSeconds = new(Ago(time.Hour)), new(int64)
	stopped.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name:  stopped.Spec.Containers[0].Name,
		State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{StartedAt: Ago(2 * time.Hour), FinishedAt: Ago(time.Second)}},
	}}

	g.Expect(findingsWithEvidence(t, guard, set, stopped)).To(BeEmpty())
}

func TestRetiredPodThatIsSlowToEndNeedsAttention(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	holder := Pod("app-old", "a")
	holder.DeletionTimestamp, holder.DeletionGracePeriodSeconds = new(Ago(-10*time.Minute)), new(int64(600))
	snapshot := Deployment(holder, Pod("app-new", "b", NewFor(time.Hour)))
	snapshot.Locks, snapshot.Deployment().Old[0].Spec.Replicas = []rollout.Lock{Lease("lock", "app-old")}, new(int32)
	guard := &v1alpha1.RolloutGuard{Spec: v1alpha1.RolloutGuardSpec{TargetRef: v1alpha1.TargetReference{Kind: v1alpha1.KindDeployment}}}
	guard.Status.Remedy = &v1alpha1.Remedy{
		Intent: v1alpha1.Intent{
			Type: v1alpha1.FindingLeaderLock, Action: v1alpha1.ActionRecreate, Pod: holder.Name, PodUID: holder.UID,
			TargetUID: snapshot.Workload.GetUID(), Evidence: v1alpha1.RemedyEvidence{TargetRevision: "b"},
		},
		Step: v1alpha1.StepAwaitRelease, Deadline: Ago(-time.Hour),
		Handover: &v1alpha1.Handover{Lock: &snapshot.Locks[0].LockReference, Fallback: "a"},
	}
	after := func(wait time.Duration) review.Result {
		return review.Run(review.NewInput(rollout.Observation{Guard: guard, Snapshot: snapshot}, policy.Config{}, Now().Add(wait)))
	}
	attention := func(r review.Result) string {
		return meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionNeedsAttention).Message
	}

	g.Expect(attention(after(119 * time.Second))).To(Equal("Nobody needs to act."))
	g.Expect(after(119 * time.Second).LookAgain).To(BeTemporally("==", Now().Add(2*time.Minute)))
	g.Expect(attention(after(2 * time.Minute))).To(ContainSubstring("Pod app-old is still shutting down"))
}
