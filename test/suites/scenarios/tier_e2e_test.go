//go:build e2e

package scenarios

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/process"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func startTier(ctx context.Context) (started tier, err error) {
	if kubeconfig := os.Getenv("E2E_KUBECONFIG"); kubeconfig != "" {
		started.Cluster, err = cluster.Attach(ctx, kubeconfig, os.Getenv("E2E_LOAD_IMAGE"))
	} else {
		started.Cluster, err = cluster.StartRealNode(ctx)
	}
	if err != nil {
		return started, err
	}
	started.metricsAddress = forwardMetrics
	return started, started.InstallImage(ctx, chartValues)
}

func forwardMetrics(s *stage.Stage) (address string) {
	leader, err := s.Cluster.Kubectl(s.T.Context(), "", "get", "lease", cluster.Release, "--namespace="+cluster.Namespace,
		"--output=jsonpath={.spec.holderIdentity}")
	s.Expect(err).NotTo(HaveOccurred())
	pod, _, _ := strings.Cut(leader, "_")
	forward, err := process.Start(filepath.Join(s.T.TempDir(), "forward.log"), []string{"HOME=" + s.Cluster.Dir}, s.Cluster.KubectlPath(),
		"--kubeconfig="+s.Cluster.Kubeconfig, "--namespace="+cluster.Namespace,
		"port-forward", "--address=127.0.0.1", "pod/"+pod, ":metrics")
	s.Expect(err).NotTo(HaveOccurred())
	s.T.Cleanup(forward.Kill)
	listening := regexp.MustCompile(`Forwarding from (127\.0\.0\.1:\d+)`)
	s.Eventually(forward.Tail).Should(MatchRegexp(listening.String()))
	return listening.FindStringSubmatch(forward.Tail())[1]
}
