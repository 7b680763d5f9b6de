package scenarios

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func TestWaitersOwnLogProvesTheWaitForALease(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, onLease(stage.Args("--log-election")))

	guard := upgrade.Guard()
	expectRefusal(s, guard, v1alpha1.FindingLeaderLock, v1alpha1.VetoLockWaitUnproven, "evidence set to Extended")

	guard.Edit(stage.Proactive)

	record := guard.AwaitHistory(v1alpha1.OutcomeSucceeded)

	s.Expect(record).To(And(HaveField("Waived", BeEmpty()), HaveField("Evidence.Unwatched", true)))
	s.AwaitLeader("v2")
}

func TestBadReleaseThatAlsoAsksForTheLease(t *testing.T) {
	t.Parallel()
	for name, v2 := range map[string]stage.Template{
		"has a new probe":  container(func(c *corev1.Container) { c.ReadinessProbe.HTTPGet.Path = "/readyz" }),
		"exits on its own": stage.Args("--waiting=live", "--give-up=3s"),
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			upgrade := s.StuckUpgrade(1, onLease(stage.Args("--log-election", "--waiting=ready")), v2)
			upgrade.AwaitPodOf("v2", func(pod *corev1.Pod) bool { return name == "has a new probe" || stage.Restarted(pod) })
			expectRefusal(s, upgrade.Guard(stage.Proactive), v1alpha1.FindingLeaderLock, v1alpha1.VetoLockWaitUnproven, "may be an ordinary bad release")
		})
	}
}

func TestIdentityWithAnySuffixNamesItsPod(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(3, onLease(stage.Args("--identity-suffix=-external-manager")))
	upgrade.Guard().AwaitHistory(v1alpha1.OutcomeSucceeded)
	s.AwaitLeader("v2")
}

func TestLeaseOfANeighbourWithALongerName(t *testing.T) {
	s := newStage(t)
	app, old := badRelease(s)
	neighbour := &corev1.Pod{ObjectMeta: s.Meta(old.Name + "-backup"), Spec: stage.PodTemplate("backup", templates{stage.OnNode("nowhere")}).Spec}
	s.Create(neighbour, lease(s.Namespace, neighbour.Name+"-manager"))
	expectNotTheLock(s, app, old, v1alpha1.VetoSameRevision, stage.NamingLock(v1alpha1.LockLease))
}
