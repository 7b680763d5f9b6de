package scenarios

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func neverReadyLeader() stage.Template { return stage.Args("--leading=live") }

func quickVerify() stage.GuardOption { return stage.VerifyTimeout("10s") }

func TestFailedSuccessorIsUndone(t *testing.T) {
	t.Parallel()
	betweenKills := stage.Args("--leading=ready-but-dead")
	asIs := func(*appsv1.DeploymentSpec) {}
	noHistory := func(spec *appsv1.DeploymentSpec) { spec.RevisionHistoryLimit = new(int32) }
	noSurge := func(spec *appsv1.DeploymentSpec) {
		spec.Replicas = new(int32(2))
		spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromInt32(1))}
	}
	for name, tc := range slice.Third(map[string]struct {
		template templates
		spec     func(*appsv1.DeploymentSpec)
		v2       stage.Template
		guard    stage.GuardOption
	}{
		"never Ready":                     {forLife(), asIs, neverReadyLeader(), discovering},
		"never Ready, on a Lease":         {onLease(stage.Liveness), asIs, neverReadyLeader(), stage.NamingLock(v1alpha1.LockLease)},
		"Ready between liveness kills":    {forLife(stage.Liveness), asIs, betweenKills, discovering},
		"maxSurge 0":                      {forLife(), noSurge, neverReadyLeader(), discovering},
		"no history":                      {forLife(), noHistory, neverReadyLeader(), discovering},
		"no history, Ready between kills": {forLife(stage.Liveness), noHistory, betweenKills, discovering},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			s.LetOperatorsLead()
			app := s.Deployment(1, tc.template...)
			s.AwaitLeader("v1")
			app.Edit(tc.spec)
			app.UpgradeUntilStuck(tc.template, tc.v2)
			spec := app.Get().Spec

			guard := app.Guard(tc.guard, quickVerify())

			guard.AwaitHistory(v1alpha1.OutcomeUndone)
			leader := app.ExpectUndone(spec)
			s.Expect(s.ReleasesThatLed()).To(HaveExactElements("v1", "v2", "v1"))
			s.Eventually(s.Events("Deployment", "app")).Should(ContainElements("RemedyStarted", "UndoStarted", "RemedyUndone"))
			app.AwaitPodOf("v2", stage.RunningUnready)
			guard.AwaitFinding(v1alpha1.FindingLeaderLock, v1alpha1.VetoAttemptsExhausted)
			s.ExpectKept(leader)
		})
	}
}

// heldMidUndo returns a Recreate whose undo waits for the failed successor to go, until release.
func heldMidUndo(s *stage.Stage) (upgrade stage.Upgrade, guard stage.Guard, release func()) {
	s.T.Helper()
	upgrade, guard, successor := leading(s, neverReadyLeader())
	s.Edit(successor, func() { successor.Finalizers = []string{"fixtures.invalid/hold"} })
	s.Eventually(func() (*corev1.Pod, error) { return s.Pod(successor.Name) }).Should(HaveField("DeletionTimestamp", Not(BeNil())))
	return upgrade, guard, func() { s.Edit(successor, func() { successor.Finalizers = nil }) }
}

func TestOwnersChangesDuringAnUndoAreKept(t *testing.T) {
	t.Parallel()
	for name, change := range slice.Third(map[string]func(*stage.Stage, stage.Upgrade){
		"replicas": func(s *stage.Stage, _ stage.Upgrade) { s.MustKubectl("scale deployment app --replicas=3") },
		"no history": func(_ *stage.Stage, upgrade stage.Upgrade) {
			upgrade.Edit(func(spec *appsv1.DeploymentSpec) { spec.RevisionHistoryLimit = new(int32) })
		},
		"a pause": func(s *stage.Stage, _ stage.Upgrade) { s.MustKubectl("rollout pause deployment app") },
		"a server-side apply": func(s *stage.Stage, upgrade stage.Upgrade) {
			manifest := strings.Replace(upgrade.Manifest(), "maxSurge: 25%", "maxSurge: 2", 1)
			s.Expect(s.Kubectl(manifest, "apply", "--server-side", "--force-conflicts", "--filename=-")).Error().NotTo(HaveOccurred())
			s.Expect(upgrade.Get()).To(HaveField("Spec.Strategy.RollingUpdate.MaxSurge.IntVal", BeEquivalentTo(2)))
		},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			upgrade, guard, release := heldMidUndo(s)

			change(s, upgrade)
			want := upgrade.Get().Spec
			release()

			guard.AwaitHistory(v1alpha1.OutcomeUndone)
			upgrade.ExpectUndone(want)
		})
	}
}

func TestRollbackDuringAnUndo(t *testing.T) {
	s := newStage(t)
	upgrade, guard, release := heldMidUndo(s)

	s.MustKubectl("rollout undo deployment app")
	guard.AwaitHistory(v1alpha1.OutcomeCancelled)
	release()

	guard.AwaitOutcome(v1alpha1.OutcomeSucceeded)
	upgrade.AwaitRolledOut().ExpectUndone(upgrade.Get().Spec)
}

