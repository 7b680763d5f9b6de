package plan_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// verifying returns a Recreate whose successor leads, and is not Ready.
func verifying(g *WithT) *world {
	w := retired(g)
	w.Snapshot.Pods, w.Snapshot.Locks = w.Snapshot.Pods[1:], []rollout.Lock{Lease("lock", "app-new")}
	g.Expect(w.decide().Remedy.Step).To(Equal(v1alpha1.StepVerify))
	return w
}

func TestUninstallUndoesOnlyASuccessorThatDoesNotWork(t *testing.T) {
	t.Parallel()
	changed := func(change func(*world)) func(*WithT) *world {
		return func(g *WithT) *world {
			w := verifying(g)
			change(w)
			return w
		}
	}
	for name, tc := range map[string]struct {
		world  func(*WithT) *world
		undone bool
	}{
		"it leads and is not Ready":   {verifying, true},
		"the holder is still leaving": {retired, true},
		"it is on probation":          {onProbation, false},
		"it has just become Ready":    {changed(func(w *world) { w.Snapshot.Pods[0] = Pod("app-new", "b", ReadyFor(0)) }), false},
		"the holder still serves":     {func(*WithT) *world { w := lockedOut(); w.decide(); return w }, false},
		"there is a new template":     {changed(func(w *world) { w.retarget("c") }), false},
		"it was scaled to zero":       {changed(func(w *world) { w.Snapshot.Deployment().Spec.Replicas = new(int32) }), false},
		"the Deployment is another":   {changed(func(w *world) { w.Snapshot.Deployment().UID = "another" }), false},
		"the Deployment is gone":      {changed(func(w *world) { w.Snapshot = rollout.Snapshot{} }), false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			w := tc.world(g)
			left := review.Leave(w.Input).Status
			g.Expect(left.Remedy != nil && left.Remedy.Step == v1alpha1.StepUndoRescale).To(Equal(tc.undone))
			if !tc.undone {
				g.Expect(left).To(And(HaveField("Remedy", BeNil()), HaveField("History", HaveExactElements(HaveField("Outcome", v1alpha1.OutcomeCancelled)))))
			}

			w.Draining, w.UndoFrom = true, w.Now
			w.decide()
			remedy := w.Guard.Status.Remedy
			g.Expect(remedy != nil && remedy.Step == v1alpha1.StepUndoRescale).To(Equal(tc.undone), "while the controller drains")
		})
	}
}

func TestUninstallWaitsOnlyForOldPodsThatCanStart(t *testing.T) {
	t.Parallel()
	for reason, ends := range map[string]bool{"ContainerCreating": false, "CreateContainerConfigError": true} {
		g := NewWithT(t)
		w := undoingAt(g, v1alpha1.StepUndoVerify)
		w.Snapshot.Pods = []rollout.Pod{Pod("app-back", "a", PendingFor(time.Second, reason))}
		for range 10 {
			result := review.Leave(w.Input)
			w.Guard.Status, w.Now = result.Status, w.Now.Add(time.Second)
			w.carryOut(result.Effect)
		}
		g.Expect(w.Guard.Status.Remedy == nil).To(Equal(ends), reason)
		g.Expect(rollout.Frozen(w.Snapshot.Deployment().New)).To(Equal(!ends), reason)
		if ends {
			g.Expect(w.Guard.Status.History[0]).To(And(HaveField("Outcome", v1alpha1.OutcomeFailed), HaveField("Message", ContainSubstring(reason))))
		}
	}
}
