package scenarios

import (
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

type templates = []stage.Template

func forLife(more ...stage.Template) templates { return append(templates{stage.Operator()}, more...) }

func onLease(more ...stage.Template) templates {
	return append(templates{stage.Operator("--lock=lease")}, more...)
}

func discovering(*v1alpha1.RolloutGuardSpec) {}

func ownerOf(pod *corev1.Pod) string { return metav1.GetControllerOf(pod).Name }

func TestLeaderLockIsRepaired(t *testing.T) {
	t.Parallel()
	for name, tc := range slice.Third(map[string]struct {
		replicas   int32
		template   templates
		waiter     stage.PodState
		guard      stage.GuardOption
		freesLease bool
	}{
		"for life, with a liveness probe": {1, forLife(stage.Liveness), stage.Restarted, discovering, false},
		"for life, with readiness only":   {1, forLife(), stage.RunningUnready, discovering, false},
		"named Lease, short liveness":     {1, onLease(stage.Liveness), stage.Restarted, stage.NamingLock(v1alpha1.LockLease), true},
		"waiter exits by itself":          {1, forLife(stage.Args("--give-up=6s")), stage.Restarted, stage.NamingLock(v1alpha1.LockConfigMap), false},
		// These waiters live on, so on a busy machine they could see a short Lease expire before it is freed.
		// The holder exits at once, so the guardian may never see it terminating.
		"only the leader is ever Ready": {3, onLease(stage.Args("--lease-duration=90s")), stage.RunningUnready, discovering, true},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			upgrade := s.StuckUpgrade(tc.replicas, tc.template)
			upgrade.AwaitPodOf("v2", tc.waiter)
			before := upgrade.Get()
			s.AwaitScan(v1alpha1.FindingLeaderLock, "--stuck-after=2s")

			guard := upgrade.Guard(tc.guard)

			record := guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
			s.AwaitLeader("v2")
			s.Expect(record).To(And(HaveField("Type", v1alpha1.FindingLeaderLock), HaveField("Action", v1alpha1.ActionRecreate),
				HaveField("Pod", upgrade.Old.Name), HaveField("Evidence.Waiter", upgrade.Waiter.Name), HaveField("Evidence.Held", HaveSuffix(stage.LockName))))
			s.Expect(s.ReleasesThatLed()).To(HaveExactElements("v1", "v2"))
			s.Expect(upgrade.Get().Generation).To(Equal(before.Generation), "a repair must not touch the Deployment")
			s.Eventually(guard.Get).Should(HaveField("Finalizers", BeEmpty()))
			if s.Cluster.Audited() {
				changes := s.ChangesAfterPreflight()
				old := "patch replicasets/" + ownerOf(upgrade.Old) // It is labelled, scaled down, and loses the label in the end.
				s.Expect(append(changes[:3:3], changes[len(changes)-1])).To(HaveExactElements("delete "+upgrade.Waiter.Name, old, old, old))
				// A waiter that gets the lock by itself is not restarted.
				s.Expect(changes[3 : len(changes)-1]).NotTo(ContainElement(Not(Or(HavePrefix("delete "+ownerOf(upgrade.Waiter)), Equal("patch leases/"+stage.LockName)))))
				s.Expect(slices.Contains(changes, "patch leases/"+stage.LockName)).To(Equal(tc.freesLease))
			}
		})
	}
}

func TestAbandonedRevisionNeverGetsTheLock(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(3, forLife())
	upgrade.Apply(forLife(stage.Release("v3"))...)
	upgrade.AwaitPodOf("v3", stage.RunningUnready)
	s.ExpectKept(upgrade.Old, upgrade.Waiter)

	upgrade.Guard().AwaitHistory(v1alpha1.OutcomeSucceeded)

	s.Expect(s.ReleasesThatLed()).To(HaveExactElements("v1", "v3"))
	if s.Cluster.Audited() {
		s.Expect(s.ChangesAfterPreflight()[2:4]).To(HaveExactElements("patch replicasets/"+ownerOf(upgrade.Waiter), "patch replicasets/"+ownerOf(upgrade.Old)))
	}
}

