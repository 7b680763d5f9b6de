package install

import (
	"slices"
	"strings"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// testFailedUpgrade upgrades to a window that only the controller can tell is bad. The chart's pods cannot
// run here, so each is played by a local process with the configuration that its volume has.
func testFailedUpgrade(s *stage.Stage) {
	ctx := s.T.Context()
	uninstall := func(flag string) error {
		_, err := s.Cluster.Helm(ctx, binaries.Helm4, "", "uninstall", cluster.Release, "--namespace="+cluster.Namespace, flag)
		return err
	}
	upgrade := func(values string, flags ...string) error {
		args := []string{"upgrade", "--install", cluster.Release, cluster.Chart, "--namespace=" + cluster.Namespace, "--create-namespace", "--values=-"}
		_, err := s.Cluster.Helm(ctx, binaries.Helm4, values, append(args, flags...)...)
		return err
	}
	awaitPods := func(name string, count int) (pods []corev1.Pod) {
		s.Eventually(func() (_ []corev1.Pod, err error) {
			pods, err = s.Cluster.ChartPods(ctx, name)
			return pods, err
		}).Should(HaveLen(count))
		return pods
	}
	s.Expect(upgrade("defaults: {stuckAfter: 7s}")).To(Succeed())
	s.MustKubectl("wait --for=condition=Established crd/" + crdName)
	working := awaitPods("rollout-guardian", 2)

	s.Expect(upgrade("defaults: {stuckAfter: 9s, allowedWindows: [{schedule: '0 0 30 2 *', duration: 1h}]}", "--wait", "--timeout=1s")).NotTo(Succeed())

	// A working replica is evicted. Its successor, like itself, must get the earlier configuration.
	s.Delete(&working[0])
	s.Eventually(s.Read(&working[0])).ShouldNot(Succeed())
	pods := awaitPods("rollout-guardian", 3)
	isOld := func(pod corev1.Pod) bool { return pod.GenerateName == working[1].GenerateName }
	failing := pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return !isOld(pod) })]
	successor := pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return isOld(pod) && pod.UID != working[1].UID })]
	crashed, err := s.Cluster.LaunchManager(ctx, cluster.ManagerOptions{Pod: &failing})
	s.Expect(err).NotTo(HaveOccurred())
	s.Expect([]any{crashed.ExitCode(), crashed.Tail()}).To(HaveExactElements(1, ContainSubstring("there is no such day")))
	manager, err := s.Cluster.StartManager(ctx, cluster.ManagerOptions{Pod: &successor, Flags: []string{"--leader-elect=false"}})
	s.Expect(err).NotTo(HaveOccurred())
	guard := s.StatefulSet(0).Guard(func(spec *v1alpha1.RolloutGuardSpec) { spec.StuckAfter = "" })
	s.Expect(guard.Status().EffectivePolicy.StuckAfter).To(BeEquivalentTo("7s"))
	manager.Kill()

	// Helm runs the hook of the revision that failed.
	s.Expect(uninstall("--timeout=1s")).NotTo(Succeed())
	hook := awaitPods("rollout-guardian-drain", 1)[0]
	flags := slices.DeleteFunc(slices.Clone(hook.Spec.Containers[0].Args), func(arg string) bool { return strings.HasPrefix(arg, "--config=") })
	job, err := s.Cluster.LaunchManager(ctx, cluster.ManagerOptions{Pod: &hook, Flags: flags})
	s.Expect(err).NotTo(HaveOccurred())
	s.Expect(job.ExitCode()).To(BeZero(), job.Tail())
	awaitPods("rollout-guardian", 0)
	s.Expect(uninstall("--no-hooks")).To(Succeed())
}
