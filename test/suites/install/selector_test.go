package install

import (
	"os"
	"path/filepath"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// installStatefulSet installs zk with Helm, from a chart that knows nothing of the guardian.
func installStatefulSet(s *stage.Stage) stage.StatefulSet {
	zk, chart := s.ExistingStatefulSet(), s.T.TempDir()
	template, err := yaml.Marshal(map[string]any{
		"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": map[string]any{"name": "zk"},
		"spec": map[string]any{"serviceName": "zk", "selector": map[string]any{"matchLabels": map[string]any{"app": "zk"}}, "template": stage.PodTemplate("zk", nil)},
	})
	s.Expect(err).NotTo(HaveOccurred())
	s.Expect(os.Mkdir(filepath.Join(chart, "templates"), 0o700)).To(Succeed())
	s.Expect(os.WriteFile(filepath.Join(chart, "templates", "zk.yaml"), template, 0o600)).To(Succeed())
	s.Expect(os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("apiVersion: v2\nname: zk\nversion: 1.0.0"), 0o600)).To(Succeed())
	s.Expect(helm(s, binaries.Helm3, "", "install zk "+chart)).Error().NotTo(HaveOccurred())
	return zk
}

func testNamespaceSelector(s, excluded, unwatched *stage.Stage) {
	others := "\ndefaults: {mode: Enforce, profile: proactive, stuckAfter: 2s}\nlimits: {excludeNamespaces: [" + excluded.Namespace + "]}" +
		"\nwatchNamespaces: [" + s.Namespace + ", " + excluded.Namespace + "]"
	s.MustKubectl("label namespace " + s.Namespace + " " + excluded.Namespace + " " + unwatched.Namespace + " team=a")
	s.MustKubectl("label namespace " + excluded.Namespace + " rollout-guardian.io/mode=enforce")
	unwatched.StatefulSet(0)
	s.DaemonSet(1, appsv1.RollingUpdateDaemonSet{})
	zk := installStatefulSet(s)
	zk.BreakAndRevert("zk-0")
	excluded.StatefulSet(1).BreakAndRevert("zk-0")

	manager, notes := reinstall(s, "optIn: {namespaceSelector: {matchLabels: {team: a}}}"+others)

	s.Expect(notes).To(ContainSubstring("observes the namespaces that optIn.namespaceSelector matches"))
	guard, reporting := s.AwaitGuard("statefulset-zk"), excluded.AwaitGuard("statefulset-zk")
	guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoObserveMode)
	reporting.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoNamespaceExcluded)
	s.Expect(s.AwaitScan(v1alpha1.FindingStaleRevision, "").BlockedBy).To(ConsistOf(HaveField("Reason", v1alpha1.VetoObserveMode)))
	s.Eventually(s.MustKubectl).WithArguments("get events --field-selector=reason=GuardCreated").Should(ContainSubstring("optIn.namespaceSelector matches"))
	s.Expect(s.MustKubectl("get rolloutguards --output=name")).NotTo(ContainSubstring("daemonset"))
	s.Expect(unwatched.MustKubectl("get rolloutguards --output=name")).To(BeEmpty())
	s.ExpectNoChanges()

	s.MustKubectl("label statefulset zk rollout-guardian.io/enabled=true")
	record, uid := guard.AwaitHistory(v1alpha1.OutcomeSucceeded), guard.Get().UID

	// Helm reads the StatefulSet and then replaces it, which fails if its controller writes the status in between.
	zk.AwaitRolledOut()
	s.Expect(helm(s, binaries.Helm3, "", "rollback zk 1 --force")).Error().NotTo(HaveOccurred())
	s.Expect(zk.Get().Labels).NotTo(HaveKey(v1alpha1.LabelEnabled))
	s.Eventually(guard.Status).Should(HaveField("EffectivePolicy.Mode", v1alpha1.ModeObserve))
	s.Expect(guard.Get()).To(And(HaveField("UID", uid), HaveField("Status.History", HaveExactElements(HaveField("FindingID", record.FindingID)))))

	s.MustKubectl("label namespace " + s.Namespace + " team-")
	guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonOptedOut)
	s.MustKubectl("label namespace " + s.Namespace + " team=b")
	manager.Kill()
	reinstall(s, "optIn: {daemonSets: true, namespaceSelector: {matchLabels: {team: b}}}"+others)
	// That guard stays too if its incident is archived before it is removed.
	excluded.Eventually(excluded.MustKubectl).WithArguments(`get rolloutguards --output=jsonpath={..conditions[?(@.type=="Ready")].reason}`).
		Should(BeElementOf("", v1alpha1.ReasonOptedOut))
	s.AwaitGuard("daemonset-app")
	s.Eventually(guard.Get).ShouldNot(HaveField("Annotations", HaveKey(v1alpha1.AnnotationOptedOut)))
	s.MustKubectl("label namespace " + s.Namespace + " rollout-guardian.io/enabled=false")
	guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonOptedOut)
	excluded.ExpectNoChanges()
}
