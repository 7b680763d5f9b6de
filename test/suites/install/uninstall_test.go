package install

import (
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func launchDrain(s *stage.Stage, timeout string) *cluster.Manager {
	flags := []string{"--drain=" + cluster.Release, "--drain-timeout=" + timeout, "--leader-election-lease-duration=4s"}
	job, err := s.Cluster.LaunchManager(s.T.Context(), cluster.ManagerOptions{Flags: flags})
	s.Expect(err).NotTo(HaveOccurred())
	return job
}

// testUninstallGivesTheLockBack removes the guardian, in each way, while a successor leads that will never be Ready.
// The old revision is slow to ask for the lock, so it gets that only if the failed one is kept out until then.
func testUninstallGivesTheLockBack(s *stage.Stage) {
	slowOld := []stage.Template{stage.Operator("--start-after=3s")}
	upgrade := s.StuckUpgrade(1, slowOld, stage.Args("--leading=live", "--start-after=0s"))
	spec := upgrade.Get().Spec
	upgradeChart(s, watching(s))

	for _, way := range []struct {
		name   string
		remove func(stage.Guard)
	}{
		{"a drain that is restarted", func(guard stage.Guard) {
			job := launchDrain(s, "15s")
			s.Eventually(guard.Get).Should(HaveField("Status.Remedy.Handover.UndoReason", Not(BeEmpty())))
			job.Kill()
			job = launchDrain(s, "1h")
			s.Expect(job.ExitCode()).To(BeZero(), job.Tail())
		}},
		{"a drain that has no time", func(stage.Guard) {
			job := launchDrain(s, time.Millisecond.String())
			s.Expect(job.ExitCode()).To(BeZero(), job.Tail())
		}},
		{"the plugin", func(stage.Guard) {
			s.Expect(s.MustPlugin("cleanup --yes")).To(ContainSubstring("bring the old revision back"))
		}},
	} {
		manager := startManager(s)
		guard := upgrade.Guard(stage.VerifyTimeout("1h"))
		guard.AwaitStep(v1alpha1.StepVerify)
		s.AwaitHolder("v2", func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil })
		manager.Kill()

		way.remove(guard)

		upgrade.ExpectUndone(spec)
		s.Expect(guard.AwaitHistory(v1alpha1.OutcomeUndone).Message).To(ContainSubstring("when the guardian was being removed"), way.name)
		s.Expect(guard.Get()).To(And(HaveField("Finalizers", BeEmpty()), HaveField("Status.Undone", Not(BeNil()))), way.name)
		s.Expect(keptRoles(s)()).To(BeZero(), way.name)
		s.Delete(guard.Object())
	}
}
