package scenarios

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func TestStopAnnotationOnTheNamespace(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1)
	zk.BreakAndRevert("zk-0")
	s.Expect(s.Kubectl("", "annotate", "namespace", s.Namespace, v1alpha1.AnnotationStop+"=freeze\x1b[2J")).Error().NotTo(HaveOccurred())
	guard := zk.Guard()
	guard.Approve(expectRefusal(s, guard, v1alpha1.FindingStaleRevision, v1alpha1.VetoStopped, `("freeze\x1b[2J")`).ID)
	s.ExpectNoChanges()

	s.MustKubectl("annotate namespace " + s.Namespace + " " + v1alpha1.AnnotationStop + "-")

	zk.AwaitRolledOut()
	s.ExpectChanges("evict zk-0")
}

func TestRemedyWaitsForItsWindow(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1)
	zk.BreakAndRevert("zk-0")
	daily := func(opens time.Time, zone string) stage.GuardOption {
		return func(spec *v1alpha1.RolloutGuardSpec) {
			spec.AllowedWindows = []v1alpha1.Window{{Schedule: fmt.Sprintf("%d %d * * *", opens.Minute(), opens.Hour()), Duration: "1h", TimeZone: zone}}
		}
	}
	guard := zk.Guard(daily(time.Now().UTC(), "Mars/Olympus"))
	s.Expect(guard.AwaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonInvalidSpec)).To(ContainSubstring("such as Europe/Berlin"))
	guard.Edit(daily(time.Now().UTC(), "Asia/Tokyo"))
	expectRefusal(s, guard, v1alpha1.FindingStaleRevision, v1alpha1.VetoOutsideWindow, "The next opens at")
	guard.AwaitCondition(v1alpha1.ConditionNeedsAttention, metav1.ConditionFalse, v1alpha1.ReasonNothingToDo)

	opens := time.Now().Add(time.Minute).Truncate(time.Minute).UTC()
	guard.Edit(daily(opens, ""))

	s.Expect(guard.AwaitHistory(v1alpha1.OutcomeSucceeded).StartedAt.Time).To(BeTemporally(">=", opens))
}

func TestNamedSchedules(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1)
	zk.BreakAndRevert("zk-0")
	const manifest = `---
{apiVersion: rollout-guardian.io/v1alpha1, kind: RolloutGuard, metadata: {name: zk}, spec: {
  targetRef: {kind: StatefulSet, name: zk}, stuckAfter: 2s, allowedWindows: [{schedule: "%s", duration: %s}]}}`
	apply := func(schedule, duration string) (string, error) {
		return s.Kubectl(fmt.Sprintf(manifest, schedule, duration), "apply", "--filename=-")
	}
	s.Expect(apply("@every 1h", "1h")).Error().To(MatchError(ContainSubstring("@every names no time of day")))
	output, _ := s.Plugin(fmt.Sprintf(manifest, "@every 1h", "1h"), "scan -f -")
	s.Expect(output).To(ContainSubstring("@every names no time of day"))

	s.Expect(apply("@yearly", "1ms")).Error().NotTo(HaveOccurred())
	guard := s.AwaitGuard("zk")
	expectRefusal(s, guard, v1alpha1.FindingStaleRevision, v1alpha1.VetoOutsideWindow, "-01-01T00:00:00Z")
	s.Expect(s.AwaitScan(v1alpha1.FindingStaleRevision, "").BlockedBy).To(ConsistOf(HaveField("Reason", v1alpha1.VetoOutsideWindow)))

	s.Expect(apply("@daily", "25h")).Error().NotTo(HaveOccurred())
	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
}

func TestStormStopsRemediesInItsNamespace(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1)
	zk.BreakAndRevert("zk-0")
	neighbour := s.Guard("other", v1alpha1.TargetReference{Kind: v1alpha1.KindStatefulSet, Name: "other"})
	neighbour.Status()
	failed := neighbour.Get()
	for range 5 {
		failed.Status.History = append(failed.Status.History, v1alpha1.RemedyRecord{
			Intent:  v1alpha1.Intent{Type: v1alpha1.FindingStaleRevision, Since: metav1.Now(), StartedAt: metav1.Now()},
			Outcome: v1alpha1.OutcomeFailed, FinishedAt: metav1.Now(),
		})
	}
	s.Expect(s.Cluster.Client.Status().Update(t.Context(), failed)).To(Succeed())
	guard := zk.Guard()

	guard.Approve(expectRefusal(s, guard, v1alpha1.FindingStaleRevision, v1alpha1.VetoStorm, "common cause").ID)

	s.Expect(guard.AwaitHistory(v1alpha1.OutcomeSucceeded).Waived).To(ConsistOf(v1alpha1.VetoStorm))
}
