package install

import (
	"strings"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

const workloadsRole = cluster.Release + "-workloads"

func watching(stages ...*stage.Stage) string {
	var names []string
	for _, s := range stages {
		names = append(names, s.Namespace)
	}
	return "watchNamespaces: [" + strings.Join(names, ", ") + "]"
}

func namespaceOf(s *stage.Stage) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}
}

func awaitNamespaceGone(s *stage.Stage) {
	s.T.Helper()
	s.Eventually(s.Read(namespaceOf(s))).Should(MatchError(ContainSubstring("not found")), "the namespace stays Terminating")
}

// keptRoles returns a function, for Eventually, that counts the Roles and RoleBindings with the guardian's finalizer.
func keptRoles(s *stage.Stage) func() int {
	return func() int {
		return strings.Count(s.MustKubectl("get roles,rolebindings --output=jsonpath={..finalizers}"), v1alpha1.FinalizerRemedy)
	}
}

func testWatchedNamespaceGoes(stays, goes *stage.Stage) {
	values := watching(stays, goes) + "\nhelmReleases: {enabled: true}\nfencing: {enabled: true}"
	upgradeChart(stays, values)
	goes.Delete(namespaceOf(goes))
	upgrade := stays.StuckUpgrade(1, []stage.Template{stage.Operator()})
	awaitNamespaceGone(goes)
	drain(stays)
	if goes.CanFence() {
		leaveFence(goes)
	}

	manager := startManager(stays)

	guard := upgrade.Guard(stage.VerifyTimeout("8s"))
	stays.Eventually(keptRoles(stays)).Should(Equal(2))
	stays.Eventually(refusalEvents(stays)).Should(ContainElement(HavePrefix("In namespace " + goes.Namespace + ", the guardian may not")))
	if goes.CanFence() {
		goes.Eventually(goes.Fences).Should(BeEmpty(), "a fence must not outlive its namespace")
	}
	guard.AwaitOutcome(v1alpha1.OutcomeSucceeded)

	goes.Create(namespaceOf(goes))
	upgradeChart(stays, values)
	zk := goes.StatefulSet(1)
	zk.BreakAndRevert("zk-0")
	zk.Guard().AwaitHistory(v1alpha1.OutcomeSucceeded)
	stays.Eventually(keptRoles(stays)).Should(BeZero())
	stays.Expect(manager.Exited()).To(BeFalse())
}

// failingUpgrade is stuck on a lock, and its release v2 never becomes Ready. Nor does v1, once the Secret is deleted.
func failingUpgrade(s *stage.Stage) stage.Upgrade {
	s.Create(&corev1.Secret{ObjectMeta: s.Meta("missing"), StringData: map[string]string{"password": "x"}})
	return s.StuckUpgrade(1, []stage.Template{stage.Operator(), stage.MissingSecretVariable()}, stage.Args("--leading=live"))
}

// approved gives a failingUpgrade a guard, and vouches for the Secret that the guardian cannot read.
func approved(upgrade stage.Upgrade, verifyTimeout v1alpha1.Duration) stage.Guard {
	guard := upgrade.Guard(stage.VerifyTimeout(verifyTimeout))
	guard.Approve(guard.AwaitFinding(v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack).ID)
	return guard
}

// stallInUndo waits until the guard of a failingUpgrade is in an undo that cannot finish.
func stallInUndo(s *stage.Stage, guard stage.Guard) {
	s.Eventually(s.Terms).Should(ContainElement(HaveField("Release", "v2")))
	s.Delete(&corev1.Secret{ObjectMeta: s.Meta("missing")})
	guard.AwaitStep(v1alpha1.StepUndoVerify)
}

func testNamespaceGoesMidway(s *stage.Stage) {
	upgrade := failingUpgrade(s)
	reinstall(s, "")
	stallInUndo(s, approved(upgrade, "8s"))

	s.Delete(namespaceOf(s))

	awaitNamespaceGone(s)
}

// testWatchedNamespacesGoMidway deletes one namespace in a Recreate, with its Role first, and two while the guardian is down.
func testWatchedNamespacesGoMidway(recreating, undoing, byHand *stage.Stage) {
	manager, _ := reinstall(recreating, watching(recreating, undoing, byHand))
	recreate := approved(failingUpgrade(recreating), "1h")
	other := approved(failingUpgrade(byHand), "1h")
	recreate.AwaitStep(v1alpha1.StepVerify)
	recreating.MustKubectl("delete rolebinding,role " + workloadsRole + " --wait=false")
	recreating.Delete(namespaceOf(recreating))
	stallInUndo(undoing, approved(failingUpgrade(undoing), "8s"))
	other.AwaitStep(v1alpha1.StepVerify)
	awaitNamespaceGone(recreating)
	for request, allowed := range map[string]bool{
		"patch roles/" + workloadsRole: true, "patch roles/operators": false, "list rolebindings": false, "patch replicasets --namespace=default": false,
	} {
		undoing.Expect(guardianMay(undoing, request)).To(Equal(allowed), request)
	}

	manager.Kill()
	for _, s := range []*stage.Stage{undoing, byHand} {
		s.Delete(namespaceOf(s))
	}
	for _, s := range []*stage.Stage{undoing, byHand} {
		role := &rbacv1.Role{ObjectMeta: s.Meta(workloadsRole)}
		s.Eventually(func() (*metav1.Time, error) { err := s.Read(role)(); return role.DeletionTimestamp, err }).ShouldNot(BeNil())
		s.Eventually(s.MustKubectl).WithArguments("get deployments --output=name").Should(BeEmpty())
	}
	byHand.Expect(byHand.MustPlugin("cleanup --yes")).To(ContainSubstring("finalizer from RoleBinding " + workloadsRole))
	startManager(undoing)

	awaitNamespaceGone(undoing)
	awaitNamespaceGone(byHand)
}
