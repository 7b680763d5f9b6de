package plan_test

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

const failed, deployed = rollout.StatusFailed, rollout.StatusDeployed

// upgraded is an operator's release whose upgrades have ended like this, at an interval up to now.
func upgraded(interval time.Duration, statuses ...rollout.ReleaseStatus) *world {
	w := newWorld(StatefulSet(1, "a", "a", Pod("zk-0", "a"))).withFencing()
	owner := metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "Store", Name: "store", UID: "store"}
	w.Snapshot.Release = &rollout.HelmRelease{
		Name: "store", Known: true,
		Records: []rollout.ReleaseRecord{{Status: deployed, Owner: &owner}},
		Owner:   &rollout.ReleaseOwner{OwnerReference: owner, Resource: "stores", Generation: 2},
	}
	w.Now = Now().Add(-time.Duration(len(statuses)) * interval)
	for _, status := range statuses {
		w.Now = w.Now.Add(interval)
		w.upgrade(status)
	}
	return w
}

func (w *world) upgrade(status rollout.ReleaseStatus) {
	release := w.Snapshot.Release
	release.Upgrades = append(release.Upgrades, rollout.Upgrade{
		ReleaseRecord: rollout.ReleaseRecord{Status: status, Owner: release.Records[0].Owner},
		SeenAt:        w.Now,
	})
}

func TestWhatIsAReleaseLoop(t *testing.T) {
	t.Parallel()
	looping := func(change func(*world)) *world {
		w := upgraded(time.Minute, failed, failed, failed)
		change(w)
		return w
	}
	tenSuccesses := slices.Repeat([]rollout.ReleaseStatus{deployed}, 10)
	const held, none = "holds", "no finding"
	for name, tc := range map[string]struct {
		world *world
		want  string
	}{
		"three failures":             {upgraded(29*time.Minute, failed, failed, failed), held},
		"two":                        {upgraded(time.Minute, deployed, failed, failed), none},
		"three, with a success":      {upgraded(time.Minute, failed, failed, deployed, failed), none},
		"three, far apart":           {upgraded(30*time.Minute, failed, failed, failed), none},
		"three, long ago":            {looping(func(w *world) { w.Now = w.Now.Add(30 * time.Minute) }), none},
		"one was a person's":         {looping(func(w *world) { w.Snapshot.Release.Upgrades[1].Owner = nil }), "ReleaseNotOwned"},
		"the resource was put back":  {looping(func(w *world) { w.Snapshot.Release.Owner.Settled, w.Now = true, w.Now.Add(time.Minute) }), none},
		"a fix during the third":     {looping(func(w *world) { w.Snapshot.Release.Upgrades[2].OwnerGeneration = 1 }), none},
		"fencing is off":             {looping(func(w *world) { w.Snapshot.Fencing = rollout.Fencing{} }), "FencingDisabled"},
		"suspended":                  {looping(func(w *world) { w.Policy.Suspend = true }), "Suspended"},
		"endless successes":          {upgraded(time.Minute, tenSuccesses...), "ReportOnly"},
		"many successes, over hours": {upgraded(20*time.Minute, tenSuccesses...), none},
	} {
		NewWithT(t).Expect(tc.world.outcome()).To(Equal(tc.want), name)
	}
}

func TestTrialsComeAtDoublingIntervals(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := upgraded(time.Second, failed, failed, failed)
	var minutes []float64
	for range 8 {
		hold := w.decide().Background.Hold
		minutes = append(minutes, hold.NextTrial.Sub(w.Now).Minutes())
		w.Now = hold.NextTrial.Add(-time.Second)
		g.Expect(w.decide().Background.Hold.Phase).To(Equal(v1alpha1.PhaseHolding))
		w.Now = hold.NextTrial.Time
		w.decide()
		g.Expect(w.Guard.Fences()).To(BeEmpty())
		g.Expect(w.decide().Background.Effect).To(BeNil(), "an API server may still know the fence")
		w.Now = w.Now.Add(2 * time.Second)
		g.Expect(w.decide().Background.Effect).To(BeAssignableToTypeOf(effects.Nudge{}))
		w.upgrade(failed)
	}
	g.Expect(minutes).To(HaveExactElements(10.0, 20.0, 40.0, 80.0, 160.0, 320.0, 360.0, 360.0))
}

func TestHowAHoldEnds(t *testing.T) {
	t.Parallel()
	for because, change := range map[string]func(*world){
		"Store store was changed":    func(w *world) { w.Snapshot.Release.Owner.Generation++ },
		"another owner":              func(w *world) { w.Snapshot.Release.Owner.UID = "new" },
		"uninstalled":                func(w *world) { w.Snapshot.Release = &rollout.HelmRelease{Name: "store", Known: true} },
		"an upgrade succeeded":       func(w *world) { w.upgrade(deployed) },
		"cannot watch its Secrets":   func(w *world) { w.Snapshot.Release = &rollout.HelmRelease{Name: "store"} },
		"ObserveMode":                func(w *world) { w.Policy.Mode = v1alpha1.ModeObserve },
		"no longer watches":          func(w *world) { w.Snapshot = rollout.Snapshot{} },
		"no longer tries to upgrade": func(*world) {},
	} {
		w := upgraded(time.Second, failed, failed, failed)
		w.decide()
		change(w)
		for ; len(w.Guard.Status.History) == 0 && w.Now.Before(Now().Add(time.Hour)); w.Now = w.Now.Add(time.Second) {
			w.decide()
		}
		g := NewWithT(t)
		g.Expect(w.Guard.Status.History).To(HaveExactElements(HaveField("Message", ContainSubstring(because))))
		g.Expect(w.decide().Background.Hold).To(BeNil(), "after %q, the old failures must not count again", because)
	}
}

func TestHoldOutlastsARestart(t *testing.T) {
	t.Parallel()
	w := upgraded(time.Second, failed, failed, failed)
	hold := w.decide().Background.Hold
	w.Snapshot.Release = &rollout.HelmRelease{Name: "store"}
	NewWithT(t).Expect(w.decide().Background.Hold).To(Equal(hold))
}
