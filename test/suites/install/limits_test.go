package install

import (
	"regexp"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// The subtests take turns, each with other chart values.
func TestLimits(t *testing.T) {
	t.Parallel()
	on := ownCluster(t)
	t.Run("ceilings", func(t *testing.T) { testCeilings(stage.New(t, on)) })
	t.Run("rate", func(t *testing.T) { testRateOutlastsARestart(stage.New(t, on), stage.New(t, on)) })
	t.Run("watchNamespaces", func(t *testing.T) { testWatchNamespaces(stage.New(t, on), stage.New(t, on)) })
	t.Run("missing verbs", func(t *testing.T) { testMissingVerbs(stage.New(t, on)) })
}

func testCeilings(s *stage.Stage) {
	zk := s.StatefulSet(1)
	zk.BreakAndRevert("zk-0")
	manager, _ := reinstall(s, "rbac: {readOnly: true}\nhelmReleases: {enabled: true, ownerAPIGroups: [fixtures.invalid]}")
	guard := zk.Guard(stage.InMode(v1alpha1.ModeEnforce))
	s.Expect(guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoObserveMode).Message).To(ContainSubstring("rbac.readOnly"))
	rights := s.MustKubectl("auth can-i --list --as=system:serviceaccount:rollout-guardian:rollout-guardian")
	writable := regexp.MustCompile(`(?m)^.*(create|update|patch|delete|\[\*\]$).*$`).FindAllString(rights, -1)
	s.Expect(writable).To(HaveEach(MatchRegexp(`^(rolloutguards|events|\w+reviews)\b`)), "a read-only install may write nothing else")

	manager.Kill()
	manager, _ = reinstall(s, "limits: {maxMode: Approve, excludeNamespaces: ['*ceilings-*']}")
	guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoAwaitingApproval, v1alpha1.VetoNamespaceExcluded)

	manager.Kill()
	s.MustPlugin("stop -A")
	reinstall(s, "")
	s.Expect(guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoStopped).Message).To(ContainSubstring("Namespace " + cluster.Namespace))
	s.ExpectNoChanges()
	s.MustPlugin("start -A")
	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	s.Delete(guard.Object())
}

func testRateOutlastsARestart(first, second *stage.Stage) {
	const values = "limits: {remediesPerMinute: 1}"
	sets := []stage.StatefulSet{first.StatefulSet(1), second.StatefulSet(1)}
	for _, zk := range sets {
		zk.BreakAndRevert("zk-0")
	}
	manager, _ := reinstall(first, values)
	started := sets[0].Guard().AwaitHistory(v1alpha1.OutcomeSucceeded).StartedAt
	manager.Kill()
	reinstall(first, values)

	guard := sets[1].Guard()

	guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoRateLimited)
	second.Expect(guard.AwaitHistory(v1alpha1.OutcomeSucceeded).StartedAt.Sub(started.Time).Seconds()).To(BeNumerically(">=", 60))
}

func testWatchNamespaces(watched, other *stage.Stage) {
	reinstall(watched, "watchNamespaces: ["+watched.Namespace+"]\nhelmReleases: {enabled: true}\nfencing: {enabled: true}")
	watched.Expect(guardianMay(other, "list pods")).To(BeFalse())
	watched.Expect(guardianMay(other, "list secrets")).To(BeFalse())
	ignored := other.StatefulSet(1).Guard()
	zk := watched.StatefulSet(1)
	zk.BreakAndRevert("zk-0")

	zk.Guard(func(spec *v1alpha1.RolloutGuardSpec) {
		spec.LeaderLock.LockRef = &v1alpha1.LockReference{Kind: v1alpha1.LockLease, Namespace: other.Namespace, Name: "out-of-sight"}
	}).AwaitHistory(v1alpha1.OutcomeSucceeded)

	watched.Expect(ignored.Get().Status.ObservedGeneration).To(BeEquivalentTo(-1))
}

// withoutVerb takes one right from the guardian, until restore.
func withoutVerb(s *stage.Stage, verb, resource string) (restore func()) {
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: cluster.Release}}
	var whole []rbacv1.PolicyRule
	s.Edit(role, func() {
		whole = role.DeepCopy().Rules
		for i := range role.Rules {
			if rule := &role.Rules[i]; slices.Contains(rule.Resources, resource) {
				rule.Verbs[slices.Index(rule.Verbs, verb)] = "none"
			}
		}
	})
	s.Eventually(func() bool { return guardianMay(s, verb+" "+resource) }).Should(BeFalse())
	return func() {
		s.Edit(role, func() { role.Rules, role.ManagedFields = whole, []metav1.ManagedFieldsEntry{{}} })
	}
}

func testMissingVerbs(s *stage.Stage) {
	upgrade := s.StuckUpgrade(1, []stage.Template{stage.Operator()})
	reinstall(s, "")
	restore := withoutVerb(s, "get", "deployments")
	guard := upgrade.Guard()
	s.Expect(guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonMissingPermission)).
		To(ContainSubstring(`cannot get resource "deployments"`))

	guard.Edit(stage.Suspended(true))
	restore()
	withoutVerb(s, "delete", "replicasets")
	guard.Edit(stage.Suspended(false))

	s.Expect(guard.AwaitCondition(v1alpha1.ConditionNeedsAttention, metav1.ConditionTrue, string(v1alpha1.VetoMissingPermission))).
		To(ContainSubstring("may not delete replicasets"))
	s.ExpectKept(upgrade.Old)
	restore()
	s.Delete(guard.Object())
}
