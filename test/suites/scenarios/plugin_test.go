package scenarios

import (
	"context"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/cli"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/scan"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func TestScanOfADumpEqualsScanOfTheCluster(t *testing.T) {
	s := newStage(t)
	s.StatefulSet(1).BreakAndRevert("zk-0")
	s.StuckUpgrade(1, forLife())
	s.Eventually(s.Scan).WithArguments("", "--stuck-after=1s").Should(HaveLen(2))

	for _, format := range []string{"yaml", "json"} {
		// The first Event about a pull comes a moment after the pod's status.
		s.Eventually(func(g Gomega) {
			dump := s.MustKubectl("get all,configmaps,leases,events --output=" + format)
			g.Expect(s.Scan(dump, "--stuck-after=1s -f -")).To(BeComparableTo(s.Scan("", "--stuck-after=1s"), cmpopts.IgnoreFields(scan.Finding{}, "ByHand")))
		}).Should(Succeed())
	}
}

func TestScanSaysWhatItMayNotRead(t *testing.T) {
	s := newStage(t)
	s.StatefulSet(1).BreakAndRevert("zk-0")
	restricted := func() []any {
		output, code := s.Plugin("", "scan --stuck-after=1s --as=system:serviceaccount:"+s.Namespace+":default")
		return []any{output, code}
	}
	s.Allow("workloads", rbacv1.PolicyRule{APIGroups: []string{"apps"}, Resources: []string{"*"}, Verbs: []string{"list"}})
	s.Eventually(restricted).Should(HaveExactElements(ContainSubstring("You may not list Pods"), 2))

	s.Allow("pods", rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}})
	s.Eventually(restricted).Should(HaveExactElements(
		And(ContainSubstring("would evict zk-0"), ContainSubstring("You may not read Nodes"), ContainSubstring("You may not read Leases")), 1))
}

func TestSteeringWithThePlugin(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1)
	zk.BreakAndRevert("zk-0")
	guard := zk.Guard(stage.InMode(v1alpha1.ModeApprove))
	guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoAwaitingApproval)
	watching, stopWatching := context.WithCancel(t.Context())
	watched, exited := gbytes.NewBuffer(), make(chan int)
	go func() {
		args := []string{"status", "-w", "--kubeconfig=" + s.Cluster.Kubeconfig, "--namespace=" + s.Namespace}
		exited <- cli.Run(watching, "test", args, genericiooptions.IOStreams{Out: watched, ErrOut: watched})
	}()
	s.Eventually(watched).Should(gbytes.Say(`zk +Approve +StaleRevision +Approve \w{12}\n`))
	s.Expect(s.MustPlugin("explain sts/zk")).To(And(ContainSubstring(`image - "fixtures.invalid/member:typo" + "fixtures.invalid/member:1"`),
		ContainSubstring("Next: kubectl guard approve")))

	s.MustPlugin("suspend statefulset/zk")
	s.MustPlugin("stop --reason=freeze")
	guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoAwaitingApproval, v1alpha1.VetoSuspended, v1alpha1.VetoStopped)
	s.Expect(s.MustPlugin("status -o wide")).To(And(ContainSubstring("Suspended,Stopped,AwaitingApproval"), ContainSubstring(`("freeze")`)))
	refusal, _ := s.Plugin("", "approve --yes zk")
	s.Expect(refusal).To(ContainSubstring("would not waive"))
	s.MustPlugin("resume zk")
	s.MustPlugin("start")
	guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoAwaitingApproval)

	declined, code := s.Plugin("", "approve zk")
	s.Expect([]any{declined, code}).To(HaveExactElements(ContainSubstring("An approval waives: AwaitingApproval Approve? [y/N]"), 2))
	s.ExpectNoChanges()
	_, code = s.Plugin("y\n", "approve sts zk")
	s.Expect(code).To(BeZero())

	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	s.Eventually(watched).Should(gbytes.Say(`Healthy +Nothing\n`))
	stopWatching()
	s.Eventually(exited).Should(Receive(BeZero()))
}
