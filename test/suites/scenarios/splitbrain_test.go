package scenarios

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// twoLeaders is an operator that ignores SIGTERM, and whose next release has another lock.
type twoLeaders struct {
	stage.Deployment

	s   *stage.Stage
	old *corev1.Pod
}

func beforeTwoLeaders(s *stage.Stage, graceSeconds int64) twoLeaders {
	s.T.Helper()
	s.LetOperatorsLead()
	s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("writes")})
	app := s.Deployment(1, stage.Operator("--write", "--ignore-sigterm"), stage.GracePeriod(graceSeconds))
	return twoLeaders{Deployment: app, s: s, old: s.AwaitLeader("v1")}
}

func (l twoLeaders) upgrade(args ...string) {
	l.s.T.Helper()
	l.Apply(stage.Operator("--write", "--lock=lease", "--lock-name=next-lock", "--release=v2"), stage.Args(args...))
	l.s.Eventually(l.written("v2-last")).ShouldNot(BeZero())
}

// written returns a function that reads when a write was sent, if it was accepted.
func (l twoLeaders) written(key string) func() time.Time {
	return func() time.Time {
		writes := &corev1.ConfigMap{ObjectMeta: l.s.Meta("writes")}
		l.s.Expect(l.s.Read(writes)()).To(Succeed())
		at, _ := time.Parse(time.RFC3339Nano, writes.Data[key]) // It is zero before the first.
		return at
	}
}

func (l twoLeaders) expectOldPodWrites() {
	l.s.T.Helper()
	l.s.Eventually(l.written("v1-last")).Should(BeTemporally(">", time.Now()))
}

func (l twoLeaders) expectOldPodFenced() {
	l.s.T.Helper()
	l.s.Eventually(l.s.WriteAs(l.old)).Should(MatchError(ContainSubstring("may not write")))
	denied := time.Now()
	l.s.Consistently(l.written("v1-last")).Should(BeTemporally("<", denied))
	l.s.Eventually(l.written("v2-last")).Should(BeTemporally(">", denied), "the new pod has the same account, and must be spared")
}

func (l twoLeaders) awaitOldPodGone() {
	l.s.T.Helper()
	l.s.Eventually(l.s.Read(l.old.DeepCopy())).Should(MatchError(ContainSubstring("not found")))
}

func TestOldLeaderIsFencedUntilItIsGone(t *testing.T) {
	s := newStage(t)
	s.AwaitFencing()
	app := beforeTwoLeaders(s, 600)
	app.upgrade()
	app.AwaitRolledOut()
	app.expectOldPodWrites()
	guard := app.Guard()
	expectRefusal(s, guard, v1alpha1.FindingSplitBrain, v1alpha1.VetoReportOnly, "while new pod")
	app.expectOldPodWrites()

	guard.Edit(stage.Fencing)

	app.expectOldPodFenced()
	s.Expect(s.MustKubectl("get rolloutfences")).To(MatchRegexp(s.Namespace + ` +` + app.old.Name + ` +SplitBrain +app `))
	s.Expect(guard.AwaitFinding(v1alpha1.FindingSplitBrain).Message).To(ContainSubstring("denies the old pod's API writes"))

	// A fence that is deleted comes back, and the command in the denial lifts it.
	first := s.Fences()[0]
	s.Delete(&first)
	s.Eventually(s.Fences).Should(HaveExactElements(HaveField("UID", Not(Equal(first.UID)))))
	write, command := s.WriteAs(app.old), ""
	s.Eventually(func() string {
		if err := write(); err != nil {
			_, command, _ = strings.Cut(err.Error(), ": kubectl ")
		}
		return command
	}).ShouldNot(BeEmpty())
	command, _, _ = strings.Cut(command, " If the guardian is not running")
	s.MustShell("kubectl " + command)
	guard.AwaitHistory(v1alpha1.OutcomeCancelled)
	app.expectOldPodWrites()

	guard.Edit(stage.Suspended(false))
	app.expectOldPodFenced()
	s.MustKubectl("delete pod --force " + app.old.Name)
	s.Expect(guard.AwaitHistory(v1alpha1.OutcomeCancelled, v1alpha1.OutcomeSucceeded)).To(HaveField("Action", v1alpha1.ActionFence))
	s.Eventually(s.Fences).Should(BeEmpty())
}

func TestFenceLifts(t *testing.T) {
	t.Parallel()
	for name, cause := range slice.Third(map[string]func(twoLeaders, stage.Guard){
		"when the successor fails": func(_ twoLeaders, guard stage.Guard) {
			guard.Edit(stage.VerifyTimeout("1s"))
			guard.AwaitFinding(v1alpha1.FindingSplitBrain, v1alpha1.VetoNewRevisionBroken)
		},
		"when the template is reverted": func(app twoLeaders, _ stage.Guard) { app.s.MustKubectl("rollout undo deployment/app") },
		"when the guard is deleted":     func(app twoLeaders, guard stage.Guard) { app.s.Delete(guard.Object()) },
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			s.AwaitFencing()
			app := beforeTwoLeaders(s, 1)
			guard := app.Guard(stage.Fencing)
			app.upgrade("--leading=live")
			app.expectOldPodFenced()

			cause(app, guard)

			s.Eventually(s.Fences).Should(BeEmpty())
			app.expectOldPodWrites()
			s.ExpectKept(app.old)
			s.Expect(s.Changes()).To(BeEmpty(), "the new pod waits for no lock, so no Recreate may start")
		})
	}
}

