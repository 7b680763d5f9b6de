package scenarios

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// expectRefusal checks that the guardian names one veto, gives this advice, and leaves things be.
func expectRefusal(
	s *stage.Stage, guard stage.Guard, kind v1alpha1.FindingType, veto v1alpha1.VetoReason, advice string,
) v1alpha1.Finding {
	s.T.Helper()
	finding := guard.AwaitFinding(kind, veto)
	s.Expect(finding.Message).To(ContainSubstring(advice))
	guard.AwaitCondition(v1alpha1.ConditionStuck, metav1.ConditionTrue, string(kind))
	s.Eventually(s.Events("RolloutGuard", guard.Name)).Should(ContainElement(string(veto)))
	s.ExpectNoChanges()
	s.Expect(guard.Status().Remedy).To(BeNil())
	return finding
}

// obedient returns a healthy StatefulSet whose members can be made to fail.
func obedient(s *stage.Stage, replicas int32, options ...stage.SetOption) stage.StatefulSet {
	s.T.Helper()
	s.LetMembersSeeEachOther()
	return s.StatefulSet(replicas, append(options, stage.Running(stage.Args("--obey")))...).AwaitRolledOut()
}

// crashingBeforeAFix returns a StatefulSet whose only pod crash-loops on a template since replaced.
func crashingBeforeAFix(s *stage.Stage, options ...stage.SetOption) stage.StatefulSet {
	s.T.Helper()
	zk := s.StatefulSet(1, append(options, stage.Running(stage.Crashing()))...)
	broken := s.AwaitPod("zk-0", stage.CrashLooping)
	zk.Apply(stage.Release("fixed"))
	s.ExpectKept(broken)
	return zk
}

func TestTemplateStillBroken(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(2).AwaitRolledOut()
	zk.Apply(stage.BadImage())
	s.AwaitPod("zk-1", stage.CannotPull)

	guard := zk.Guard()

	finding := expectRefusal(s, guard, v1alpha1.FindingFailingRevision, v1alpha1.VetoNewRevisionBroken, "Deleting the pod would not help")
	s.Expect(finding.Message).To(ContainSubstring(`zk-1 cannot pull image "fixtures.invalid/member:typo"`))
	guard.AwaitCondition(v1alpha1.ConditionNeedsAttention, metav1.ConditionTrue, "NewRevisionBroken")
	guard.ExpectQuiet()
}

func TestPodOnTheTargetRevisionAlreadyFailing(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		bad   stage.Template
		state stage.PodState
	}{
		"crashing":    {stage.Crashing(), stage.CrashLooping},
		"never ready": {stage.NeverReady(), stage.RunningUnready},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			zk := obedient(s, 2)
			zk.Apply(tc.bad)
			s.AwaitPod("zk-1", tc.state)
			s.Order("zk-0", "crash")
			s.AwaitPod("zk-0", stage.CrashLooping)

			expectRefusal(s, zk.Guard(), v1alpha1.FindingStaleRevision, v1alpha1.VetoNewRevisionBroken, "Pod zk-1 is already on the target revision")
		})
	}
}

func TestBelowThePartition(t *testing.T) {
	s := newStage(t)
	zk := crashingBeforeAFix(s, stage.Partition(1))

	expectRefusal(s, zk.Guard(), v1alpha1.FindingStaleRevision, v1alpha1.VetoSameRevision, "rollingUpdate.partition to 0")

	zk.Edit(stage.Partition(0))
	zk.AwaitRolledOut()
	s.ExpectChanges("evict zk-0")
}

func TestRollingUpdateWithoutItsBlock(t *testing.T) {
	s := newStage(t)
	zk := obedient(s, 2, stage.Strategy(appsv1.RollingUpdateStatefulSetStrategyType))
	s.Order("zk-0", "crash")
	s.AwaitPod("zk-0", stage.CrashLooping)
	zk.Apply(stage.Release("fixed"))

	expectRefusal(s, zk.Guard(), v1alpha1.FindingStaleRevision, v1alpha1.VetoSameRevision, "no rollingUpdate block")

	zk.Edit(stage.Partition(0))
	zk.AwaitRolledOut()
	s.ExpectChanges("evict zk-0")
}

