package install

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// TestControllerThatIsDown stops the controller in the middle of a Helm loop.
func TestControllerThatIsDown(t *testing.T) {
	t.Parallel()
	s, ctx := stage.New(t, ownCluster(t)), t.Context()
	s.Expect(s.Cluster.InstallStores(ctx)).To(Succeed())
	s.Expect(s.Cluster.InstallWithoutPods(ctx, "helmReleases: {enabled: true, ownerAPIGroups: [fixtures.invalid]}")).To(Succeed())
	const down = "The guardian is not running"
	s.Expect(s.MustPlugin("status")).To(ContainSubstring(down), "before it has ever run")
	options := cluster.ManagerOptions{Flags: []string{"--leader-election-lease-duration=10s"}}
	manager, err := s.Cluster.StartManager(ctx, options)
	s.Expect(err).NotTo(HaveOccurred())
	operator := s.HelmOperator(cluster.HelmOperatorOptions{})
	store := s.Store().Install()
	store.AwaitClaim()
	guard := store.Guard("store")
	s.Allow("reader", rbacv1.PolicyRule{APIGroups: []string{v1alpha1.GroupVersion.Group}, Resources: []string{"rolloutguards"}, Verbs: []string{"list"}})
	asTenant := func() string {
		output, _ := s.Plugin("", "status --as=system:serviceaccount:"+s.Namespace+":default")
		return output
	}
	s.Eventually(asTenant).Should(HavePrefix("GUARD"))
	store.Set(`{"size": "1Gi"}`)
	s.Eventually(guard.Status).Should(HaveField("FailedUpgrades", HaveLen(3)))
	operator.Kill() // So that a new controller sees no failure of its own.

	manager.Stop(time.Minute)

	for _, command := range []string{"status", "status -o json", "explain deployment/store", "history"} {
		s.Expect(s.MustPlugin(command)).To(And(HavePrefix(down), ContainSubstring("out of date")), command)
	}
	s.Expect(s.MustPlugin("explain deployment/store")).To(ContainSubstring("Next: Get the guardian running again"))
	s.Expect(asTenant()).To(HavePrefix(down))

	manager, err = s.Cluster.StartManager(ctx, options)
	s.Expect(err).NotTo(HaveOccurred())
	s.Eventually(asTenant).Should(HavePrefix("GUARD"))
	guard.Edit(stage.InMode(v1alpha1.ModeObserve))
	guard.AwaitFinding(v1alpha1.FindingReleaseLoop, v1alpha1.VetoReportOnly, v1alpha1.VetoFencingDisabled, v1alpha1.VetoObserveMode)

	manager.Kill()
	s.Eventually(asTenant).Should(HavePrefix(down + ": it last renewed its Lease"))
}

// With the CRD installed, the garbage collector sees that the plugin's guard does not exist. The detached ReplicaSet must outlive that.
func TestRepairWithoutHistoryWhileTheControllerIsDown(t *testing.T) {
	t.Parallel()
	s := stage.New(t, ownCluster(t))
	s.Expect(s.Cluster.InstallWithoutPods(t.Context(), "")).To(Succeed())
	upgrade := s.StuckUpgrade(1, []stage.Template{stage.Operator("--lock=for-life")}, stage.Args("--crash-after=3s"))
	upgrade.Edit(func(spec *appsv1.DeploymentSpec) { spec.RevisionHistoryLimit = new(int32) })

	s.Expect(s.Start("", "repair deployment/app --yes --stuck-after=1s --verify-timeout=15s").End(1)).To(ContainSubstring("Undone:"))

	s.AwaitLeader("v1")
	upgrade.ExpectNoTrace(upgrade.Get().Spec)
}