func TestTerminatedLockHolderIsDeleted(t *testing.T) {
	t.Parallel()
	for name, tc := range slice.Third(map[string]struct {
		template    templates
		replacement stage.PodState
		changes     func(holder string) []string
	}{
		"for life, beside a Ready idler": {
			forLife(stage.Args("--waiting=ready")), stage.Ready, func(holder string) []string { return []string{"delete " + holder} },
		},
		"a Lease that nobody outlasts": {
			onLease(stage.Liveness), stage.Restarted, func(holder string) []string { return []string{"delete " + holder, "patch leases/" + stage.LockName} },
		},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			s.LetOperatorsLead()
			app := s.Deployment(1, tc.template...)
			holder := s.AwaitLeader("v1")
			s.Edit(holder, func() { holder.Spec.ActiveDeadlineSeconds = new(int64(1)) })
			s.AwaitPod(holder.Name, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })
			app.AwaitPodOf("", func(pod *corev1.Pod) bool { return pod.UID != holder.UID && tc.replacement(pod) })
			guard := app.Guard(func(spec *v1alpha1.RolloutGuardSpec) { spec.LeaderLock.Action = v1alpha1.ActionReport })
			expectRefusal(s, guard, v1alpha1.FindingTerminatedLockHolder, v1alpha1.VetoReportOnly, "has ended (DeadlineExceeded) but still holds")
			s.Expect(s.Terms()).To(HaveExactElements(HaveField("Until", Not(BeZero()))), "nobody may have led since")

			guard.Edit(func(spec *v1alpha1.RolloutGuardSpec) { spec.LeaderLock.Action = "" })

			s.Expect(guard.AwaitHistory(v1alpha1.OutcomeSucceeded).Action).To(Equal(v1alpha1.ActionDelete))
			s.AwaitLeader("v1")
			if s.Cluster.Audited() {
				// A Lease is freed once more for each waiter that is killed just as it takes it.
				changes := tc.changes(holder.Name)
				for range len(s.Terms()) - 2 {
					changes = append(changes, "patch leases/"+stage.LockName)
				}
				s.ExpectChanges(changes...)
			}
		})
	}
}

// lockedOutMembers returns a StatefulSet whose new pod zk-2 waits for the lock of old pod zk-0.
func lockedOutMembers(s *stage.Stage, template templates) stage.StatefulSet {
	s.T.Helper()
	s.LetOperatorsLead()
	zk := s.StatefulSet(1, stage.Parallel, stage.Running(template...))
	leader := s.AwaitLeader("v1")
	zk.Edit(func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32(3)) })
	s.AwaitPod("zk-2", stage.RunningUnready)
	zk.Apply(append(template, stage.Release("v2"))...)
	target := zk.Get().Status.UpdateRevision
	s.AwaitPod("zk-2", func(pod *corev1.Pod) bool { return revisionOf(pod) == target && stage.Restarted(pod) })
	s.ExpectKept(leader)
	return zk
}

func TestStatefulSetLeaderLockIsEvictedOnRequest(t *testing.T) {
	t.Parallel()
	locks := map[v1alpha1.LockKind]templates{v1alpha1.LockConfigMap: forLife(stage.Liveness), v1alpha1.LockLease: onLease(stage.Liveness)}
	for kind, template := range slice.Third(locks) {
		t.Run(string(kind), func(t *testing.T) {
			s := newStage(t)
			zk := lockedOutMembers(s, template)
			guard := zk.Guard(stage.NamingLock(kind))
			expectRefusal(s, guard, v1alpha1.FindingLeaderLock, v1alpha1.VetoReportOnly, "old pod zk-0 holds")

			guard.Edit(func(spec *v1alpha1.RolloutGuardSpec) { spec.LeaderLock.Action = v1alpha1.ActionEvict })

			guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
			s.Expect(s.ReleasesThatLed()).To(HaveExactElements("v1", "v2"))
			evictions := slices.DeleteFunc(s.Changes(), func(change string) bool { return !strings.HasPrefix(change, "evict") })
			if s.Cluster.Audited() && s.Cluster.Version.Minor() < replacesStalePodsAtOnce {
				s.Expect(evictions).To(HaveExactElements("evict zk-1", "evict zk-0"))
			} else {
				s.Expect(evictions).To(HaveExactElements("evict zk-0"))
			}
		})
	}
}
