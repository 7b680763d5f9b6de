package loop

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

func TestFreeSlotGoesToTheNamespaceThatHasHadTheFewest(t *testing.T) {
	t.Parallel()
	g, limiter, now := NewWithT(t), &rateLimiter{}, time.Unix(0, 0)
	busy, quiet := types.NamespacedName{Namespace: "busy", Name: "a"}, types.NamespacedName{Namespace: "quiet", Name: "a"}
	g.Expect(limiter.take(busy, 2, now)).To(BeTrue())
	g.Expect(limiter.take(busy, 2, now.Add(30*time.Second))).To(BeTrue())
	g.Expect(limiter.nextTurn("quiet", 2, now.Add(31*time.Second))).To(Equal(now.Add(time.Minute)))
	limiter.join(busy, now.Add(31*time.Second))
	limiter.join(quiet, now.Add(32*time.Second))

	g.Expect(limiter.take(busy, 2, now.Add(time.Minute))).To(BeFalse())
	g.Expect(limiter.take(quiet, 2, now.Add(time.Minute))).To(BeTrue())
	g.Expect(limiter.demand).To(And(HaveLen(1), HaveKey("busy")))
}

func TestRestartedControllerCountsTheRemediesOfTheLastMinute(t *testing.T) {
	t.Parallel()
	for action, usesTheSlot := range map[v1alpha1.Action]bool{v1alpha1.ActionEvict: true, v1alpha1.ActionFence: false} {
		g, limiter, now := NewWithT(t), &rateLimiter{}, time.Unix(1000, 0)
		guard := &v1alpha1.RolloutGuard{}
		guard.Status.History = []v1alpha1.RemedyRecord{{Intent: v1alpha1.Intent{Action: action, StartedAt: metav1.NewTime(now.Add(-30 * time.Second))}}}
		g.Expect(limiter.restore(func() ([]*v1alpha1.RolloutGuard, error) { return []*v1alpha1.RolloutGuard{guard}, nil })).To(Succeed())
		g.Expect(limiter.nextTurn("ns", 1, now).IsZero()).To(Equal(!usesTheSlot))
	}
}
