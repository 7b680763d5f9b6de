package loop

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe"
)

// logsTake has each read of a log take a while, on the test's virtual clock.
func (r *rig) logsTake(delay time.Duration) {
	r.loop.Live = r.loop.Live.WithLogs(func(context.Context, string, string, string, bool) (string, error) {
		time.Sleep(delay)
		return "fatal: disk full\n", nil
	})
}

// inTheFuture moves a bubble's clock, which starts in 2000, past the pods' timestamps.
func inTheFuture() { time.Sleep(30 * 365 * 24 * time.Hour) }

func TestLogIsStoredBeforeThePodGoes(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		inTheFuture()
		r := newRig(t, crashing(), crashing())
		r.logsTake(100 * time.Millisecond)
		r.Expect(r.reconcile()).To(Succeed())
		r.Expect(r.calls).To(HaveExactElements("read pods", "read pods", "store", "evict pod zk-0"), "the wait must be followed by a fresh read")
		r.Expect(r.status().Archive.Pods).To(HaveExactElements(HaveField("Containers", HaveExactElements(HaveField("Log", "fatal: disk full")))))
	})
}

func TestSlowLogHoldsARepairUpForLessThanASecond(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		inTheFuture()
		r, began := newRig(t, crashing(), crashing()), time.Now()
		r.logsTake(2 * time.Second)
		r.loop.Config.Limits.RemediesPerMinute = 2 // The cache never changes, so each reconcile would start the remedy.
		r.Expect(r.reconcile()).To(Succeed())
		r.Expect(r.calls).To(ContainElement("evict pod zk-0"))
		r.Expect(time.Since(began)).To(BeNumerically("<", time.Second))
		r.Expect(r.status().Archive.Pods).To(HaveExactElements(HaveField("Unread", ContainElement(observe.UnreadLogs))))

		time.Sleep(2 * time.Second)
		began = time.Now()
		r.Expect(r.reconcile()).To(Succeed())
		r.Expect(time.Since(began)).To(BeZero(), "a second try must not wait again")
		r.Expect(r.status().Archive.Pods).To(HaveExactElements(HaveField("Containers", HaveExactElements(HaveField("Log", "fatal: disk full")))))
		r.Expect(r.loop.memoryOf(guardKey()).removed).To(BeEmpty())
	})
}
