package faults

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// These tests are about pods that end, have no node or are refused in the middle of a Recreate.

func optOut(s *stage.Stage, pod *corev1.Pod) {
	s.MustKubectl("label pod " + pod.Name + " rollout-guardian.io/enabled=false")
}

func awaitGone(s *stage.Stage, pod *corev1.Pod) {
	s.T.Helper()
	s.Eventually(s.Read(pod.DeepCopy())).Should(Satisfy(apierrors.IsNotFound))
}

// leadingOnProbation returns the successor of a Recreate, which has a leader-for-life lock.
func leadingOnProbation(s *stage.Stage) (stage.Guard, *corev1.Pod) {
	guard := s.StuckUpgrade(1, []stage.Template{stage.Operator()}).Guard(stage.VerifyTimeout("1h"))
	guard.AwaitStep(v1alpha1.StepProbation)
	return guard, s.AwaitLeader("v2")
}

// end has the kubelet end a pod, which then stays as Failed.
func end(s *stage.Stage, pod *corev1.Pod) {
	s.Edit(pod, func() { pod.Spec.ActiveDeadlineSeconds = new(int64(1)) })
}

// twoReplicasOnOneSlot returns a stuck rollout in which one old pod has the only node.
func twoReplicasOnOneSlot(s *stage.Stage) (app stage.Deployment, holder, pending *corev1.Pod) {
	slot := s.Slots(1)
	app = s.Deployment(2, slot...)
	holder, pending = app.AwaitPodOf("", stage.Ready), app.AwaitPodOf("", stage.Unschedulable)
	app.Apply(append(slot, stage.Release("v2"))...)
	app.AwaitPodOf("v2", stage.Unschedulable)
	s.ExpectKept(holder, pending)
	return app, holder, pending
}

func TestRestartAfterEveryRemovalOfAStraggler(t *testing.T) {
	t.Run("a successor that ends with the lock", func(t *testing.T) {
		s := newStage(t)
		_, successor := leadingOnProbation(s)
		shared.CrashAfterEveryWrite(s)

		end(s, successor)

		awaitGone(s, successor)
		s.Expect(s.AwaitLeader("v2").UID).NotTo(Equal(successor.UID))
		s.Expect(s.Changes()).To(ContainElement("delete " + successor.Name))
	})
	t.Run("an old pod with no node", func(t *testing.T) {
		s := newStage(t)
		app, holder, pending := twoReplicasOnOneSlot(s)
		shared.CrashAfterEveryWrite(s)

		app.Guard(stage.RecreatingHolders, stage.VerifyTimeout("1h")).AwaitStep(v1alpha1.StepProbation)

		app.AwaitPodOf("v2", stage.Ready)
		awaitGone(s, holder)
		awaitGone(s, pending)
	})
}

func TestEndedSuccessorThatHasOptedOutStays(t *testing.T) {
	s := newStage(t)
	guard, successor := leadingOnProbation(s)
	optOut(s, successor)

	end(s, successor)

	s.AwaitPod(successor.Name, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })
	guard.AwaitStep(v1alpha1.StepVerify)
	s.ExpectKept(successor)
}

func TestOldPodWithNoNodeThatHasOptedOutStays(t *testing.T) {
	s := newStage(t)
	app, holder, pending := twoReplicasOnOneSlot(s)
	optOut(s, pending)

	app.Guard(stage.RecreatingHolders).AwaitFinding(v1alpha1.FindingHeldResource, v1alpha1.VetoPodOptedOut)

	s.ExpectKept(holder, pending)
}

func TestUndoWaitsPastItsDeadlineForPodsThatAreRefused(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, []stage.Template{stage.Operator()}, stage.Args("--leading=live"))
	spec := upgrade.Get().Spec
	await, release := shared.HoldAtStep(s, v1alpha1.StepUndoRescale)
	guard := upgrade.Guard(stage.VerifyTimeout("10s"))
	await()
	lift := s.Policy(stage.Rule(admissionv1.Create, "", "pods"), "false", "run probe --image=x.invalid/x")
	release()

	guard.AwaitStep(v1alpha1.StepUndoVerify)
	longPast := func(deadline time.Time) bool { return time.Since(deadline) > 2*time.Second }
	s.Eventually(guard.Status).Should(HaveField("Remedy.Deadline.Time", Satisfy(longPast)))
	lift()

	guard.AwaitHistory(v1alpha1.OutcomeUndone)
	upgrade.ExpectUndone(spec)
}

func TestEndedPodOfAFrozenReplicaSetIsNotOrphaned(t *testing.T) {
	s := newStage(t)
	slot := s.Slots(1)
	app := s.Deployment(1, slot...).AwaitRolledOut()
	app.Apply(append(slot, stage.Release("v2"), stage.NeverReady())...)
	ended := app.AwaitPodOf("v2", stage.Unschedulable)
	s.MustKubectl("patch pod " + ended.Name + ` --subresource=status --patch={"status":{"phase":"Failed"}}`)
	await, release := shared.HoldAtStep(s, v1alpha1.StepUndoRescale)
	guard := app.Guard(stage.RecreatingHolders, stage.VerifyTimeout("10s"))
	await()
	successor := app.AwaitPodOf("v2", stage.RunningUnready)
	optOut(s, successor)
	release()

	s.Eventually(guard.Status).Should(HaveField("Remedy.Handover.Setback", Not(BeEmpty())))
	guard.Edit(func(spec *v1alpha1.RolloutGuardSpec) { spec.Suspend = true })
	guard.AwaitHistory(v1alpha1.OutcomeFailed)

	awaitGone(s, ended)
	s.Eventually(s.Pod).WithArguments(successor.Name).Should(HaveField("OwnerReferences", HaveLen(1)))
	s.ExpectKept(successor)
}
