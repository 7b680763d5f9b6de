package restarts

import (
	"net/http"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/proxy"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func TestRestartAfterEveryStepOfAnEviction(t *testing.T) {
	s := stage.New(t, shared.Cluster)
	zk := s.StatefulSet(1)
	zk.BreakAndRevert("zk-0")
	crashes := shared.CrashAfterEveryWrite(s)

	guard := zk.Guard()

	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	zk.AwaitRolledOut()
	s.ExpectChanges("evict zk-0")
	s.Eventually(crashes.Load).Should(BeNumerically(">=", 3), "the intent, the eviction and the outcome")
}

func TestStoredIntentIsJudgedAgainAfterARestart(t *testing.T) {
	for name, whileDown := range slice.Third(map[string]func(stage.StatefulSet, stage.Guard){
		"suspended":         func(_ stage.StatefulSet, guard stage.Guard) { guard.Edit(stage.Suspended(true)) },
		"Observe":           func(_ stage.StatefulSet, guard stage.Guard) { guard.Edit(stage.InMode(v1alpha1.ModeObserve)) },
		"template put back": func(zk stage.StatefulSet, _ stage.Guard) { zk.Apply(stage.BadImage()) },
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			zk := s.StatefulSet(1)
			broken := zk.BreakAndRevert("zk-0")
			await, release := shared.HoldFirstChange(s)
			guard := zk.Guard()
			await()
			s.Expect(guard.Get().Status.Remedy).To(HaveField("PodUID", broken.UID), "the intent must be stored before the request is sent")

			s.Expect(shared.Crash(t.Context(), func() {
				whileDown(zk, guard)
				release(false)
			})).To(Succeed())

			guard.AwaitHistory(v1alpha1.OutcomeCancelled)
			s.ExpectKept(broken)
			s.Expect(s.Changes()).To(BeEmpty())
		})
	}
}

// After a restart the two reconcilers race, and the generated guard is still there.
func TestOptOutWhileTheControllerIsDown(t *testing.T) {
	s := stage.New(t, shared.Cluster)
	zk := s.StatefulSet(1)
	s.MustKubectl("label statefulset zk rollout-guardian.io/enabled=true")
	guard := s.AwaitGuard("statefulset-zk")
	guard.Edit(stage.StuckAfter("1h")) // Before the pod breaks, because the default policy repairs a revert at once.
	broken := zk.BreakAndRevert("zk-0")
	shared.Meddle(s, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete && proxy.TouchesAGuard(r) {
			w.WriteHeader(http.StatusServiceUnavailable) // The opt-in reconciler loses.
			return
		}
		shared.Upstream.ServeHTTP(w, r)
	})

	s.Expect(shared.Crash(t.Context(), func() {
		s.MustKubectl("label --overwrite statefulset zk rollout-guardian.io/enabled=false")
		guard.Edit(stage.StuckAfter("0s"))
	})).To(Succeed())

	guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonOptedOut)
	s.ExpectKept(broken)
}

func TestRestartAfterEveryStepOfAProactiveRemedy(t *testing.T) {
	for name, deadlock := range slice.Third(stage.Deadlocks()) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			stuck := deadlock.Play(s)
			crashes := shared.CrashAfterEveryWrite(s)

			s.ExpectRepaired(stuck, stuck.Guard(stage.Proactive))

			s.Expect(crashes.Load()).To(BeNumerically(">", len(s.Changes())))
		})
	}
	t.Run("a wait that a log proves", func(t *testing.T) {
		s := newStage(t)
		upgrade := s.StuckUpgrade(1, []stage.Template{stage.Operator("--lock=lease", "--log-election", "--identity-suffix=-external-manager")})
		shared.CrashAfterEveryWrite(s)
		upgrade.Guard(stage.Proactive).AwaitOutcome(v1alpha1.OutcomeSucceeded)
		s.AwaitLeader("v2")
	})
}
