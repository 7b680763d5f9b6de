package review_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func TestOnlyProofThatThePodHasGoneIsTakenFromTheCache(t *testing.T) {
	t.Parallel()
	stuck := Pod("zk-0", "a", CrashingFor(time.Hour))
	namesake := func(age time.Duration) []rollout.Pod {
		pod := Pod("zk-0", "b", NewFor(age), ReadyFor(age))
		pod.UID = "another"
		return []rollout.Pod{pod}
	}
	for name, tc := range map[string]struct {
		pods []rollout.Pod
		live bool
	}{
		"it is still there":             {[]rollout.Pod{stuck}, true},
		"the cache lacks it":            {nil, true},
		"the cache has its predecessor": {namesake(2 * time.Hour), true},
		"it is terminating":             {[]rollout.Pod{Pod("zk-0", "a", CrashingFor(time.Hour), Terminating)}, false},
		"the cache has its replacement": {namesake(0), false},
	} {
		in := inputOf(StatefulSet(1, "a", "b", stuck))
		in.Guard.Status = review.Run(in).Status
		in.Snapshot.Pods = tc.pods
		NewWithT(t).Expect(review.Run(in).NeedsLiveRead()).To(Equal(tc.live), name)
	}
}

func TestNothingIsDoneOnAReadForExplaining(t *testing.T) {
	t.Parallel()
	g, stuck := NewWithT(t), Pod("zk-0", "b", CrashingFor(time.Hour))
	cached := review.Run(inputOf(StatefulSet(1, "a", "b", stuck)))
	g.Expect(cached.Purpose()).To(Equal(rollout.ForExplaining))
	_, more := cached.Exceeds(cached)
	g.Expect(more).To(BeFalse())

	fixedMeanwhile := review.Run(inputOf(StatefulSet(1, "a", "c", stuck)))
	g.Expect(fixedMeanwhile.Effect).NotTo(BeNil())
	_, more = fixedMeanwhile.Exceeds(cached)
	g.Expect(more).To(BeTrue())
}