func TestOnDelete(t *testing.T) {
	s := newStage(t)
	guard := crashingBeforeAFix(s, stage.Strategy(appsv1.OnDeleteStatefulSetStrategyType)).Guard()

	finding := expectRefusal(s, guard, v1alpha1.FindingStaleRevision, v1alpha1.VetoOnDeleteStrategy, "Delete the pod when that is safe")

	guard.Approve(finding.ID)
	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	s.ExpectChanges("evict zk-0")
}

func TestSlowlyRecoveringMember(t *testing.T) {
	s := newStage(t)
	zk := obedient(s, 2)
	s.Order("zk-0", "unready")
	s.AwaitPod("zk-0", stage.RunningUnready)
	zk.Apply(stage.Release("next"))

	expectRefusal(s, zk.Guard(stage.UnreadyAfter("1s")), v1alpha1.FindingStaleRevision, v1alpha1.VetoMayBeRecovering, "recovering its data")

	s.Order("zk-0", "")
	zk.AwaitRolledOut()
	s.Expect(s.Changes()).To(BeEmpty())
}

func TestRunningPodOnAnAbandonedRevisionIsGivenTime(t *testing.T) {
	t.Parallel()
	slowStart := func(spec *corev1.PodSpec) { spec.Containers[0].StartupProbe = stage.Probe("/ready", 3600) }
	for name, tc := range map[string]struct {
		bad          []stage.Template
		unreadyAfter v1alpha1.Duration
	}{
		"inside unreadyAfter":       {[]stage.Template{stage.NeverReady()}, "1h"},
		"inside its startup budget": {[]stage.Template{stage.NeverReady(), slowStart}, "1s"},
		"in a long init container":  {[]stage.Template{stage.Init("--unready")}, "1h"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			// With one replica, Kubernetes 1.25 at times counts the rollout as complete while it sees no pod.
			zk := s.StatefulSet(2).AwaitRolledOut()
			zk.Apply(tc.bad...)
			s.AwaitPod("zk-1", stage.RunningUnready)
			zk.Apply()

			guard := zk.Guard(stage.UnreadyAfter(tc.unreadyAfter))

			expectRefusal(s, guard, v1alpha1.FindingStaleRevision, v1alpha1.VetoMayBeRecovering, "may still become Ready")
			guard.AwaitCondition(v1alpha1.ConditionNeedsAttention, metav1.ConditionFalse, v1alpha1.ReasonNothingToDo)
		})
	}
}

func TestReadyInsideMinReadySeconds(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1, stage.MinReady(3600))
	pod := s.AwaitPod("zk-0", stage.Ready)
	zk.Apply(stage.Release("next"))

	guard := zk.Guard(stage.StuckAfter("0s"), stage.UnreadyAfter("0s"))

	s.Expect(guard.AwaitCondition(v1alpha1.ConditionStuck, metav1.ConditionFalse, v1alpha1.ReasonWaitingForMinReady)).
		To(ContainSubstring("nothing to do"))
	s.ExpectKept(pod)
	s.Expect(s.Changes()).To(BeEmpty())
}

func TestReadyNowWithAnOldCrash(t *testing.T) {
	s := newStage(t)
	s.LetMembersSeeEachOther()
	// minReadySeconds keeps the controller itself from replacing the pod.
	zk := s.StatefulSet(1, stage.MinReady(3600), stage.Running(stage.Args("--obey")))
	s.AwaitPod("zk-0", stage.Ready)
	s.Order("zk-0", "crash")
	s.AwaitPod("zk-0", stage.CrashLooping)
	s.Order("zk-0", "")
	pod := s.AwaitPod("zk-0", stage.Ready)
	s.Expect(pod.Status.ContainerStatuses[0].LastTerminationState.Terminated).NotTo(BeNil())
	zk.Apply(stage.Release("next"))

	guard := zk.Guard(stage.StuckAfter("0s"), stage.UnreadyAfter("0s"))

	guard.AwaitCondition(v1alpha1.ConditionStuck, metav1.ConditionFalse, v1alpha1.ReasonWaitingForMinReady)
	s.ExpectKept(pod)
	s.Expect(s.Changes()).To(BeEmpty())
}

