package plan_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func leaking() *world {
	w := upgraded(0)
	w.Policy.Release.PruneSecrets = true
	w.Snapshot.Release.Secrets = &rollout.AccountSecrets{
		ReadAt: Now(), Referenced: map[string]bool{}, Accounts: map[types.UID]string{"account": "store"},
		Generated: []*rollout.GeneratedSecret{
			{Name: "pull", Token: "token", AccountUID: "account", CreatedAt: Ago(time.Hour).Time},
			{Name: "token", AccountUID: "account", CreatedAt: Ago(time.Hour).Time},
		},
	}
	return w
}

func TestPairIsPrunedOnlyIfBothPass(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	g.Expect(leaking().decide().Background.Effect).To(HaveField("Secrets", HaveExactElements(HaveField("Name", "pull"), HaveField("Name", "token"))))
	for name, spare := range map[string]func(*rollout.AccountSecrets, *rollout.GeneratedSecret){
		"referenced": func(all *rollout.AccountSecrets, one *rollout.GeneratedSecret) { all.Referenced[one.Name] = true },
		"young": func(_ *rollout.AccountSecrets, one *rollout.GeneratedSecret) {
			one.CreatedAt = Ago(59 * time.Minute).Time
		},
		"used lately":        func(_ *rollout.AccountSecrets, one *rollout.GeneratedSecret) { one.UsedAt = Ago(48 * time.Hour).Time },
		"of another account": func(_ *rollout.AccountSecrets, one *rollout.GeneratedSecret) { one.AccountUID = "earlier" },
	} {
		for i := range 2 {
			w := leaking()
			spare(w.Snapshot.Release.Secrets, w.Snapshot.Release.Secrets.Generated[i])
			g.Expect(w.outcome()).To(Equal("no finding"), name)
		}
	}
}

func TestPruningStops(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		change  func(*world)
		outcome v1alpha1.Outcome
	}{
		"suspended":  {func(w *world) { w.Policy.Suspend = true }, v1alpha1.OutcomeCancelled},
		"turned off": {func(w *world) { w.Policy.Release.PruneSecrets = false }, v1alpha1.OutcomeCancelled},
		"denied": {func(w *world) {
			w.Guard.Status = plan.AfterFailure(w.Guard.Status, effects.DeleteSecrets{}, "no", true, w.Now)
		}, v1alpha1.OutcomeFailed},
	} {
		g := NewWithT(t)
		w := leaking()
		w.decide()
		tc.change(w)
		g.Expect(w.decide().Background).To(And(HaveField("Effect", BeNil()), HaveField("Ended", HaveExactElements(HaveField("Outcome", tc.outcome)))), name)
		g.Expect(w.decide().Background.Effect).To(BeNil(), name)
	}
}
