package install

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// The subtests take turns, each with other rights.
func TestLostRightsAndNamespaces(t *testing.T) {
	t.Parallel()
	on := ownCluster(t)
	t.Run("a watched namespace goes and comes back", func(t *testing.T) { testWatchedNamespaceGoes(stage.New(t, on), stage.New(t, on)) })
	t.Run("watched namespaces go in mid-remedy", func(t *testing.T) {
		testWatchedNamespacesGoMidway(stage.New(t, on), stage.New(t, on), stage.New(t, on))
	})
	t.Run("a namespace goes in mid-undo", func(t *testing.T) { testNamespaceGoesMidway(stage.New(t, on)) })
	t.Run("list and watch", func(t *testing.T) { testMissingWatches(stage.New(t, on)) })
	t.Run("guards that cannot be read", func(t *testing.T) { testUnreadableGuards(stage.New(t, on)) })
	t.Run("an uninstall in mid-Recreate", func(t *testing.T) { testUninstallGivesTheLockBack(stage.New(t, on)) })
}

// revoke takes verbs on one resource out of the guardian's ClusterRole, until restore.
func revoke(s *stage.Stage, resource string, verbs ...string) (restore func()) {
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: cluster.Release}}
	var lost rbacv1.PolicyRule
	s.Edit(role, func() {
		i := slices.IndexFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, resource) })
		lost = rbacv1.PolicyRule{APIGroups: role.Rules[i].APIGroups, Resources: []string{resource}, Verbs: verbs}
		kept := *lost.DeepCopy()
		kept.Verbs = slices.DeleteFunc(slices.Concat(role.Rules[i].Verbs, []string{"none"}), func(verb string) bool { return slices.Contains(verbs, verb) })
		role.Rules[i].Resources[slices.Index(role.Rules[i].Resources, resource)] = "none"
		role.Rules = append(role.Rules, kept)
	})
	s.Eventually(func() bool { return guardianMay(s, verbs[0]+" "+resource) }).Should(BeFalse())
	return func() { s.Edit(role, func() { role.Rules = append(role.Rules, lost) }) }
}

// refusalEvents returns a function, for Eventually, that lists the messages of the Events about missing rights.
func refusalEvents(s *stage.Stage) func() ([]string, error) {
	return func() (messages []string, err error) {
		var events corev1.EventList
		err = s.Cluster.Client.List(s.T.Context(), &events, client.InNamespace(cluster.Namespace), client.MatchingFields{"reason": v1alpha1.ReasonMissingPermission})
		for i := range events.Items {
			messages = append(messages, events.Items[i].Message)
		}
		return messages, err
	}
}

// leaveFence creates a fence that no guard asks for.
func leaveFence(s *stage.Stage) {
	fence := &v1alpha1.RolloutFence{Spec: (&v1alpha1.RolloutGuard{ObjectMeta: s.Meta("app")}).ReleaseFence("store")}
	fence.Name = fence.Spec.Name()
	s.Create(fence)
}

func awaitMissingPermission(guard stage.Guard) (message string) {
	return guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonMissingPermission)
}

func testMissingWatches(s *stage.Stage) {
	zk := s.StatefulSet(1)
	zk.BreakAndRevert("zk-0")
	upgradeChart(s, "")
	restoreBudgets := revoke(s, "poddisruptionbudgets", "watch")
	restorePods := revoke(s, "pods", "list", "watch")
	revoke(s, "daemonsets", "list", "watch")
	restoreLeases := revoke(s, "leases", "watch")
	manager := startManager(s)
	guard := zk.Guard()
	ofDaemonSet := s.Guard("agent", v1alpha1.TargetReference{Kind: v1alpha1.KindDaemonSet, Name: "agent"})

	s.Eventually(awaitMissingPermission).WithArguments(guard).Should(ContainSubstring(`cannot list resource "pods"`))
	restorePods()
	s.Eventually(awaitMissingPermission).WithArguments(guard).Should(ContainSubstring(`cannot watch resource "poddisruptionbudgets"`))
	s.Expect(s.Changes()).To(BeEmpty())
	guard.Edit(stage.Suspended(true))
	restoreBudgets()
	s.Eventually(awaitMissingPermission).WithArguments(guard).Should(ContainSubstring(`cannot watch resource "leases"`))
	guard.Edit(stage.Suspended(false))
	restoreLeases()

	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonGuarding)
	s.ExpectChanges("evict zk-0")
	s.Expect(awaitMissingPermission(ofDaemonSet)).To(ContainSubstring(`"daemonsets"`), "only the guards of DaemonSets need that right")
	s.Expect(manager.Exited()).To(BeFalse())
}

// Guards that cannot be read must not be taken for none, which would lift their fences or replace them by a generated one.
func testUnreadableGuards(s *stage.Stage) {
	upgradeChart(s, "fencing: {enabled: true}")
	guard := s.StatefulSet(1).Guard(stage.InMode(v1alpha1.ModeObserve))
	s.MustKubectl("label statefulset zk rollout-guardian.io/enabled=true")
	if s.CanFence() {
		leaveFence(s)
	}
	restore := revoke(s, "rolloutguards", "list", "watch")

	startManager(s)

	s.Eventually(refusalEvents(s)).Should(ContainElement(MatchRegexp("^The guardian may not .*list rolloutguards")))
	s.Consistently(s.MustKubectl).WithArguments("get rolloutguards --output=name").ShouldNot(ContainSubstring("statefulset-zk"))
	if s.CanFence() {
		s.Expect(s.Fences()).To(HaveLen(1))
	}
	restore()
	guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonGuarding)
	if s.CanFence() {
		s.Eventually(s.Fences).Should(BeEmpty(), "no guard asks for it")
	}
}
