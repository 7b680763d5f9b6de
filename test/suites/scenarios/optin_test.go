package scenarios

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func awaitMode(s *stage.Stage, guard stage.Guard, mode v1alpha1.Mode) {
	s.T.Helper()
	s.Eventually(guard.Status).Should(HaveField("EffectivePolicy.Mode", mode))
}

func TestWorkloadLabels(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(0)

	s.MustKubectl("label statefulset zk rollout-guardian.io/enabled=true")
	guard := s.AwaitGuard("statefulset-zk")
	s.Expect(metav1.IsControlledBy(guard.Get(), zk.Get())).To(BeTrue())
	awaitMode(s, guard, v1alpha1.ModeEnforce)

	guard.Edit(stage.Suspended(true))
	s.MustKubectl("label statefulset zk rollout-guardian.io/profile=careful")
	awaitMode(s, guard, v1alpha1.ModeApprove)
	s.Expect(guard.Get().Spec.Suspend).To(BeTrue(), "a change of labels must not undo a person's suspend")

	s.MustKubectl("label statefulset zk rollout-guardian.io/mode=enFORCE")
	awaitMode(s, guard, v1alpha1.ModeEnforce)

	s.MustKubectl("label --overwrite statefulset zk rollout-guardian.io/mode=enforcing")
	awaitMode(s, guard, v1alpha1.ModeObserve)
	s.Eventually(s.Events("StatefulSet", "zk")).Should(ContainElements("GuardCreated", "InvalidLabel"))

	guard.Edit(stage.Suspended(false))
	s.MustKubectl("label statefulset zk rollout-guardian.io/enabled-")
	guard.AwaitGone()
}

func TestNamespaceLabelObservesUntilAModeIsGiven(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1)
	zk.BreakAndRevert("zk-0")

	s.MustKubectl("label namespace " + s.Namespace + " rollout-guardian.io/enabled=true rollout-guardian.io/profile=quick")
	guard := s.AwaitGuard("statefulset-zk")
	expectRefusal(s, guard, v1alpha1.FindingStaleRevision, v1alpha1.VetoObserveMode, "The mode is Observe")

	s.Deployment(0)
	later := s.AwaitGuard("deployment-app")
	s.MustKubectl("label deployment app rollout-guardian.io/enabled=false")
	later.AwaitGone()

	s.MustKubectl("label namespace " + s.Namespace + " rollout-guardian.io/mode=enforce")
	zk.AwaitRolledOut()
	s.ExpectChanges("evict zk-0")

	s.MustKubectl("label namespace " + s.Namespace + " rollout-guardian.io/enabled-")
	guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonOptedOut)
}

func TestUsersGuardWinsOverLabels(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(0)
	s.MustKubectl("label statefulset zk rollout-guardian.io/enabled=true rollout-guardian.io/mode=observe")
	generated := s.AwaitGuard("statefulset-zk")

	own := zk.Guard(stage.InMode(v1alpha1.ModeApprove))
	generated.AwaitGone()
	awaitMode(s, own, v1alpha1.ModeApprove)

	s.Delete(own.Object())
	s.AwaitGuard("statefulset-zk")
}

func TestLabelsLeaveAUsersGuardOfTheSameName(t *testing.T) {
	s := newStage(t)
	s.StatefulSet(0)
	theirs := s.Guard("statefulset-zk", v1alpha1.TargetReference{Kind: v1alpha1.KindDeployment, Name: "other"})
	theirs.Status()
	before := theirs.Get()

	s.MustKubectl("label statefulset zk rollout-guardian.io/enabled=true")
	s.Eventually(s.Events("StatefulSet", "zk")).Should(ContainElement("GuardNameTaken"))
	s.Expect(theirs.Get()).To(Equal(before))

	s.Delete(before)
	s.Eventually(func() string { return s.AwaitGuard("statefulset-zk").Get().Spec.TargetRef.Name }).Should(Equal("zk"))
}

func TestGeneratedGuardFollowsItsWorkload(t *testing.T) {
	s := newStage(t)
	s.StatefulSet(0)
	s.MustKubectl("label statefulset zk rollout-guardian.io/enabled=true")
	guard := s.AwaitGuard("statefulset-zk")
	first := guard.Get()

	s.Delete(first)
	s.Eventually(func() types.UID { return s.AwaitGuard(guard.Name).Get().UID }).ShouldNot(Equal(first.UID))

	// The usual way to resize a StatefulSet's volumes must not lift a suspension.
	guard.Edit(stage.Suspended(true))
	s.MustKubectl("delete statefulset zk --cascade=orphan")
	guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonTargetNotFound)
	again := s.StatefulSet(0, func(set *appsv1.StatefulSet) { set.Labels = map[string]string{v1alpha1.LabelEnabled: "true"} }).Get()
	s.Eventually(func() bool { return metav1.IsControlledBy(guard.Get(), again) }).Should(BeTrue())
	s.Expect(guard.Get().Spec.Suspend).To(BeTrue())

	s.MustKubectl("delete statefulset zk")
	guard.AwaitGone()
}
