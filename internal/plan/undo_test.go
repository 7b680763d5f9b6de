package plan_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/rollout/rollouttest"
)

// undoingAt returns a Recreate whose successor has failed, once its undo has come to a step.
func undoingAt(g *WithT, step v1alpha1.RemedyStep) *world {
	w := retired(g)
	w.Snapshot.Pods, w.Snapshot.Locks = w.Snapshot.Pods[1:], []rollout.Lock{Lease("lock", "app-new")}
	w.Snapshot.Deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{}
	for range 1000 {
		decision := w.decide()
		if decision.Remedy.Step == step {
			return w
		}
		w.carryOut(decision.Effect)
		w.Now = w.Now.Add(time.Second)
	}
	g.Expect(w.Guard.Status.Remedy.Step).To(Equal(step))
	return w
}

func TestUndoOutlastsTheControllersAbsence(t *testing.T) {
	t.Parallel()
	for step, effect := range map[v1alpha1.RemedyStep]plan.Effect{
		v1alpha1.StepUndoPause: plan.SetFields{}, v1alpha1.StepUndoRescale: plan.Rescale{}, v1alpha1.StepUndoVerify: plan.DeleteLease{},
	} {
		g := NewWithT(t)
		w := undoingAt(g, step)
		w.Now = w.Now.Add(24 * time.Hour)
		g.Expect(w.decide()).To(And(HaveField("Remedy.Step", step), HaveField("Effect", BeAssignableToTypeOf(effect))))
	}
}

func TestUndoEndsWhenItsRequestsKeepFailing(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := undoingAt(g, v1alpha1.StepUndoPause)
	w.Guard.Status.Remedy = plan.Setback(w.Guard.Status.Remedy, "the webhook is down", false, w.Now)
	w.Now = w.Now.Add(2 * time.Minute)
	g.Expect(w.decide().Ended).To(HaveField("Message", HaveSuffix("the webhook is down")))
}

// Under the borrowed strategy, a resumed Deployment would remove every old pod.
func TestStrategyIsGivenBackAsSoonAsTheOwnerResumes(t *testing.T) {
	t.Parallel()
	for _, step := range []v1alpha1.RemedyStep{v1alpha1.StepUndoRestartWaiters, v1alpha1.StepUndoVerify} {
		g := NewWithT(t)
		w := undoingAt(g, v1alpha1.StepUndoVerify)
		w.Guard.Status.Remedy.Step, w.Snapshot.Deployment.Spec.Paused = step, false
		g.Expect(w.decide()).To(And(
			HaveField("Effect.Strategy.Type", appsv1.RollingUpdateDeploymentStrategyType), HaveField("Remedy.Handover.Message", ContainSubstring("resumed"))))
	}
}

func TestLockThatAnUndoneRevisionRetakes(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := lockedOut()
	w.Snapshot.Locks[0] = Lease("lock", "app-new")
	w.Guard.Status.Undone = &v1alpha1.Undone{Revision: "b", Fallback: "a", Lock: w.Policy.LeaderLock.Lock}
	spec := &w.Snapshot.Deployment.Spec
	spec.Paused, spec.RevisionHistoryLimit = true, new(int32)
	g.Expect(w.decide().Verdicts[0].BlockedBy()).To(ConsistOf(v1alpha1.BlockWorkloadPaused))

	spec.Paused = false
	g.Expect(w.decide().Effect).To(HaveField("RevisionHistoryLimit", HaveValue(BeNumerically(">", 0))), "the fallback must be kept")
}
