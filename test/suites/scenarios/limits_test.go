package scenarios

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// These scenarios are about limits and settings that must not start afresh.

func TestEveryRewriteOfAConfigMapDoesNotBuyAnEviction(t *testing.T) {
	s := newStage(t)
	settings := s.BadSettings()
	zk := s.StatefulSet(1, stage.Running(stage.CopiesSettings))
	s.ExpectKept(s.AwaitPod("zk-0", stage.CrashLooping))
	guard := zk.Guard(stage.Proactive, stage.VerifyTimeout("5s"), func(spec *v1alpha1.RolloutGuardSpec) { spec.MaxAttempts = new(int32(1)) })
	settings.SetMode("first")
	guard.AwaitHistory(v1alpha1.OutcomeFailed)

	settings.SetMode("second")

	guard.AwaitFinding(v1alpha1.FindingOutdatedPod, v1alpha1.VetoAttemptsExhausted)
	s.ExpectChanges("evict zk-0")
}

func TestAFewSecondsOfReadinessAreNoSuccess(t *testing.T) {
	s := newStage(t)
	settings := s.BadSettings()
	zk := s.StatefulSet(1, stage.Running(stage.CopiesSettings, stage.Args("--exit=1", "--after=10s")))
	s.ExpectKept(s.AwaitPod("zk-0", stage.CrashLooping))
	settings.SetMode("good")

	zk.Guard(stage.Proactive, stage.VerifyTimeout("20s")).AwaitHistory(v1alpha1.OutcomeFailed)
}

// repairedByItsLabel returns a StatefulSet whose generated guard has repaired it once.
func repairedByItsLabel(s *stage.Stage) (stage.StatefulSet, stage.Guard) {
	s.T.Helper()
	zk := s.StatefulSet(1)
	zk.BreakAndRevert("zk-0")
	s.MustKubectl("label statefulset zk rollout-guardian.io/enabled=true rollout-guardian.io/profile=quick")
	guard := s.AwaitGuard("statefulset-zk")
	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	s.Eventually(guard.Status).Should(HaveField("Archive", HaveValue(HaveField("Incidents", HaveLen(1)))))
	return zk, guard
}

func TestLabelThatASyncDropsForAMoment(t *testing.T) {
	s := newStage(t)
	zk, guard := repairedByItsLabel(s)
	guard.Edit(stage.Suspended(true))
	broken := zk.BreakAndRevert("zk-0")

	s.MustKubectl("label statefulset zk rollout-guardian.io/enabled-")
	guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonOptedOut)
	s.Eventually(guard.Get).Should(HaveField("Annotations", HaveKey(v1alpha1.AnnotationOptedOut)))
	s.MustKubectl("label statefulset zk rollout-guardian.io/enabled=true")

	guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoSuspended)
	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	s.ExpectKept(broken)
}

func TestGuardThatIsOptedOutDoesNothingAndGoesAfterADay(t *testing.T) {
	s := newStage(t)
	zk, guard := repairedByItsLabel(s)
	s.MustKubectl("label statefulset zk rollout-guardian.io/enabled-")
	s.Eventually(guard.Get).Should(HaveField("Annotations", HaveKey(v1alpha1.AnnotationOptedOut)))

	s.ExpectKept(zk.BreakAndRevert("zk-0"))
	s.Expect(guard.Status().Findings).To(BeEmpty())

	s.MustKubectl("annotate --overwrite rolloutguard statefulset-zk " + v1alpha1.AnnotationOptedOut + "=2020-01-01T00:00:00Z")
	guard.AwaitGone()
}

func TestWrittenGuardTakesOverFromTheGeneratedOne(t *testing.T) {
	s := newStage(t)
	zk, generated := repairedByItsLabel(s)
	generated.Edit(stage.Suspended(true))
	zk.BreakAndRevert("zk-0")

	written := zk.Guard()

	written.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoSuspended)
	generated.Edit(stage.Suspended(false))
	generated.AwaitGone()
	written.AwaitHistory(v1alpha1.OutcomeSucceeded, v1alpha1.OutcomeSucceeded)
	s.Eventually(written.Status).Should(HaveField("Archive", HaveValue(HaveField("Incidents", HaveLen(2)))))
}
