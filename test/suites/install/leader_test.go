package install

import (
	"time"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func testLeaderElection(s *stage.Stage) {
	ctx := s.T.Context()
	s.Expect(s.Cluster.InstallWithoutPods(ctx, "")).To(Succeed())
	holder := func() (string, error) {
		return s.Cluster.Kubectl(ctx, "", "get", "lease", cluster.Release, "--namespace="+cluster.Namespace, "--output=jsonpath={.spec.holderIdentity}")
	}
	leader, err := s.Cluster.StartManager(ctx, cluster.ManagerOptions{})
	s.Expect(err).NotTo(HaveOccurred())
	s.Eventually(holder).ShouldNot(BeEmpty())
	first, _ := holder()

	standby, err := s.Cluster.StartManager(ctx, cluster.ManagerOptions{Flags: []string{"--pprof-bind-address=127.0.0.1:0"}})
	s.Expect(err).NotTo(HaveOccurred(), "a standby must be Ready")
	s.Eventually(standby.Tail).Should(ContainSubstring(`"pprof"`))
	s.Expect(leader.Tail()).NotTo(ContainSubstring("pprof"), "the profiler is off by default")
	s.Expect(holder()).To(Equal(first))

	leader.Stop(time.Minute)
	s.Expect(leader.ExitCode()).To(BeZero())
	s.Expect(holder()).NotTo(Equal(first), "a leader that stops must hand the Lease back")
	zk := s.StatefulSet(1)
	zk.BreakAndRevert("zk-0")
	zk.Guard().AwaitHistory(v1alpha1.OutcomeSucceeded)
	s.ExpectChanges("evict zk-0")
}
