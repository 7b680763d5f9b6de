package loop

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func stalledGuard(name string) review.Result {
	return review.Run(review.NewInput(rollout.Observation{
		Snapshot: StatefulSet(1, "a", "b", Pod("zk-0", "b", CrashingFor(time.Hour))),
		Guard:    &v1alpha1.RolloutGuard{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: "1"}},
	}, policy.Config{}, Now()))
}

func TestWorkloadsThatStalledTogetherAreReadAgainInTurn(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	var (
		l     Loop
		waits []time.Duration
	)
	for i := range 3 {
		result := stalledGuard(fmt.Sprint(i))
		result.LookAgain = time.Time{} // A time that a decision depends on waits for no turn.
		kept := &memory{explained: explain(result, result, result.Input.Guard)}
		due := kept.explained.next()
		_, holds := l.explanationHolds(kept, result)
		g.Expect(holds).To(BeTrue())

		result.Input.Now = due
		turn, _ := l.explanationHolds(kept, result)
		waits = append(waits, turn.Sub(due))

		result.Input.Now = turn
		_, holds = l.explanationHolds(kept, result)
		g.Expect(holds).To(BeFalse())
	}
	g.Expect(waits).To(HaveExactElements(time.Duration(0), 200*time.Millisecond, 400*time.Millisecond))
}

func TestChangeIsExplainedWithoutWaitingForATurn(t *testing.T) {
	t.Parallel()
	l, result := &Loop{turns: turns{next: Now().Add(time.Hour)}}, stalledGuard("zk")
	kept := &memory{explained: explain(result, result, result.Input.Guard)}
	result.Input.Guard.ResourceVersion = "2"
	_, holds := l.explanationHolds(kept, result)
	NewWithT(t).Expect(holds).To(BeFalse())
}
