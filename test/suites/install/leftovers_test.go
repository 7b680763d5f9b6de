package install

import (
	"regexp"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func drain(s *stage.Stage) {
	flags := []string{"--drain=" + cluster.Release, "--drain-as-hook", "--drain-timeout=2s"}
	job, err := s.Cluster.LaunchManager(s.T.Context(), cluster.ManagerOptions{Flags: flags})
	s.Expect(err).NotTo(HaveOccurred())
	s.Expect(job.ExitCode()).To(BeZero(), job.Tail())
}

// cleanUp also covers a guard whose finalizer somebody has removed in a hurry.
func cleanUp(s *stage.Stage) {
	s.MustKubectl(`patch rolloutguard app --type=merge --patch={"metadata":{"finalizers":null}}`)
	warning := regexp.MustCompile("UnfinishedRemedy.*run `kubectl guard ([^`]+)`").FindStringSubmatch(s.MustPlugin("scan"))
	s.Expect(warning).NotTo(BeNil())
	s.Expect(s.MustPlugin(warning[1] + " --yes")).To(ContainSubstring("back to its Deployment"))
	s.Expect(s.MustPlugin("cleanup -A")).To(Equal("There is nothing to clean up."))
}

// testLeftovers loses the controller while an undo has the failed ReplicaSet frozen. That undo could
// never finish, since the old revision cannot start any more.
func testLeftovers(s *stage.Stage, remove func(*stage.Stage)) {
	s.Create(&corev1.Secret{ObjectMeta: s.Meta("missing"), StringData: map[string]string{"password": "x"}})
	upgrade := s.StuckUpgrade(1, []stage.Template{stage.Operator(), stage.MissingSecretVariable()}, stage.Args("--leading=live"))
	manager, _ := reinstall(s, "fencing: {enabled: true}")
	spec := upgrade.Get().Spec
	guard := approved(upgrade, "8s")
	s.Eventually(s.Terms).Should(ContainElement(HaveField("Release", "v2")))
	s.Delete(&corev1.Secret{ObjectMeta: s.Meta("missing")})
	guard.AwaitStep(v1alpha1.StepUndoVerify)
	manager.Kill()
	s.Delete(guard.Object())
	s.Expect(upgrade.ReplicaSets()).To(ContainElement(HaveField("Finalizers", ConsistOf(v1alpha1.FinalizerUndo))))
	if s.CanFence() {
		fence := &v1alpha1.RolloutFence{Spec: guard.Object().ReleaseFence("store")}
		fence.Name = fence.Spec.Name()
		s.Create(fence)
	}

	remove(s)

	upgrade.ExpectNoTrace(spec)
	upgrade.AwaitPodOf("v2", func(*corev1.Pod) bool { return true })
	s.Expect(s.Fences()).To(BeEmpty())
	guard.AwaitGone()
}
