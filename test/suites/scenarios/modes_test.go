package scenarios

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func TestGuardThatMayNotAct(t *testing.T) {
	t.Parallel()
	for veto, tc := range slice.Third(map[v1alpha1.VetoReason]struct {
		hold, release stage.GuardOption
		advice        string
	}{
		v1alpha1.VetoObserveMode: {stage.InMode(v1alpha1.ModeObserve), stage.InMode(v1alpha1.ModeEnforce), "to have the guardian evict zk-0"},
		v1alpha1.VetoReportOnly:  {stage.OnStale(v1alpha1.ActionReport), stage.OnStale(v1alpha1.ActionEvict), "staleRevision.action is Report"},
		v1alpha1.VetoSuspended:   {stage.Suspended(true), stage.Suspended(false), "Set spec.suspend to false"},
	}) {
		t.Run(string(veto), func(t *testing.T) {
			s := newStage(t)
			zk := s.StatefulSet(1)
			zk.BreakAndRevert("zk-0")
			guard := zk.Guard(tc.hold)

			guard.Approve(guard.AwaitFinding(v1alpha1.FindingStaleRevision, veto).ID)
			expectRefusal(s, guard, v1alpha1.FindingStaleRevision, veto, tc.advice)
			s.Expect(guard.Status().Conditions).To(ContainElement(And(HaveField("Type", "Ready"), HaveField("Status", metav1.ConditionTrue))))

			guard.Edit(tc.release)
			zk.AwaitRolledOut()
			s.ExpectChanges("evict zk-0")
		})
	}
}

func TestApprovalIsGoodForOneFindingOnce(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1)
	zk.BreakAndRevert("zk-0")
	guard := zk.Guard(stage.InMode(v1alpha1.ModeApprove))
	guard.Approve("true")
	first := expectRefusal(s, guard, v1alpha1.FindingStaleRevision, v1alpha1.VetoAwaitingApproval, "a person must agree")
	s.Expect(guard.Status().Next).To(Equal("Approve " + first.ID))

	s.MustKubectl(stage.ApprovalCommand(first))
	record := guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	s.Expect(record.FindingID).To(Equal(first.ID))
	s.Expect(record.Waived).To(ConsistOf(v1alpha1.VetoAwaitingApproval))

	// The annotation stays, as it would under GitOps, and the same incident happens again.
	again := zk.BreakAndRevert("zk-0")
	s.Expect(guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoAwaitingApproval).ID).NotTo(Equal(first.ID))
	s.ExpectKept(again)
	s.ExpectChanges("evict zk-0")
}

func TestApprovalWaivesOnlyWhatTheApproverSaw(t *testing.T) {
	s := newStage(t)
	guard := crashingBeforeAFix(s).Guard(stage.InMode(v1alpha1.ModeApprove))
	seen := guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoAwaitingApproval)
	s.Budget("zk", "zk", 1)

	guard.Approve(seen.ID)

	guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoAwaitingApproval, v1alpha1.VetoDisruptionBudget)
	s.ExpectNoChanges()
}
