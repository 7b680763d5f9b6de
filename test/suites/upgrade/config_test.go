//go:build upgrade

package upgrade

import (
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// The replicas of the first release mount the chart's ConfigMap, so a failed upgrade must leave that as it is.
func TestFailedUpgradeFromTheFirstRelease(t *testing.T) {
	on, err := cluster.StartUnprivileged(t.Context())
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { on.Close(t.Failed()) })
	for _, version := range []string{binaries.Helm3, binaries.Helm4} {
		t.Run("Helm "+version, func(t *testing.T) { testFailedUpgrade(stage.New(t, on), version) })
	}
}

func testFailedUpgrade(s *stage.Stage, version string) {
	ctx := s.T.Context()
	helm := func(values string, args ...string) (string, error) {
		return s.Cluster.Helm(ctx, version, values, append(args, "--namespace="+cluster.Namespace)...)
	}
	upgrade := func(values string, flags ...string) (string, error) {
		return helm(values, append([]string{"upgrade", cluster.Release, cluster.Chart, "--reuse-values", "--values=-"}, flags...)...)
	}
	replicas := func() ([]corev1.Pod, error) { return s.Cluster.ChartPods(ctx, "rollout-guardian") }
	copied := func() string {
		return s.MustKubectl("get configmap --output=jsonpath={.data} " + cluster.Release + "-config --namespace=" + cluster.Namespace)
	}
	source, program, err := s.Cluster.Binaries.Release(ctx, firstRelease)
	s.Expect(err).NotTo(HaveOccurred())
	repository, tag, _ := strings.Cut(binaries.FixtureImage("pause"), ":") // It runs, in the controller's place.
	s.Expect(helm("", "install", cluster.Release, filepath.Join(source, cluster.Chart), "--create-namespace",
		"--set-string=defaults.stuckAfter=7s,image.repository="+repository+",image.tag="+tag)).Error().NotTo(HaveOccurred())
	s.Eventually(replicas).Should(And(HaveLen(2), HaveEach(HaveField("Status.Phase", corev1.PodRunning))))
	old, err := replicas()
	s.Expect(err).NotTo(HaveOccurred())
	before := copied()

	s.Expect(upgrade("defaults: {allowedWindows: [{schedule: '0 0 30 2 *', duration: 1h}]}", "--wait", "--timeout=1s")).Error().To(HaveOccurred())
	s.Eventually(replicas).Should(ContainElement(HaveField("Annotations", ContainElement(ContainSubstring("0 0 30 2")))))
	s.Expect(copied()).To(Equal(before))

	// These values are good, but the first release cannot read them.
	const good = "defaults: {allowedWindows: [{schedule: '@daily', duration: 1h}]}\noptIn: {namespaceSelector: {matchLabels: {team: a}}}"
	s.Expect(upgrade(good)).To(ContainSubstring("keeps the earlier configuration"))
	restarted, err := s.Cluster.StartManager(ctx, cluster.ManagerOptions{Program: program, Pod: &old[0], Flags: []string{"--leader-elect=false"}})
	s.Expect(err).NotTo(HaveOccurred())
	restarted.Kill()

	s.Expect(upgrade("replicaCount: 0")).Error().NotTo(HaveOccurred())
	s.Eventually(replicas).Should(BeEmpty())
	s.Expect(upgrade("{}")).NotTo(ContainSubstring("keeps the earlier configuration"))
	s.Expect(copied()).To(And(ContainSubstring("@daily"), ContainSubstring("namespaceSelector"), ContainSubstring("7s")))
	s.Expect(helm("", "uninstall", cluster.Release, "--no-hooks")).Error().NotTo(HaveOccurred())
}
