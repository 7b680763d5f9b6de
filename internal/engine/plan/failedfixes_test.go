package plan_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// applyBadTemplate reports the outcome. If the pod is evicted, its replacement is broken too.
func (w *world) applyBadTemplate(revision string) string {
	w.Now = w.Now.Add(7 * time.Second)
	w.Snapshot.StatefulSet().Status.UpdateRevision = revision
	outcome := w.outcome()
	if outcome == "acts" {
		w.Snapshot.Pods = []rollout.Pod{Pod("zk-0", revision, PendingFor(time.Hour, "ErrImagePull"))}
		w.decide()
	}
	return outcome
}

func afterThreeBadFixes(g *WithT) *world {
	w := newWorld(StatefulSet(1, "good", "b", Pod("zk-0", "b", PendingFor(time.Hour, "ErrImagePull"))))
	for _, revision := range []string{"c", "d", "e"} {
		g.Expect(w.applyBadTemplate(revision)).To(Equal("acts"))
	}
	return w
}

func TestAfterMaxAttemptsBadTemplates(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	g.Expect(afterThreeBadFixes(g).applyBadTemplate("good")).To(Equal("acts"), "a revert goes ahead at once")

	w := afterThreeBadFixes(g)
	for _, revision := range []string{"f", "g", "h", "i", "j", "k", "l", "m", "n", "o", "p"} {
		g.Expect(w.applyBadTemplate(revision)).To(Equal("AttemptsExhausted"), "none of these stays for long")
	}
	w.Now = w.Now.Add(w.Policy.StuckAfter)
	g.Expect(w.outcome()).To(Equal("acts"), "one that stays is tried")

	w = afterThreeBadFixes(g)
	w.applyBadTemplate("c")
	w.Now = w.Now.Add(24 * time.Hour)
	g.Expect(w.outcome()).To(Equal("AttemptsExhausted"), "one that has failed is not tried again")

	w = afterThreeBadFixes(g)
	w.Snapshot.Pods = []rollout.Pod{Pod("zk-0", "e")}
	g.Expect(w.decide().FailedFixes).To(BeNil(), "a pod that works ends the count")
}
