//go:build chaos

package faults

import (
	"context"
	"fmt"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// TestChaos plays incidents side by side, again and again, until enough faults have been injected.
func TestChaos(t *testing.T) {
	g := NewWithT(t)
	c, err := startChaos(t.Context())
	g.Expect(err).NotTo(HaveOccurred())
	disrupting, stop := context.WithCancel(t.Context())
	disrupted := make(chan error, 1)
	go func() { disrupted <- c.disrupt(disrupting) }()
	enough := func() bool {
		byKind, total := c.tally()
		return t.Failed() || total >= *faultsWanted && byKind["API server restart"]*byKind["kill"]*byKind["failover"]*byKind["lagging watch"] > 0
	}

	t.Run("of", func(t *testing.T) {
		for name, incident := range map[string]func(*stage.Stage){
			"evict":  func(s *stage.Stage) { stalePod(s, v1alpha1.ActionEvict) },
			"delete": func(s *stage.Stage) { stalePod(s, v1alpha1.ActionDelete) },
			"replaced": func(s *stage.Stage) {
				replacedOnTheWire(s, stage.OnStale(v1alpha1.ActionDelete))
				c.count("pod replaced")
			},
			"recovers": func(s *stage.Stage) {
				recoversOnTheWire(s, stage.OnStale(v1alpha1.ActionEvict))
				c.count("pod recovered")
			},
			"broken":   brokenTemplate,
			"for life": func(s *stage.Stage) { handover(s, v1alpha1.LockConfigMap, stage.Operator()) },
			"lease":    func(s *stage.Stage) { handover(s, v1alpha1.LockLease, stage.Operator("--lock=lease")) },
			"undo":     undo,
			"outdated": proactive("copied ConfigMap"),
			"leftover": proactive("unready surplus"),
			"room":     proactive("memory"),
		} {
			for i := range 2 {
				t.Run(fmt.Sprint(name, i), func(t *testing.T) {
					t.Parallel()
					for ok := true; ok; {
						ok = t.Run("", func(t *testing.T) { incident(stage.New(t, shared.Cluster)) }) && !enough()
					}
				})
			}
		}
	})

	stop()
	g.Expect(<-disrupted).To(Succeed())
	byKind, total := c.tally()
	t.Logf("%d faults with seed %d: %v", total, slice.Seed(), byKind)
}

// removed returns the pods that the audit log says the guardian removed, and fails on a repeat.
func removed(s *stage.Stage) (uids []types.UID) {
	s.T.Helper()
	writes, err := s.Cluster.Writes(s.Namespace)
	s.Expect(err).NotTo(HaveOccurred())
	for _, write := range writes {
		if write.ByGuardian && (write.Accepted || write.CutOff) && slices.Contains([]string{"pods", "pods/eviction"}, write.Resource) {
			s.Expect(uids).NotTo(ContainElement(write.PodUID), "pod %s was removed twice", write.Name)
			s.Expect(write.PodUID).NotTo(BeEmpty(), "pod %s was removed without a precondition", write.Name)
			uids = append(uids, write.PodUID)
		}
	}
	return uids
}

func expectNothingStranded(s *stage.Stage, guard stage.Guard) {
	s.T.Helper()
	s.Eventually(guard.Get).Should(And(HaveField("Status.Remedy", BeNil()), HaveField("Finalizers", BeEmpty())))
}

func stalePod(s *stage.Stage, action v1alpha1.Action) {
	zk := s.StatefulSet(2)
	guard := zk.Guard(stage.OnStale(action))
	var broken []types.UID
	for range 3 {
		zk.AwaitRolledOut().Apply(stage.BadImage())
		broken = append(broken, s.AwaitPod("zk-1", stage.CannotPull).UID)
		zk.Apply()
	}
	zk.AwaitRolledOut()
	expectNothingStranded(s, guard)
	s.Eventually(func() []types.UID { return removed(s) }).Should(ConsistOf(broken))
}

// A good pod that is unready for a while must not be replaced by one of a broken template.
func brokenTemplate(s *stage.Stage) {
	s.LetMembersSeeEachOther()
	zk := s.StatefulSet(2, stage.Running(stage.Args("--obey"))).AwaitRolledOut()
	guard := zk.Guard()
	zk.Apply(stage.BadImage())
	s.AwaitPod("zk-1", stage.CannotPull)
	s.Order("zk-0", "crash")
	guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoNewRevisionBroken)
	s.Consistently(func() []types.UID { return removed(s) }).Should(BeEmpty())
}

// Terms fails the test if two pods ever led at once.
func handover(s *stage.Stage, kind v1alpha1.LockKind, operator stage.Template) {
	upgrade := s.StuckUpgrade(1, []stage.Template{operator})
	guard := upgrade.Guard(stage.NamingLock(kind))
	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	s.AwaitLeader("v2")
	expectNothingStranded(s, guard)
	s.Expect(removed(s)).To(And(ContainElement(upgrade.Waiter.UID), Not(ContainElement(upgrade.Old.UID))))
	mayGo := Or(HavePrefix("delete "+upgrade.Waiter.GenerateName), HavePrefix("delete replicasets/app-preflight-"))
	s.Expect(s.Changes()).NotTo(ContainElement(And(HavePrefix("delete "), Not(mayGo))), "only waiters and the preflight may be deleted")
}

func undo(s *stage.Stage) {
	upgrade := s.StuckUpgrade(1, []stage.Template{stage.Operator()}, stage.Args("--leading=live"))
	spec := upgrade.Get().Spec
	guard := upgrade.Guard(stage.VerifyTimeout("8s"))
	guard.AwaitHistory(v1alpha1.OutcomeUndone)
	leader := upgrade.ExpectUndone(spec)
	expectNothingStranded(s, guard)
	s.Expect(removed(s)).NotTo(ContainElement(BeElementOf(upgrade.Old.UID, leader.UID)))
}

func proactive(deadlock string) func(*stage.Stage) {
	return func(s *stage.Stage) {
		stuck := stage.Deadlocks()[deadlock].Play(s)
		guard := stuck.Guard(stage.Proactive)
		s.ExpectRepaired(stuck, guard)
		expectNothingStranded(s, guard)
		s.Expect(removed(s)).NotTo(BeEmpty())
	}
}
