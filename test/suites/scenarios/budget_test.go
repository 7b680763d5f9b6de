package scenarios

import (
	"testing"

	. "github.com/onsi/gomega"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// tryEviction asks the API server what the guardian has predicted.
func tryEviction(s *stage.Stage, pod string) error {
	return s.Cluster.Clientset.CoreV1().Pods(s.Namespace).EvictV1(s.T.Context(), &policyv1.Eviction{
		ObjectMeta: s.Meta(pod), DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}},
	})
}

func TestBudgetThatRefusesAndEachWayOut(t *testing.T) {
	t.Parallel()
	for name, tc := range slice.Third(map[string]struct {
		wayOut func(*stage.Stage, stage.Guard, *policyv1.PodDisruptionBudget, v1alpha1.Finding)
		change string
	}{
		"AlwaysAllow": {func(s *stage.Stage, _ stage.Guard, budget *policyv1.PodDisruptionBudget, _ v1alpha1.Finding) {
			s.Needs("unhealthyPodEvictionPolicy", 27)
			s.Edit(budget, func() { budget.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow) })
		}, "evict zk-0"},
		"Delete": {func(_ *stage.Stage, guard stage.Guard, _ *policyv1.PodDisruptionBudget, _ v1alpha1.Finding) {
			guard.Edit(stage.OnStale(v1alpha1.ActionDelete))
		}, "delete zk-0"},
		"approval": {func(s *stage.Stage, _ stage.Guard, _ *policyv1.PodDisruptionBudget, finding v1alpha1.Finding) {
			s.MustKubectl(stage.ApprovalCommand(finding))
		}, "delete zk-0"},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			zk := crashingBeforeAFix(s)
			budget := s.Budget("zk", "zk", 1)
			s.Expect(tryEviction(s, "zk-0")).To(MatchError(apierrors.IsTooManyRequests, "a refusal"))
			guard := zk.Guard()

			finding := expectRefusal(s, guard, v1alpha1.FindingStaleRevision, v1alpha1.VetoDisruptionBudget, "AlwaysAllow")

			tc.wayOut(s, guard, budget, finding)
			zk.AwaitRolledOut()
			s.ExpectChanges(tc.change)
		})
	}
}

func TestOverlappingBudgets(t *testing.T) {
	s := newStage(t)
	zk := crashingBeforeAFix(s)
	s.Budget("one", "zk", 1)
	s.Budget("two", "zk", 1)
	s.Expect(tryEviction(s, "zk-0")).To(MatchError(ContainSubstring("more than one PodDisruptionBudget")))

	expectRefusal(s, zk.Guard(), v1alpha1.FindingStaleRevision, v1alpha1.VetoDisruptionBudget, "one, two all select zk-0")
}

func TestBudgetDoesNotCoverAPodThatNeverStarted(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1)
	s.Budget("zk", "zk", 0)
	zk.BreakAndRevert("zk-0")

	zk.Guard()

	zk.AwaitRolledOut()
	s.ExpectChanges("evict zk-0")
}
