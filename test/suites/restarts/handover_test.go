package restarts

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// Each write is followed by a crash, so every step is taken up by a controller that did not begin it.
func TestRestartAfterEveryStepOfAHandover(t *testing.T) {
	lease := []stage.Template{stage.Operator("--lock=lease")}
	t.Run("repair", func(t *testing.T) {
		s := newStage(t)
		upgrade := s.StuckUpgrade(3, lease)
		upgrade.Apply(append(lease, stage.Release("v3"))...)
		upgrade.AwaitPodOf("v3", stage.RunningUnready)
		crashes := shared.CrashAfterEveryWrite(s)

		guard := upgrade.Guard(stage.NamingLock(v1alpha1.LockLease))

		guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
		s.AwaitLeader("v3")
		s.Expect(s.ReleasesThatLed()).To(HaveExactElements("v1", "v3"))
		s.Eventually(guard.Get).Should(HaveField("Finalizers", BeEmpty()))
		s.Expect(crashes.Load()).To(BeNumerically(">", len(s.Changes())))
	})
	t.Run("undo", func(t *testing.T) {
		s := newStage(t)
		upgrade := s.StuckUpgrade(1, lease, stage.Args("--leading=live"))
		upgrade.Edit(func(spec *appsv1.DeploymentSpec) { spec.RevisionHistoryLimit = new(int32) })
		spec := upgrade.Get().Spec
		crashes := shared.CrashAfterEveryWrite(s)

		guard := upgrade.Guard(stage.NamingLock(v1alpha1.LockLease), stage.VerifyTimeout("15s"))

		guard.AwaitHistory(v1alpha1.OutcomeUndone)
		upgrade.ExpectUndone(spec)
		s.Eventually(guard.Get).Should(HaveField("Finalizers", BeEmpty()))
		s.Expect(crashes.Load()).To(BeNumerically(">", len(s.Changes())))
	})
	t.Run("undo while an init container waits for the old pod", func(t *testing.T) {
		s := newStage(t)
		s.LetMembersSeeEachOther()
		// The new pod never asks for the lock, so the remedy restarts it once the old pod is gone.
		upgrade := s.StuckUpgrade(1, lease, stage.Init("--await-peer"), stage.Args("--start-after=1h"))
		s.Eventually(s.Pod).WithArguments(upgrade.Waiter.Name).Should(HaveField("Status.Phase", corev1.PodRunning))
		spec := upgrade.Get().Spec
		shared.CrashAfterEveryWrite(s)

		guard := upgrade.Guard(stage.NamingLock(v1alpha1.LockLease), stage.VerifyTimeout("15s"))

		guard.AwaitStep(v1alpha1.StepVerify)
		upgrade.AwaitPodOf("v2", func(pod *corev1.Pod) bool {
			return len(pod.Status.InitContainerStatuses) > 0 && pod.Status.InitContainerStatuses[0].State.Running != nil
		})
		guard.AwaitHistory(v1alpha1.OutcomeUndone)
		upgrade.ExpectUndone(spec)
	})
	t.Run("one pod at a time", func(t *testing.T) {
		s := newStage(t)
		slots := s.Slots(2)
		app := s.Deployment(2, slots...).AwaitRolledOut()
		app.Apply(append(slots, stage.Release("v2"))...)
		app.AwaitPodOf("v2", stage.Unschedulable)
		shared.CrashAfterEveryWrite(s)

		app.Guard(stage.RecreatingHolders).AwaitHistory(v1alpha1.OutcomeSucceeded)

		app.AwaitRolledOut()
		s.Expect(s.ChangesAfterPreflight()).To(HaveLen(5), "the rehearsal, one scale-down for each old pod, and the fallback's label set and removed")
	})
	t.Run("back to the release that migrated", func(t *testing.T) {
		s := newStage(t)
		s.MustKubectl("create configmap database")
		upgrade := s.StuckUpgrade(1, []stage.Template{stage.Operator("--schema=1")}, stage.Args("--schema=2"))
		spec, guard := upgrade.Get().Spec, upgrade.Guard(stage.VerifyTimeout("1h"))
		guard.AwaitStep(v1alpha1.StepProbation)
		s.MustKubectl(`patch configmap database --patch={"data":{"away":"yes"}}`)
		guard.AwaitStep(v1alpha1.StepUndoVerify)
		shared.CrashAfterEveryWrite(s)
		s.MustKubectl(`patch configmap database --patch={"data":{"away":null}}`)

		s.Eventually(s.ReleasesThatLed).Should(HaveExactElements("v1", "v2", "v1", "v2"))
		guard.Edit(stage.VerifyTimeout("10s"))
		guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
		upgrade.AwaitRolledOut().ExpectNoTrace(spec)
	})
}
