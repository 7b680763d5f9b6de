package scenarios

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
	"github.com/rollout-guardian/rollout-guardian/test/harness/standin"
)

func recovered() OmegaMatcher { return HaveField("Ending", v1alpha1.EndingRecovered) }

// complete matches a pod's record once its Events have been added.
func complete() OmegaMatcher { return HaveField("Events", Not(BeEmpty())) }

func lastWords(text string) stage.Template {
	return func(spec *corev1.PodSpec) {
		stage.Args("--say="+text, "--exit=3")(spec)
		spec.Containers[0].TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	}
}

func TestEvidenceOutlivesThePod(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1).AwaitRolledOut()
	zk.Apply(lastWords("fatal: cannot open the log with password=hunter2 ``` @channel"))
	pod := s.AwaitPod("zk-0", stage.CrashLooping)
	zk.Apply()
	s.ExpectKept(pod)
	guard := zk.Guard(stage.InMode(v1alpha1.ModeApprove))
	guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoAwaitingApproval)

	s.MustPlugin("approve --yes zk")

	said := ContainSubstring("fatal: cannot open the log with password=***")
	entry := s.AwaitIncident(recovered(), HaveField("Pods", HaveExactElements(complete())))
	s.Expect(entry.Pods[0]).To(And(HaveField("UID", pod.UID), HaveField("Cause.Reason", v1alpha1.CauseContainerCrashed), HaveField("Unread", BeEmpty()),
		HaveField("Containers", HaveExactElements(And(
			HaveField("ExitCode", HaveValue(BeEquivalentTo(3))), HaveField("TerminationMessage", said), HaveField("Log", said))))))
	s.Expect(entry.Remedies).To(HaveExactElements(And(HaveField("Recovery", v1alpha1.RecoveryRecovered), HaveField("Approval.Manager", "kubectl-guard"))))
	if s.Cluster.Version.Minor() >= 28 && s.Cluster.Audited() {
		s.Expect(entry.Remedies[0].Approval.User).To(Equal("admin"))
	}
	s.Expect(s.MustPlugin("history statefulset/zk -o markdown")).To(And(
		MatchRegexp(`Found StaleRevision.* was approved.* started Evict for pod zk-0.* The workload recovered.* audit log`), said, Not(ContainSubstring("hunter2"))))

	// The next status is computed from the cache, which has no archive.
	archive := guard.Get().Status.Archive
	guard.Edit(stage.Suspended(true))
	s.Expect(guard.Status().Archive).To(Equal(archive))
}

func TestObserveRecordsWhatItWouldHaveDone(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1)
	pod := zk.BreakAndRevert("zk-0")
	s.MustKubectl("label statefulset zk team=payments")
	guard := zk.Guard(stage.InMode(v1alpha1.ModeObserve))
	s.Guard("idle", v1alpha1.TargetReference{Kind: v1alpha1.KindDeployment, Name: "none"}).Status()
	guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoObserveMode)
	s.Expect(s.MustPlugin("history")).To(MatchRegexp(`statefulset/zk \S+ \S+ StaleRevision Stuck would evict zk-0 1 incident, 1 open`))
	for flags, guards := range map[string][]string{"": {"idle", "zk"}, "--needs-attention": {"zk"}, "-l team=payments": {"zk"}, "-l !team": {"idle"}} {
		listed := slices.DeleteFunc(strings.Fields(s.MustPlugin("status "+flags)), func(word string) bool { return word != "idle" && word != "zk" })
		s.Expect(listed).To(Equal(guards), flags)
	}
	s.ExpectKept(pod)

	s.Delete(pod)

	entry := s.AwaitIncident(recovered())
	s.Expect(entry.Findings[0]).To(And(HaveField("Proposal", "evict zk-0"), HaveField("Cause.Reason", v1alpha1.CauseImagePullFailed),
		HaveField("ClosedAt", Not(BeNil()))))
	s.Expect(entry.StuckInsteadSeconds).To(And(BeNumerically(">=", 2), BeNumerically("<=", entry.StuckSeconds)))
	s.Expect(s.History("--since=1h -l team=payments").Totals).To(And(HaveField("WouldHaveActed", 1), HaveField("Repaired", 0)))
	s.Expect(s.History("--since=0s").Incidents).To(BeEmpty())
	s.Expect(s.MustPlugin("status --needs-attention")).To(Equal("Of 2 guards, none matches."))
	s.ExpectNoChanges()
}

func TestOneBadImageForAnotherIsNoRecovery(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1).AwaitRolledOut()
	zk.Apply(stage.BadImage())
	s.AwaitPod("zk-0", stage.CannotPull)
	zk.Apply(stage.BadImage(), stage.Release("v3"))
	guard := zk.Guard()

	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	s.AwaitIncident(HaveField("EndedAt", BeNil()), HaveField("Remedies", HaveExactElements(HaveField("Recovery", v1alpha1.RecoveryNotRecovered))))
	s.Expect(s.MustPlugin("history")).To(ContainSubstring("Stuck Evict did not help"))

	zk.Apply()

	entry := s.AwaitIncident(recovered(), HaveField("Pods", HaveLen(2)))
	s.Expect(entry.Remedies).To(HaveExactElements(HaveField("RecoveredAt", BeNil()), HaveField("Recovery", v1alpha1.RecoveryRecovered)))
}

func TestUndoKeepsTheFailedSuccessorsEvidence(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife(), neverReadyLeader())

	guard := upgrade.Guard(quickVerify())

	guard.AwaitHistory(v1alpha1.OutcomeUndone)
	s.AwaitLeader("v1")
	terms := s.Terms()
	// Other new pods may have led for a moment, before the failed one and during the undo.
	failed := slices.MaxFunc(terms[1:len(terms)-1], func(a, b stage.Term) int { return cmp.Compare(a.Until.Sub(a.From), b.Until.Sub(b.From)) }).Pod
	s.AwaitIncident(HaveField("Pods", HaveExactElements(
		HaveField("Name", upgrade.Waiter.Name), HaveField("Name", upgrade.Old.Name),
		And(HaveField("Name", failed), HaveField("Undo", true), complete(), HaveField("Unread", BeEmpty())))))
}

func TestLogThatNeverComesDoesNotStopARepair(t *testing.T) {
	s := newStage(t)
	s.AddNode("0", nil)
	zk := s.StatefulSet(1, stage.Running(s.OnOwnNodes(), lastWords("fatal: no quorum")))
	pod := s.AwaitPod("zk-0", stage.CrashLooping)
	s.Edit(pod, func() { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, standin.AnnotationHangLogs, "true") })
	zk.Apply(s.OnOwnNodes())

	zk.Guard().AwaitHistory(v1alpha1.OutcomeSucceeded)

	entry := s.AwaitIncident(HaveField("Pods", HaveExactElements(complete())))
	s.Expect(entry.Pods[0]).To(And(HaveField("Unread", ConsistOf("logs")),
		HaveField("Containers", HaveExactElements(HaveField("TerminationMessage", ContainSubstring("no quorum"))))))
}