func TestQuorumColdStart(t *testing.T) {
	s := newStage(t)
	s.LetMembersSeeEachOther()
	zk := s.StatefulSet(3, stage.Running(stage.Args("--quorum=2")))
	s.AwaitPod("zk-0", stage.RunningUnready)
	guard := zk.Guard(stage.UnreadyAfter("1s"))

	finding := expectRefusal(s, guard, v1alpha1.FindingFailingRevision, v1alpha1.VetoSameRevision, "podManagementPolicy Parallel")

	zk.Apply(stage.Args("--quorum=2"), stage.Release("next"))
	expectRefusal(s, guard, v1alpha1.FindingStaleRevision, v1alpha1.VetoMayBeRecovering, "waiting for its peers")

	s.RunAdvice(finding.Message)
	s.StatefulSet(3, stage.Parallel, stage.Running(stage.Args("--quorum=2"))).AwaitRolledOut()
}

func TestPodOnAnUnreachableNode(t *testing.T) {
	s := newStage(t)
	node := s.AddNode("lost", nil)
	zk := s.StatefulSet(1, stage.Running(s.OnOwnNodes(), stage.BadImage()))
	s.AwaitPod("zk-0", stage.CannotPull)
	zk.Apply(s.OnOwnNodes())
	guard := zk.Guard(stage.Suspended(true))

	node.Stop()
	guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoNodeUnreachable, v1alpha1.VetoSuspended)
	guard.Edit(stage.Suspended(false))

	finding := expectRefusal(s, guard, v1alpha1.FindingStaleRevision, v1alpha1.VetoNodeUnreachable, "Bring the node back")
	guard.Approve(finding.ID)
	s.ExpectNoChanges()
}

func TestWorkloadWithoutAGuard(t *testing.T) {
	s := newStage(t)
	broken := s.StatefulSet(1).BreakAndRevert("zk-0")

	// Neither a guard of another name nor one of another kind reaches it.
	impatient := stage.StuckAfter("0s")
	s.Guard("other-name", v1alpha1.TargetReference{Kind: v1alpha1.KindStatefulSet, Name: "z"}, impatient).Status()
	s.Guard("other-kind", v1alpha1.TargetReference{Kind: v1alpha1.KindDeployment, Name: "zk"}, impatient).Status()

	s.ExpectKept(broken)
	s.Expect(s.Changes()).To(BeEmpty())
}

// A quota on ControllerRevisions keeps the StatefulSet controller from taking in a new template,
// so its status goes on naming a target revision that the user has already left.
func TestStatusNotCaughtUp(t *testing.T) {
	s := newStage(t)
	zk := crashingBeforeAFix(s)
	quota := &corev1.ResourceQuota{ObjectMeta: s.Meta("revisions"), Spec: corev1.ResourceQuotaSpec{
		Hard: corev1.ResourceList{"count/controllerrevisions.apps": resource.MustParse("0")},
	}}
	s.Create(quota)
	s.Eventually(func() error {
		_, err := s.Kubectl("{\"apiVersion\": \"apps/v1\", \"kind\": \"ControllerRevision\", \"metadata\": {\"name\": \"probe\"}, \"data\": {}, \"revision\": 1}",
			"create", "--filename=-", "--dry-run=server")
		return err
	}).Should(MatchError(ContainSubstring("quota")))
	set := zk.Object()
	s.Edit(set, func() { stage.Running(stage.Release("later"))(set) })

	expectRefusal(s, zk.Guard(), v1alpha1.FindingStaleRevision, v1alpha1.VetoStatusOutdated, "has not yet processed")

	s.Delete(quota)
	zk.Edit(stage.MinReady(1)) // Cuts the controller's back-off short.
	zk.AwaitRolledOut()
	s.ExpectChanges("evict zk-0")
}

func TestFailingDeploymentIsOnlyReported(t *testing.T) {
	s := newStage(t)
	web := s.Deployment(1).AwaitRolledOut()
	web.Apply(stage.BadImage())

	expectRefusal(s, web.Guard(), v1alpha1.FindingFailingRevision, v1alpha1.VetoNewRevisionBroken, "Deleting the pod would not help")
}