func TestDeploymentThatIsDeletedDuringAnUndo(t *testing.T) {
	s := newStage(t)
	upgrade, guard, release := heldMidUndo(s)

	s.Delete(upgrade.Object())
	release()

	guard.AwaitHistory(v1alpha1.OutcomeCancelled)
	s.Eventually(upgrade.ReplicaSets).Should(BeEmpty())
}

// Deleting the failed holder each time that it wins would never let such a pod have the lock.
func TestUndoWithSeveralReplicasAndASlowOldPod(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(3, onLease(stage.Args("--start-after=15s")), neverReadyLeader(), stage.Args("--start-after=0s"))
	spec := upgrade.Get().Spec

	upgrade.Guard(quickVerify()).AwaitHistory(v1alpha1.OutcomeUndone)

	upgrade.ExpectUndone(spec)
	s.Expect(s.ReleasesThatLed()).To(HaveExactElements("v1", "v2", "v1"))
}

func TestSuccessorThatOptsOutIsNotRemovedByTheUndo(t *testing.T) {
	s := newStage(t)
	upgrade, guard, successor := leading(s, neverReadyLeader())

	s.MustKubectl("label pod " + successor.Name + " rollout-guardian.io/enabled=false")

	s.Expect(guard.AwaitCondition(v1alpha1.ConditionNeedsAttention, metav1.ConditionTrue, v1alpha1.ReasonRemedyFailed)).To(ContainSubstring("has opted out"))
	s.ExpectKept(successor)

	s.MustKubectl("label pod " + successor.Name + " rollout-guardian.io/enabled-")
	guard.AwaitHistory(v1alpha1.OutcomeUndone)
	upgrade.ExpectUndone(upgrade.Get().Spec)
}

func TestReplicasChangeWhileASuccessorIsVerified(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife(), neverReadyLeader())
	guard := upgrade.Guard(quickVerify())
	guard.AwaitStep(v1alpha1.StepVerify)
	want := upgrade.Get().Spec
	want.Replicas = new(int32(3))

	s.MustKubectl("scale deployment app --replicas=3")

	guard.AwaitHistory(v1alpha1.OutcomeUndone)
	upgrade.ExpectUndone(want)
	s.Eventually(upgrade.Get).Should(HaveField("Status.UpdatedReplicas", BeEquivalentTo(1)), "the controller must resume the rollout")
}

func TestGuardThatIsStoppedMidwayStillUndoes(t *testing.T) {
	t.Parallel()
	for name, stop := range slice.Third(map[string]func(*stage.Stage, stage.Guard){
		"suspended": func(_ *stage.Stage, guard stage.Guard) {
			guard.Edit(stage.Suspended(true))
			guard.AwaitHistory(v1alpha1.OutcomeUndone)
		},
		"deleted": func(s *stage.Stage, guard stage.Guard) {
			s.Delete(guard.Object())
			guard.AwaitGone()
		},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			upgrade := s.StuckUpgrade(1, forLife(), neverReadyLeader())
			spec := upgrade.Get().Spec
			guard := upgrade.Guard(quickVerify())
			guard.AwaitStep(v1alpha1.StepVerify)

			stop(s, guard)

			upgrade.ExpectUndone(spec)
		})
	}
}

func TestNewTemplateDuringAnUndo(t *testing.T) {
	s := newStage(t)
	upgrade, guard, release := heldMidUndo(s)

	upgrade.Apply(forLife(stage.Release("v3"))...)
	want := upgrade.Get().Spec
	upgrade.AwaitPodOf("v3", stage.RunningUnready)
	release()

	guard.AwaitOutcome(v1alpha1.OutcomeSucceeded)
	upgrade.AwaitRolledOut().ExpectNoTrace(want)
	s.AwaitLeader("v3")
}

func TestUndoneRevisionIsTriedAgainOnlyWithApproval(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife(), neverReadyLeader())
	guard := upgrade.Guard(stage.VerifyTimeout("5s"))
	guard.AwaitHistory(v1alpha1.OutcomeUndone)
	upgrade.AwaitPodOf("v2", stage.RunningUnready)
	finding := guard.AwaitFinding(v1alpha1.FindingLeaderLock, v1alpha1.VetoAttemptsExhausted)
	guard.AwaitCondition(v1alpha1.ConditionNeedsAttention, metav1.ConditionTrue, "AttemptsExhausted")
	s.ExpectKept(s.AwaitLeader("v1"))

	guard.Approve(finding.ID)

	guard.AwaitHistory(v1alpha1.OutcomeUndone, v1alpha1.OutcomeUndone)
}

func TestUndoneRevisionThatTakesTheLockLaterIsUndoneAgain(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife(), neverReadyLeader())
	spec := upgrade.Get().Spec
	guard := upgrade.Guard(stage.VerifyTimeout("5s"))
	guard.AwaitHistory(v1alpha1.OutcomeUndone)
	upgrade.AwaitPodOf("v2", stage.RunningUnready)

	// As when the leader's node is drained, and its replacement is slower than the waiter.
	s.MustKubectl("scale replicaset " + ownerOf(upgrade.Old) + " --replicas=0")

	guard.AwaitHistory(v1alpha1.OutcomeUndone, v1alpha1.OutcomeUndone)
	upgrade.ExpectUndone(spec)
	s.Expect(s.ReleasesThatLed()).To(HaveExactElements("v1", "v2", "v1", "v2", "v1"))
}
