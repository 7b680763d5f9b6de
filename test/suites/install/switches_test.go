package install

import (
	"strings"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func testFencingOnAnOldCluster(s *stage.Stage) {
	s.Expect(helm(s, binaries.Helm4, "fencing: {enabled: true}", "template --kube-version=1.29.4 guardian "+cluster.Chart)).
		To(And(ContainSubstring("kind: Deployment"), Not(MatchRegexp("(?i)ValidatingAdmissionPolic|rolloutfences|fencing:"))))
}

// reinstall changes the values of the installed chart, and runs a controller with them.
func reinstall(s *stage.Stage, values string) (manager *cluster.Manager, notes string) {
	s.T.Helper()
	notes = upgradeChart(s, values)
	return startManager(s), notes
}

func upgradeChart(s *stage.Stage, values string) (notes string) {
	s.T.Helper()
	notes, err := s.Cluster.Helm(s.T.Context(), binaries.Helm4, values+"\nreplicaCount: 0",
		"upgrade", "--install", cluster.Release, cluster.Chart, "--namespace="+cluster.Namespace, "--create-namespace", "--force-conflicts", "--values=-")
	s.Expect(err).NotTo(HaveOccurred())
	s.MustKubectl("wait --for=condition=Established crd --selector=app.kubernetes.io/name=rollout-guardian")
	return notes
}

func startManager(s *stage.Stage) *cluster.Manager {
	s.T.Helper()
	manager, err := s.Cluster.StartManager(s.T.Context(), cluster.ManagerOptions{Flags: []string{"--leader-elect=false"}})
	s.Expect(err).NotTo(HaveOccurred())
	s.T.Cleanup(manager.Kill)
	return manager
}

func guardianMay(s *stage.Stage, request string) bool {
	answer, _ := s.Kubectl("", strings.Fields("auth can-i --as=system:serviceaccount:rollout-guardian:rollout-guardian "+request)...) // "No" is an error.
	return strings.Contains(answer, "yes")
}

func testSwitches(s *stage.Stage) {
	s.LetOperatorsLead()
	app := s.Deployment(1, stage.Operator())
	old := s.AwaitLeader("v1")
	app.Apply(stage.Operator("--lock=lease", "--lock-name=next", "--leading=live"))

	manager, notes := reinstall(s, "")
	s.Expect(notes).To(And(ContainSubstring("set fencing.enabled=true"), ContainSubstring("set helmReleases.enabled=true")))
	s.Expect(guardianMay(s, "list secrets")).To(BeFalse())
	guard := app.Guard(stage.Fencing, stage.Holding, stage.VerifyTimeout("1h"))
	s.Expect(guard.AwaitFinding(v1alpha1.FindingSplitBrain, v1alpha1.VetoFencingDisabled).Message).To(ContainSubstring("Set fencing.enabled"))
	s.Expect(guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonReleasesNotWatched)).To(ContainSubstring("helmReleases.enabled"))

	manager.Kill()
	_, notes = reinstall(s, "fencing: {enabled: true}\nhelmReleases: {enabled: true, namespaces: ["+s.Namespace+"], ownerAPIGroups: [fixtures.invalid]}")
	guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonGuarding)
	for request, allowed := range map[string]bool{
		"list secrets": true, "get secrets": false, "list secrets --namespace=default": false, "patch validatingadmissionpolicies": false,
	} {
		s.Expect(guardianMay(s, request)).To(Equal(allowed), request)
	}
	if !s.CanFence() {
		s.Expect(notes).To(ContainSubstring("needs Kubernetes 1.30"))
		return
	}
	s.Eventually(s.Fences).Should(HaveLen(1))

	s.MustKubectl("delete validatingadmissionpolicybinding rollout-guardian-pod-fence")
	s.Expect(guard.AwaitFinding(v1alpha1.FindingSplitBrain, v1alpha1.VetoFencingDisabled).Message).To(ContainSubstring("its binding is missing"))
	testUninstallLiftsFences(s, old)
}

// testLoopWithoutFencing follows the advice that stops a loop's leak where it cannot be held.
func testLoopWithoutFencing(s *stage.Stage) {
	s.Expect(s.Cluster.InstallStores(s.T.Context())).To(Succeed())
	reinstall(s, "helmReleases: {enabled: true, ownerAPIGroups: [fixtures.invalid]}")
	s.SimulateGenerator("store")
	s.HelmOperator(cluster.HelmOperatorOptions{})
	store := s.Store().Install()
	store.AwaitClaim()
	store.Set(`{"size": "1Gi"}`)

	s.RunAdvice(store.Guard("store", stage.Holding).AwaitFinding(v1alpha1.FindingReleaseLoop, v1alpha1.VetoFencingDisabled).Message)

	s.Eventually(store.Upgrades).Should(BeNumerically(">", store.Upgrades()+1), "one may have begun before the advice")
	secrets, err := s.AccountSecrets()
	s.Expect(err).NotTo(HaveOccurred())
	s.Eventually(store.Upgrades).Should(BeNumerically(">", store.Upgrades()+1))
	s.Expect(s.AccountSecrets()).To(ConsistOf(secrets))
}

func testUninstallLiftsFences(s *stage.Stage, fenced *corev1.Pod) {
	s.Expect(s.Cluster.Helm(s.T.Context(), binaries.Helm4, "", "upgrade", cluster.Release, cluster.Chart, "--namespace="+cluster.Namespace, "--reuse-values")).
		Error().NotTo(HaveOccurred())
	s.Eventually(s.WriteAs(fenced)).Should(MatchError(ContainSubstring("may not write")))

	s.Expect(s.Cluster.Helm(s.T.Context(), binaries.Helm4, "", "uninstall", "--no-hooks", cluster.Release,
		"--namespace="+cluster.Namespace)).Error().NotTo(HaveOccurred())

	s.Eventually(s.WriteAs(fenced)).Should(Succeed())
	s.Eventually(func() string { return s.MustKubectl("get crds --output=name") }).ShouldNot(ContainSubstring("rolloutfences"))
}
