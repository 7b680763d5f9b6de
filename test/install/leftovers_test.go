package install

import (
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/stage"
)

func drain(s *stage.Stage) {
	job, err := s.Cluster.LaunchManager(s.T.Context(), cluster.ManagerOptions{Flags: []string{"--drain=" + cluster.Release, "--drain-timeout=2s"}})
	s.Expect(err).NotTo(HaveOccurred())
	s.Expect(job.ExitCode()).To(BeZero(), job.Tail())
}

func cleanUp(s *stage.Stage) {
	s.Expect(s.MustPlugin("cleanup -A --yes")).To(ContainSubstring("restore Deployment/app"))
	s.Expect(s.MustPlugin("cleanup")).To(Equal("There is nothing to clean up."))
}

// testLeftovers loses the controller while an undo has the Deployment paused. That undo could never
// finish, since the old revision cannot start any more.
func testLeftovers(s *stage.Stage, remove func(*stage.Stage)) {
	s.Create(&corev1.Secret{ObjectMeta: s.Meta("missing"), StringData: map[string]string{"password": "x"}})
	upgrade := s.StuckUpgrade(1, []stage.Template{stage.Operator(), stage.MissingSecretVariable()}, stage.Args("--leading=live"))
	manager, _ := reinstall(s, "fencing: {enabled: true}")
	spec := upgrade.Get().Spec
	s.Delete(&corev1.Secret{ObjectMeta: s.Meta("missing")})
	guard := upgrade.Guard(stage.VerifyTimeout("1s"))
	guard.AwaitStep(v1alpha1.StepUndoVerify)
	manager.Kill()
	s.Delete(guard.Object())
	s.Expect(upgrade.Get().Spec.Paused).To(BeTrue())
	if s.CanFence() {
		fence := &v1alpha1.RolloutFence{Spec: guard.Object().ReleaseFence("store")}
		fence.Name = fence.Spec.Name()
		s.Create(fence)
	}

	remove(s)

	s.Expect(upgrade.Get().Spec).To(BeComparableTo(spec))
	s.Expect(s.Fences()).To(BeEmpty())
	guard.AwaitGone()
}