func TestOrdinaryLeaseHandoverIsNoSplitBrain(t *testing.T) {
	s := newStage(t)
	s.LetOperatorsLead()
	app := s.Deployment(2, onLease(stage.Args("--waiting=ready"))...).AwaitRolledOut()
	s.AwaitLeader("v1")
	guard := app.Guard(stage.Fencing)

	app.Apply(onLease(stage.Args("--waiting=ready"), stage.Release("v2"))...)

	s.AwaitLeader("v2")
	s.Expect(guard.Status()).To(And(HaveField("FencedPods", BeEmpty()), HaveField("History", BeEmpty())))
	s.Expect(s.Events("RolloutGuard", "app")()).NotTo(ContainElement("SplitBrain"))
}

func heldLease(s *stage.Stage, name string, holder *corev1.Pod) *coordinationv1.Lease {
	now := new(metav1.NowMicro())
	return &coordinationv1.Lease{ObjectMeta: s.Meta(name), Spec: coordinationv1.LeaseSpec{
		HolderIdentity: new(holder.Name + "_1"), LeaseDurationSeconds: new(int32(3600)), AcquireTime: now, RenewTime: now,
	}}
}

// A rollout that stands still halfway has two old pods and a new one, all Ready.
func TestLocksThatAreNoSplitBrain(t *testing.T) {
	t.Parallel()
	for name, locks := range slice.Third(map[string]func(s *stage.Stage, old, older, next *corev1.Pod){
		"one pod with a ConfigMap and a Lease": func(s *stage.Stage, old, _, _ *corev1.Pod) {
			configMap := &corev1.ConfigMap{ObjectMeta: s.Meta("lock")}
			configMap.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: old.Name, UID: old.UID}}
			s.Create(configMap, heldLease(s, "lock", old))
		},
		"bucket Leases": func(s *stage.Stage, old, _, next *corev1.Pod) {
			s.Create(heldLease(s, "work.00-of-02", old), heldLease(s, "work.01-of-02", next))
		},
		"a lock for each pod": func(s *stage.Stage, old, _, next *corev1.Pod) {
			s.Create(heldLease(s, "member-"+old.Name, old), heldLease(s, "member-"+next.Name, next))
		},
		"elections spread over the pods": func(s *stage.Stage, old, older, next *corev1.Pod) {
			s.Create(heldLease(s, "first", old), heldLease(s, "second", older), heldLease(s, "third", next))
		},
		"a forged lock that names another workload's pod": func(s *stage.Stage, _, _, next *corev1.Pod) {
			s.StatefulSet(1)
			s.Create(heldLease(s, "first", s.AwaitPod("zk-0", stage.Ready)), heldLease(s, "second", next))
		},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			app := s.Deployment(2).AwaitRolledOut()
			app.Edit(func(spec *appsv1.DeploymentSpec) {
				spec.MinReadySeconds, spec.ProgressDeadlineSeconds = 3600, new(int32(7200))
			})
			old := app.AwaitPodOf("", stage.Ready)
			older := app.AwaitPodOf("", func(pod *corev1.Pod) bool { return pod.UID != old.UID })
			app.Apply(stage.Release("v2"))
			next := app.AwaitPodOf("v2", stage.Ready)
			locks(s, old, older, next)

			guard := app.Guard(stage.Fencing)

			s.Consistently(guard.Status).Should(HaveField("Findings", BeEmpty()))
			s.Expect(s.Fences()).To(BeEmpty())

			// The same pods do have a split brain with locks that show one.
			s.MustKubectl("delete leases --all")
			s.Create(heldLease(s, "before", old), heldLease(s, "after", next))
			s.Eventually(guard.Status).Should(HaveField("Findings", HaveExactElements(HaveField("Pod", old.Name))))
		})
	}
}

// BenchmarkTwoLeaders measures from the new pod's first write to the old pod's last.
func BenchmarkTwoLeaders(b *testing.B) {
	for _, fenced := range []bool{true, false} {
		b.Run(map[bool]string{true: "fenced", false: "baseline: no guard"}[fenced], func(b *testing.B) {
			var apps []twoLeaders
			for b.Loop() {
				s := stage.New(b, shared.Cluster)
				s.AwaitFencing()
				app := beforeTwoLeaders(s, 30)
				if fenced {
					app.Guard(stage.Fencing).Status()
				}
				app.upgrade()
				apps = append(apps, app)
			}
			var overlaps []time.Duration
			for _, app := range apps {
				app.awaitOldPodGone()
				overlaps = append(overlaps, max(0, app.written("v1-last")().Sub(app.written("v2-first")())))
			}
			stage.ReportTimes(b, overlaps)
		})
	}
}
