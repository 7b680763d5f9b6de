package faults

import (
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// The guardian's own prediction sees no budget here, so only the dry run stands in the way.
func TestRecreateAsksTheAPIServerBeforeItScales(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, []stage.Template{stage.Operator()})
	await, release := shared.HoldAtStep(s, v1alpha1.StepRetireHolder)
	guard := upgrade.Guard()

	await()
	s.Budget("app", "app", 0)
	release()

	s.Expect(guard.AwaitHistory(v1alpha1.OutcomeCancelled).Message).To(ContainSubstring("DisruptionBudget"))
	s.ExpectKept(upgrade.Old)
	old := "patch replicasets/" + upgrade.Old.OwnerReferences[0].Name // It gets the fallback's label, and loses it.
	s.Eventually(s.ChangesAfterPreflight).Should(HaveExactElements("delete "+upgrade.Waiter.Name, old, old))
}

func TestUndoOutlastsAnAPIServerThatFails(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, []stage.Template{stage.Operator()}, stage.Args("--leading=live"))
	spec := upgrade.Get().Spec
	guard := upgrade.Guard(stage.VerifyTimeout("10s"))
	guard.AwaitStep(v1alpha1.StepVerify)

	requests := shared.Refuse(s, apierrors.NewServiceUnavailable("etcd is down"))
	s.Eventually(requests.Load).Should(BeNumerically(">=", 2))
	shared.StopMeddling(s)

	guard.AwaitHistory(v1alpha1.OutcomeUndone)
	upgrade.ExpectUndone(spec)
}

func TestFailedPodsGoIfTheGuardianStopsJustAfterTheFreeze(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, []stage.Template{stage.Operator("--lock=lease")}, stage.Args("--leading=live"))
	await, release := shared.HoldAtStep(s, v1alpha1.StepUndoRescale)
	upgrade.Guard(stage.NamingLock(v1alpha1.LockLease), stage.VerifyTimeout("10s"))
	await()
	failed := s.AwaitHolder("v2", stage.RunningUnready)

	var frozen atomic.Bool
	shared.Meddle(s, func(w http.ResponseWriter, r *http.Request) {
		if frozen.Load() {
			http.Error(w, "the guardian has stopped", http.StatusServiceUnavailable)
			return
		}
		shared.Upstream.ServeHTTP(w, r)
		sets, _ := upgrade.ReplicaSets() // Without them the pod stays, and the test fails.
		frozen.Store(slices.ContainsFunc(sets, func(set appsv1.ReplicaSet) bool { return set.DeletionTimestamp != nil }))
	})
	release()

	awaitGone(s, failed)
	s.Expect(frozen.Load()).To(BeTrue())
	s.MustKubectl("rollout undo deployment app")
	s.AwaitLeader("v1")
	shared.StopMeddling(s)
}
