package faults

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func forEachRemoval(t *testing.T, test func(*stage.Stage, stage.GuardOption)) {
	t.Helper()
	t.Parallel()
	for _, action := range []v1alpha1.Action{v1alpha1.ActionEvict, v1alpha1.ActionDelete} {
		t.Run(string(action), func(t *testing.T) { test(newStage(t), stage.OnStale(action)) })
	}
}

func TestPodRecoversWhileItsRemovalIsOnTheWire(t *testing.T) { forEachRemoval(t, recoversOnTheWire) }

func recoversOnTheWire(s *stage.Stage, action stage.GuardOption) {
	s.LetMembersSeeEachOther()
	zk := s.StatefulSet(1, stage.MinReady(3600), stage.Running(stage.Args("--obey")))
	s.Order(s.AwaitPod("zk-0", stage.Ready).Name, "unready")
	pod := s.AwaitPod("zk-0", stage.RunningUnready)
	zk.Apply(stage.Release("next"))
	await, release := shared.HoldFirstChange(s)
	guard := zk.Guard(action)
	guard.Approve(guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoMayBeRecovering).ID)

	await()
	s.Order("zk-0", "")
	s.AwaitPod("zk-0", stage.Ready)
	release(true)

	s.Expect(guard.AwaitHistory(v1alpha1.OutcomeCancelled).Message).To(ContainSubstring("left alone"))
	s.ExpectKept(pod)
	s.Expect(s.Changes()).To(BeEmpty())
}

func TestPodIsReplacedWhileItsRemovalIsOnTheWire(t *testing.T) { forEachRemoval(t, replacedOnTheWire) }

func replacedOnTheWire(s *stage.Stage, action stage.GuardOption) {
	zk := s.StatefulSet(1)
	broken := zk.BreakAndRevert("zk-0")
	await, release := shared.HoldFirstChange(s)
	zk.Guard(action)

	await()
	s.Delete(broken)
	replacement := s.AwaitPod("zk-0", stage.Ready)
	release(true)

	s.ExpectKept(replacement)
	s.Expect(s.Changes()).To(BeEmpty())
}

// A PodDisruptionBudget that is being processed answers with Retry-After. If the client obeyed it,
// the worker would wait, and the status would show a time-out in place of the answer.
func TestEvictionThatIsPutOffDoesNotBlockAWorker(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1)
	zk.BreakAndRevert("zk-0")
	const answer = "Cannot evict pod as it would violate the pod's disruption budget."
	shared.Refuse(s, apierrors.NewTooManyRequests(answer, 3600))

	guard := zk.Guard()

	s.Eventually(func() *v1alpha1.Remedy { return guard.Status().Remedy }).Should(And(Not(BeNil()), HaveField("LastError", answer)))
	shared.StopMeddling(s)
	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	s.ExpectChanges("evict zk-0")
}

func TestDeniedRemovalsUseUpTheAttempts(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1)
	zk.BreakAndRevert("zk-0")
	requests := shared.Refuse(s, apierrors.NewForbidden(corev1.Resource("pods"), "zk-0", errors.New("frozen by \x1b[31mpolicy")))

	guard := zk.Guard(func(spec *v1alpha1.RolloutGuardSpec) { spec.MaxAttempts = new(int32(2)) })

	s.Expect(guard.AwaitHistory(v1alpha1.OutcomeFailed, v1alpha1.OutcomeFailed).Message).To(ContainSubstring("frozen by  [31mpolicy"))
	finding := guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoAttemptsExhausted)
	guard.AwaitCondition(v1alpha1.ConditionNeedsAttention, metav1.ConditionTrue, "AttemptsExhausted")
	s.Consistently(requests.Load).Should(BeEquivalentTo(2))

	// An approval buys one more attempt at the very same pod, however long the annotation stays.
	guard.Approve(finding.ID)
	guard.AwaitHistory(v1alpha1.OutcomeFailed, v1alpha1.OutcomeFailed, v1alpha1.OutcomeFailed)
	s.Expect(guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoAttemptsExhausted).ID).NotTo(Equal(finding.ID))
	s.Consistently(requests.Load).Should(BeEquivalentTo(3))

	shared.StopMeddling(s)
	zk.Apply(stage.Release("next"))
	zk.AwaitRolledOut()
	s.ExpectChanges("evict zk-0")
}
