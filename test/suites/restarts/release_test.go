package restarts

import (
	"net/http"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func TestRestartAfterEveryStepOfANudge(t *testing.T) {
	s := stage.New(t, shared.Cluster)
	s.AwaitFencing()
	s.HelmOperator(cluster.HelmOperatorOptions{})
	store := s.Store().Install()
	claim := store.AwaitClaim()
	guard := store.Guard("store", stage.Holding)
	store.Set(`{"size": "1Gi"}`)
	s.Eventually(s.TryUpgrade).WithArguments("store").Should(MatchError(ContainSubstring("are held")))
	crashes := shared.CrashAfterEveryWrite(s)

	store.Set(`{"size": "2Gi"}`)

	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	store.AwaitHealthy()
	s.Expect(store.Claim()).To(HaveField("UID", claim))
	s.Expect(s.Fences()).To(BeEmpty())
	s.Expect(s.Changes()).To(HaveEach("patch stores/store"))
	s.Eventually(crashes.Load).Should(BeNumerically(">=", 3), "the lifting, the nudge and the outcome")
}

func TestRestartAfterEveryDeletionOfAPrune(t *testing.T) {
	s := stage.New(t, shared.Cluster)
	s.HelmOperator(cluster.HelmOperatorOptions{})
	store := s.Store().Install()
	store.AwaitHealthy()
	account := &corev1.ServiceAccount{ObjectMeta: s.Meta("store")}
	s.Expect(s.Read(account)()).To(Succeed())
	var used stage.Pair
	for range 3 {
		pair, err := s.GeneratePair(t.Context(), account)
		s.Expect(err).NotTo(HaveOccurred())
		used = pair
	}
	s.Create(&corev1.ServiceAccount{ObjectMeta: s.Meta("user"), ImagePullSecrets: []corev1.LocalObjectReference{{Name: used.Pull}}})
	// Each batch follows a write of its time to the guard. A controller that died after every such write would delete nothing.
	var begun atomic.Bool
	crashes := shared.CrashAfter(s, func(r *http.Request) bool { return !begun.Swap(true) || r.Method == http.MethodDelete })

	guard := store.Guard("store", func(spec *v1alpha1.RolloutGuardSpec) {
		spec.ReleaseLoop = v1alpha1.ReleaseLoopSettings{LeakedAfter: "0s", PruneSecrets: true}
	})

	s.Expect(guard.AwaitHistory(v1alpha1.OutcomeSucceeded).Action).To(Equal(v1alpha1.ActionPrune))
	s.Expect(s.AccountSecrets()).To(ConsistOf(used.Token, used.Pull))
	s.Eventually(crashes.Load).Should(BeNumerically(">=", 3), "the first write, and each pair")
}
