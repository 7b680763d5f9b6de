package scenarios

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// These scenarios are about a Recreate that must not end with nothing serving. With no guard, release v1 keeps serving in each.

func TestReleaseThatMigratedItsDataIsReturnedTo(t *testing.T) {
	s := newStage(t)
	s.MustKubectl("create configmap database")
	upgrade := s.StuckUpgrade(1, forLife(stage.Args("--schema=1")), stage.Args("--schema=2"))
	spec, guard := upgrade.Get().Spec, upgrade.Guard(stage.VerifyTimeout("1h"))
	guard.AwaitStep(v1alpha1.StepProbation)

	s.MustKubectl(`patch configmap database --patch={"data":{"away":"yes"}}`)
	guard.AwaitStep(v1alpha1.StepUndoVerify)
	s.Expect(meta.IsStatusConditionTrue(guard.Status().Conditions, v1alpha1.ConditionNeedsAttention)).To(BeTrue())
	s.MustKubectl(`patch configmap database --patch={"data":{"away":null}}`)

	s.Eventually(s.ReleasesThatLed).Should(HaveExactElements("v1", "v2", "v1", "v2"))
	s.AwaitLeader("v2")
	guard.Edit(quickVerify())
	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	upgrade.AwaitRolledOut().ExpectNoTrace(spec)
}

func TestRevertToARevisionThatCannotStartStillNeedsAttention(t *testing.T) {
	s := newStage(t)
	s.MustKubectl("create configmap database")
	v1 := forLife(stage.Args("--schema=1"))
	upgrade := s.StuckUpgrade(1, v1, stage.Args("--schema=2", "--crash-after=4s"))
	guard := upgrade.Guard(stage.VerifyTimeout("1h"))
	guard.AwaitStep(v1alpha1.StepUndoVerify)

	upgrade.Apply(v1...)

	s.Eventually(guard.Status).Should(HaveField("Remedy", And(HaveField("Step", v1alpha1.StepVerify), HaveField("Handover.Retargets", BeEquivalentTo(1)))))
	s.Expect(meta.IsStatusConditionTrue(guard.Status().Conditions, v1alpha1.ConditionNeedsAttention)).To(BeTrue())
}

func TestDeploymentThatIsOrphanedAndAppliedAgainMidway(t *testing.T) {
	t.Parallel()
	for name, history := range slice.Third(map[string]int32{"with history": 10, "with none": 0}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			upgrade := s.StuckUpgrade(1, forLife(), neverReadyLeader())
			upgrade.Edit(func(spec *appsv1.DeploymentSpec) { spec.RevisionHistoryLimit = &history })
			spec, guard := upgrade.Get().Spec, upgrade.Guard(stage.VerifyTimeout("20s"))
			guard.AwaitStep(v1alpha1.StepVerify)

			s.MustKubectl("delete deployment app --cascade=orphan")
			s.Create(&appsv1.Deployment{ObjectMeta: s.Meta("app"), Spec: spec})

			guard.AwaitOutcome(v1alpha1.OutcomeUndone)
			upgrade.ExpectUndone(spec)
		})
	}
}

func removeByForce(s *stage.Stage, guard stage.Guard) {
	s.T.Helper()
	s.Delete(guard.Object())
	s.MustKubectl(`patch rolloutguard app --type=merge --patch={"metadata":{"finalizers":null}}`)
	guard.AwaitGone()
}

func TestGuardThatIsRemovedByForceDuringAnUndo(t *testing.T) {
	s := newStage(t)
	upgrade, guard, release := heldMidUndo(s)
	spec := upgrade.Get().Spec

	removeByForce(s, guard)
	release()

	s.AwaitLeader("v1")
	upgrade.ExpectUndone(spec)
	s.Eventually(s.MustKubectl).WithArguments("get rolloutguards --output=name").Should(BeEmpty())
}

// Without history, the Deployment deletes the old ReplicaSet as soon as that is its own again.
func TestGuardThatIsRemovedByForceDuringAProbationWithoutHistory(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife(), stage.Args("--crash-after=15s"))
	upgrade.Edit(func(spec *appsv1.DeploymentSpec) { spec.RevisionHistoryLimit = new(int32) })
	spec, guard := upgrade.Get().Spec, upgrade.Guard(stage.VerifyTimeout("1h"))
	guard.AwaitStep(v1alpha1.StepProbation)

	removeByForce(s, guard)

	s.AwaitLeader("v1")
	upgrade.ExpectUndone(spec)
}

func TestGuardThatIsReplacedByForceWhileASuccessorIsVerified(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, onLease(stage.Liveness), neverReadyLeader())
	spec, guard := upgrade.Get().Spec, upgrade.Guard(stage.NamingLock(v1alpha1.LockLease), stage.VerifyTimeout("1h"))
	guard.AwaitStep(v1alpha1.StepVerify)

	removeByForce(s, guard)
	upgrade.Guard(quickVerify())

	s.Eventually(s.ReleasesThatLed).Should(HaveExactElements("v1", "v2", "v1"))
	s.AwaitLeader("v1")
	upgrade.ExpectUndone(spec)
}

func TestFailedLeaderKeepsItsLockUntilItHasEnded(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife(), stage.Args("--leading=live", "--linger=1h"), stage.GracePeriod(25))
	guard := upgrade.Guard(quickVerify())
	guard.AwaitStep(v1alpha1.StepVerify)
	// The holder may be a waiter that took the lock just as it was restarted. Its term then ends at once, and it keeps the lock for its grace period.
	s.Eventually(s.ReleasesThatLed).Should(ContainElement("v2"))

	s.AwaitLeader("v1")

	pods := s.MustKubectl("get pods --output=name")
	for _, term := range s.Terms() {
		if term.Release == "v2" {
			s.Expect(pods).NotTo(ContainSubstring(term.Pod), "two releases ran as the leader")
		}
	}
}

func TestSuccessorThatIsRefusedOnceTheHolderIsGoneNeedsAttention(t *testing.T) {
	s := newStage(t)
	guard := s.StuckUpgrade(1, forLife(), neverReadyLeader()).Guard(stage.VerifyTimeout("1h"))
	guard.AwaitStep(v1alpha1.StepVerify)
	successor := s.AwaitHolder("v2", func(*corev1.Pod) bool { return true })

	s.MustKubectl("label namespace " + s.Namespace + " pod-security.kubernetes.io/enforce=restricted")
	s.Eventually(func() error {
		_, err := s.Kubectl("", "run", "probe", "--image=probe", "--dry-run=server")
		return err
	}).Should(MatchError(ContainSubstring("PodSecurity")))
	s.Delete(successor)

	s.Expect(guard.AwaitCondition(v1alpha1.ConditionNeedsAttention, metav1.ConditionTrue, v1alpha1.ReasonRemedyFailed)).To(ContainSubstring("refuses the pods"))
}
