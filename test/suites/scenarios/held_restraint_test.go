package scenarios

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func TestRoomIsKeptWhileANodeIsOnItsWay(t *testing.T) {
	s := newStage(t)
	upgrade := s.HeldUpgrade(s.MostOfTheMemory(), stage.Unschedulable)
	s.Create(&corev1.Event{
		ObjectMeta: s.Meta("scale-up"), Reason: "TriggeredScaleUp", Type: corev1.EventTypeNormal, LastTimestamp: metav1.Now(),
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: s.Namespace, Name: upgrade.Waiter.Name, UID: upgrade.Waiter.UID},
	})
	guard := upgrade.Guard(stage.Proactive, stage.UnreadyAfter("2s"))
	s.Eventually(guard.Status).Should(HaveField("Next", "Wait for the node that the autoscaler may be adding"))
	s.ExpectKept(upgrade.Old)

	s.AddNode("new", nil)

	upgrade.AwaitRolledOut()
	s.Expect(s.Changes()).To(BeEmpty())
}

func TestRoomThatAnotherPendingPodWouldTake(t *testing.T) {
	s := newStage(t)
	template := s.MostOfTheMemory()
	upgrade := s.HeldUpgrade(template, stage.Unschedulable)
	rival := &corev1.Pod{ObjectMeta: s.Meta("rival"), Spec: stage.PodTemplate("rival", template).Spec}
	s.Create(rival)
	s.AwaitPod(rival.Name, stage.Unschedulable)

	guard := upgrade.Guard(stage.Proactive, stage.VerifyTimeout("20s"))

	expectRefusal(s, guard, v1alpha1.FindingHeldResource, v1alpha1.VetoNoWayBack, "pending pod, rival,")
	s.Delete(rival)
	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
}

func TestBadReleaseThatLogsTheSameWords(t *testing.T) {
	t.Parallel()
	says := func(line string) stage.Template {
		return container(func(c *corev1.Container) { c.Args = []string{"--release=v2", "--say=" + line, "--exit=1"} })
	}
	for name, tc := range slice.Third(map[string]struct {
		holding func(*stage.Stage) templates
		line    string
	}{
		"of another port":       {(*stage.Stage).UndeclaredPort, "listen tcp :9100: bind: address already in use"},
		"of a file elsewhere":   {(*stage.Stage).LockedFile, "cannot lock /var/run/app.pid: resource temporarily unavailable"},
		"with no port to share": {func(*stage.Stage) templates { return nil }, "listen tcp :8080: bind: address already in use"},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			upgrade := s.HeldUpgrade(tc.holding(s), stage.CrashLooping, says(tc.line))
			upgrade.Guard(stage.Proactive).AwaitCause(v1alpha1.FindingFailingRevision, "ContainerCrashed", tc.line)
			s.ExpectNoChanges()
		})
	}
}

func TestPortThatNoLogShowsNeedsApproval(t *testing.T) {
	s := newStage(t)
	upgrade := s.HeldUpgrade(s.UndeclaredPort(), stage.CrashLooping, container(func(c *corev1.Container) { c.Args = append([]string{"--quiet"}, c.Args...) }))
	guard := upgrade.Guard(stage.Proactive, stage.VerifyTimeout("20s"))

	finding := expectRefusal(s, guard, v1alpha1.FindingHeldResource, v1alpha1.VetoLockWaitUnproven, "probably holds")

	guard.Approve(finding.ID)
	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	upgrade.AwaitRolledOut()
}

func TestSuccessorThatGetsThePortAndStillFailsIsUndone(t *testing.T) {
	s := newStage(t)
	upgrade := s.HeldUpgrade(s.UndeclaredPort(), stage.CrashLooping, stage.Crashing())
	spec := upgrade.Get().Spec
	guard := upgrade.Guard(stage.Proactive)

	guard.AwaitHistory(v1alpha1.OutcomeUndone)

	old := upgrade.AwaitPodOf("", stage.Ready)
	upgrade.ExpectNoTrace(spec)
	guard.AwaitFinding(v1alpha1.FindingHeldResource, v1alpha1.VetoAttemptsExhausted)
	s.ExpectKept(old)
}
