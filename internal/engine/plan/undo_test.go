package plan_test

import (
	"encoding/json"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/recreate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// undoingAt returns a Recreate whose successor has failed, once its undo has come to a step.
func undoingAt(g *WithT, step v1alpha1.RemedyStep) *world {
	w := retired(g)
	w.Snapshot.Pods, w.Snapshot.Locks = w.Snapshot.Pods[1:], []rollout.Lock{Lease("lock", "app-new")}
	w.Snapshot.Deployment().Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{}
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
	for step, effect := range map[v1alpha1.RemedyStep]effects.Effect{
		v1alpha1.StepUndoRescale: effects.SetFinalizers{}, v1alpha1.StepUndoVerify: effects.FreeLease{},
	} {
		g := NewWithT(t)
		w := undoingAt(g, step)
		w.Now = w.Now.Add(24 * time.Hour)
		g.Expect(w.decide()).To(And(HaveField("Remedy.Step", step), HaveField("Effect", BeAssignableToTypeOf(effect))))
	}
}

func TestUndoGivesWayWhenItsRequestsKeepFailing(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := undoingAt(g, v1alpha1.StepUndoRescale)
	w.Guard.Status = plan.AfterFailure(w.Guard.Status, nil, "the webhook is down", false, w.Now)
	w.Now = w.Guard.Status.Remedy.Deadline.Add(10 * time.Minute)
	g.Expect(w.decide().Remedy).To(And(HaveField("Step", v1alpha1.StepRetireFailed), HaveField("Handover.Setback", HaveSuffix("the webhook is down"))))
}

func TestUndoOutlastsADenialThatPasses(t *testing.T) {
	t.Parallel()
	for step, effect := range map[v1alpha1.RemedyStep]effects.Effect{
		v1alpha1.StepUndoRescale: effects.SetFinalizers{}, v1alpha1.StepUndoVerify: effects.FreeLease{},
	} {
		g := NewWithT(t)
		w := undoingAt(g, step)
		w.Guard.Status = plan.AfterFailure(w.Guard.Status, nil, "there is a change freeze", true, w.Now)
		w.Now = w.Now.Add(5 * time.Minute)
		g.Expect(w.decide()).To(And(HaveField("Remedy.Step", step), HaveField("Effect", BeAssignableToTypeOf(effect))))
	}
}

// firstReleaseUndoing returns an undo as version 0.1.0 stored it, with the Deployment's fields borrowed.
func firstReleaseUndoing(g *WithT, step v1alpha1.RemedyStep) *world {
	w := undoingAt(g, v1alpha1.StepUndoRescale)
	remedy, spec := w.Guard.Status.Remedy, &w.Snapshot.Deployment().Spec
	remedy.Step = step
	remedy.Handover.Borrowed = v1alpha1.BorrowedFields{Paused: new(false), RollingUpdate: &v1alpha1.RollingUpdate{}, RevisionHistoryLimit: new(int32(10))}
	spec.Paused, spec.RevisionHistoryLimit = true, new(int32(1_000_003))
	spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	return w
}

func TestUndoThatTheFirstReleaseBeganFinishes(t *testing.T) {
	t.Parallel()
	for _, step := range []v1alpha1.RemedyStep{"UndoPause", "UndoRescale", "UndoRestartWaiters", "UndoVerify"} {
		g := NewWithT(t)
		w := firstReleaseUndoing(g, step)
		grow, _ := until[effects.Rescale](w)
		g.Expect(grow).To(And(HaveField("ReplicaSet.Name", "a"), HaveField("Replicas", BeEquivalentTo(1))))
		w.carryOut(grow)
		w.Snapshot.Pods, w.Snapshot.Locks = []rollout.Pod{Pod("app-back", "a")}, []rollout.Lock{Lease("lock", "app-back")}

		until[effects.EvictPod](w)

		const patch = `{"spec":{"paused":false,"strategy":{"type":"RollingUpdate","rollingUpdate":{}},"revisionHistoryLimit":10}}`
		g.Expect(w.Guard.Status.Remedy.Handover.Borrowed.Paused).NotTo(BeNil(), "the only copy must stay")
		g.Expect(meta.FindStatusCondition(w.Guard.Status.Conditions, v1alpha1.ConditionNeedsAttention).Message).To(ContainSubstring(patch))
		g.Expect(review.Leave(w.Input).Status.History).To(HaveExactElements(HaveField("Message", ContainSubstring(patch))), "after an uninstall")

		g.Expect(json.Unmarshal([]byte(patch), w.Snapshot.Deployment().Deployment)).To(Succeed())
		g.Expect(w.decide().Ended).To(HaveField("Outcome", v1alpha1.OutcomeUndone))
	}
}

func TestUndoThatCannotWorkRemovesNothing(t *testing.T) {
	t.Parallel()
	for because, change := range map[string]func(*rollout.Deployment){
		"keeps no old pod": func(d *rollout.Deployment) {
			d.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
		},
		"no longer exists": func(d *rollout.Deployment) { d.Old = nil },
	} {
		g := NewWithT(t)
		w := undoingAt(g, v1alpha1.StepUndoRescale)
		change(w.Snapshot.Deployment())
		g.Expect(w.decide()).To(And(HaveField("Effect", BeNil()), HaveField("Remedy.Handover.Setback", ContainSubstring(because))))
	}
}

func TestUndoGivesUpAFightOverTheReplicaSet(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := undoingAt(g, v1alpha1.StepUndoRescale)
	for rescales := 0; w.Guard.Status.Remedy.Handover.Setback == ""; rescales++ {
		g.Expect(rescales).To(BeNumerically("<", 200))
		grow, _ := until[effects.Rescale](w)
		w.Guard.Status = plan.AfterSuccess(w.Guard.Status, grow) // It is accepted, but does not last.
	}
	g.Expect(w.Guard.Status.Remedy.Handover.Setback).To(ContainSubstring("something keeps changing"))
}

func TestTemplateThatKeepsChangingDoesNotPutOffTheUndo(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := retired(g)
	w.Snapshot.Pods = nil
	for _, revision := range []string{"c", "d", "e", "f"} {
		g.Expect(w.Guard.Status.Remedy.Handover.UndoReason).To(BeEmpty())
		w.retarget(revision)
		g.Expect(w.decide().Ended).To(HaveField("Outcome", v1alpha1.OutcomeCancelled))
	}
	g.Expect(w.Guard.Status.Remedy).To(And(HaveField("Step", v1alpha1.StepUndoRescale), HaveField("Handover.Fallback", "a")))
}

// onProbation returns a Recreate whose successor has led and been Ready for ten seconds.
func onProbation(g *WithT) *world {
	w := retired(g)
	w.Snapshot.Locks, w.Snapshot.Pods = []rollout.Lock{Lease("lock", "app-new")}, []rollout.Pod{Pod("app-new", "b", NewFor(time.Minute), ReadyFor(10*time.Second))}
	w.Snapshot.Locks[0].AcquiredAt = Ago(10 * time.Second).Time
	g.Expect(w.decide().Remedy.Step).To(Equal(v1alpha1.StepProbation))
	return w
}

func TestProbationLastsForVerifyTimeout(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := onProbation(g)
	g.Expect(w.decide().LookAgain).To(BeTemporally("<=", Now().Add(110*time.Second)))
	w.Now = Now().Add(109 * time.Second)
	g.Expect(w.decide().Ended).To(BeNil())
	w.Now = Now().Add(110 * time.Second)
	g.Expect(w.ending()).To(HaveField("Outcome", v1alpha1.OutcomeSucceeded))

	w = onProbation(g)
	w.Draining = true
	g.Expect(w.ending()).To(HaveField("Outcome", v1alpha1.OutcomeSucceeded), "an uninstall does not wait for it")
}

func TestNextRecreateFallsBackToTheLastRevisionThatWorked(t *testing.T) {
	t.Parallel()
	for ready, fallback := range map[time.Duration]string{0: "a", 2 * time.Minute: "b"} {
		g := NewWithT(t)
		w := onProbation(g)
		w.retarget("c")
		w.Snapshot.Pods = append(w.Snapshot.Pods, Pod("app-next", "c", NewFor(time.Hour)))
		g.Expect(w.ending()).To(HaveField("Outcome", v1alpha1.OutcomeCancelled))
		w.Now = w.Now.Add(ready)
		g.Expect(w.decide().Remedy.Handover.Fallback).To(Equal(fallback))
	}
}

func TestLockThatAnUndoneRevisionRetakes(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := lockedOut()
	w.Snapshot.Locks[0] = Lease("lock", "app-new")
	w.Guard.Status.Undone = &v1alpha1.Undone{Revision: "b", Fallback: "a", Lock: w.Policy.Lock}
	spec := &w.Snapshot.Deployment().Spec
	spec.Paused, spec.RevisionHistoryLimit = true, new(int32)
	g.Expect(w.decide().Verdicts[0].BlockedBy()).To(ConsistOf(v1alpha1.VetoWorkloadPaused))

	spec.Paused = false
	w.carryOut(w.decide().Effect) // The fallback's label.
	g.Expect(w.decide().Effect).To(HaveField("Owners", ContainElement(HaveField("Kind", "RolloutGuard"))), "the fallback must be kept")
}

func TestFixThatTakesAnotherLockIsNotUndone(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := undoingAt(g, v1alpha1.StepVerify)
	w.retarget("c")
	w.Snapshot.Pods, w.Snapshot.Locks = []rollout.Pod{Pod("app-fix", "c")}, []rollout.Lock{Lease("another", "app-fix")}

	_, deleted := until[effects.DeletePod](w)

	g.Expect(deleted).To(BeFalse())
	g.Expect(w.Guard.Status.History[0].Outcome).To(Equal(v1alpha1.OutcomeSucceeded))
}

func TestSuccessorThatBecomesReadyJustAfterANewTemplateStaysOnProbation(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := undoingAt(g, v1alpha1.StepVerify)
	w.retarget("c")
	g.Expect(w.decide().Remedy.Step).To(Equal(v1alpha1.StepVerify), "the new template has no pod yet")
	w.Snapshot.Pods = append(w.Snapshot.Pods, Pod("app-fix", "c"))
	g.Expect(w.decide().Remedy.Step).To(Equal(v1alpha1.StepRetireFailed))
	ReadyFor(0)(&w.Snapshot.Pods[0])

	for range 3 {
		g.Expect(w.decide()).To(And(HaveField("Effect", BeNil()), HaveField("Remedy.Evidence.TargetRevision", "b"), HaveField("Remedy.Handover.Fallback", "a")))
	}
}

func TestHolderThatItsReplicaSetIsAboutToDeleteDoesNotEndTheRemedy(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := lockedOut()
	w.passPreflight()
	w.carryOut(w.decide().Effect) // The rehearsal.
	w.carryOut(w.decide().Effect) // The fallback's label.
	g.Expect(w.decide().Effect).To(BeAssignableToTypeOf(effects.ScaleDown{}))
	w.Snapshot.Deployment().Old[0].Spec.Replicas = new(int32)
	w.retarget("c")
	w.Snapshot.Pods = append(w.Snapshot.Pods, Pod("app-fix", "c", NewFor(0)))

	for range 3 {
		w.carryOut(w.decide().Effect)
	}

	g.Expect(w.Guard.Status.Remedy).To(And(
		HaveField("Step", v1alpha1.StepAwaitRelease), HaveField("Evidence.TargetRevision", "c"), HaveField("Handover.Fallback", "a")))
}

func TestTemplatesThatEachServeAreNeverUndone(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := onProbation(g)
	for _, revision := range []string{"c", "d", "e", "f", "g"} {
		w.Snapshot.Deployment().New.Spec.Replicas = new(int32)
		w.retarget(revision)
		w.Snapshot.Pods = []rollout.Pod{Pod("app-"+revision, revision, NewFor(time.Minute), ReadyFor(10*time.Second))}
		w.Snapshot.Locks = []rollout.Lock{Lease("lock", "app-"+revision)}
		w.decide()
		g.Expect(w.decide().Remedy.Step).To(Equal(v1alpha1.StepProbation))
	}
}

func TestApprovedRetryIsRehearsedToo(t *testing.T) {
	t.Parallel()
	w := retaken()
	w.Snapshot.Locks[0] = Lease("lock", "app-old")
	w.approve(w.decide().Verdicts[0].ID)
	NewWithT(t).Expect(w.decide().Effect).To(HaveField("Pod.Name", "app-new"))
}

func TestDetachThatKeepsFailingDoesNotHoldUpTheUndo(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := undoingAt(g, v1alpha1.StepVerify)
	w.Snapshot.Deployment().Spec.RevisionHistoryLimit = new(int32)
	w.Guard.Status = plan.AfterFailure(w.Guard.Status, w.decide().Effect, "the webhook is down", false, w.Now)
	w.Now = w.Guard.Status.Remedy.Deadline.Time
	g.Expect(w.decide().Remedy.Step).To(Equal(v1alpha1.StepUndoRescale))
}

func TestOldRestartsAreNoCrashLoop(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := heldDevice("1", Pod("app-2", "b", Container(5, RunningFor(20*time.Hour), Exited(1, time.Second, 20*time.Hour))))
	retire, _ := until[effects.ScaleDown](w)
	w.carryOut(retire)
	g.Expect(w.ending()).To(HaveField("Outcome", v1alpha1.OutcomeSucceeded))
}

func TestFrozenSetsPodsAreOrphanedOnlyWhereTheyShouldStay(t *testing.T) {
	t.Parallel()
	collided := func(otherSetsAge time.Duration) func(*world) {
		return func(w *world) {
			deployment := w.Snapshot.Deployment()
			deployment.Status.CollisionCount = new(int32(1))
			deployment.New.CreationTimestamp, deployment.Old[0].CreationTimestamp = Ago(time.Hour), Ago(otherSetsAge)
		}
	}
	for name, tc := range map[string]struct {
		pod      PodOption
		change   func(*world)
		orphaned bool
	}{
		"the set is created anew":          {NewFor(time.Hour), func(*world) {}, true},
		"its Deployment is being deleted":  {ReadyFor(time.Hour), func(w *world) { w.Snapshot.Deployment().DeletionTimestamp = new(Ago(0)) }, false},
		"abandoned, and the pod is broken": {NewFor(time.Hour), func(w *world) { w.retarget("c") }, false},
		"abandoned, and the pod serves":    {ReadyFor(time.Hour), func(w *world) { w.retarget("c") }, true},
		"a collision before the set":       {NewFor(time.Hour), collided(2 * time.Hour), true},
		"a new hash, and a broken pod":     {NewFor(time.Hour), collided(time.Minute), false},
		"a new hash, and the pod serves":   {ReadyFor(time.Hour), collided(time.Minute), true},
	} {
		w := newWorld(Deployment(Pod("app-new", "b", tc.pod)))
		set := w.Snapshot.Deployment().New
		set.Finalizers, set.DeletionTimestamp = []string{v1alpha1.FinalizerUndo}, new(Ago(0))
		tc.change(w)
		deletion, _ := recreate.Unmark(set, w.Snapshot).(effects.DeleteReplicaSet)
		NewWithT(t).Expect(deletion.Orphan).To(Equal(tc.orphaned), name)
	}
}

// After a new template, the Deployment scales its oldest unready set to zero. That set's pod can
// still lead and be Ready for a moment.
func TestUndoIsNotDoneWhileTheOldPodIsAboutToGo(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := undoingAt(g, v1alpha1.StepUndoVerify)
	w.retarget("c")
	w.Snapshot.Pods, w.Snapshot.Locks = []rollout.Pod{Pod("app-back", "a")}, []rollout.Lock{Lease("lock", "app-back")}
	w.Snapshot.Deployment().Set("a").Spec.Replicas = new(int32)

	g.Expect(w.decide().Remedy).To(HaveField("Step", v1alpha1.StepUndoVerify))

	for range 5 {
		w.carryOut(w.decide().Effect)
	}
	g.Expect(w.Snapshot.Deployment().Set("a").Spec.Replicas).To(HaveValue(BeEquivalentTo(1)))
	g.Expect(w.Guard.Status.History).To(BeEmpty(), "the ReplicaSet does not count its pod yet")

	w.Snapshot.Deployment().Set("a").Status.AvailableReplicas = 1
	w.Snapshot.Deployment().Set("b").Status.AvailableReplicas = 1
	g.Expect(w.decide().Remedy).To(HaveField("Step", v1alpha1.StepUndoVerify), "the failed set still counts a pod that has gone")

	w.Snapshot.Deployment().Set("b").Status.AvailableReplicas = 0
	for range 5 {
		w.carryOut(w.decide().Effect)
	}
	g.Expect(w.Guard.Status.History).To(HaveExactElements(HaveField("Outcome", v1alpha1.OutcomeUndone)))
}

func TestFallbackStaysDetachedWhileANewTemplateCompetesWithTheUndo(t *testing.T) {
	t.Parallel()
	for _, step := range []v1alpha1.RemedyStep{v1alpha1.StepUndoRescale, v1alpha1.StepUndoVerify} {
		g := NewWithT(t)
		w := undoingAt(g, step)
		w.Snapshot.Deployment().Spec.RevisionHistoryLimit = new(int32)
		w.retarget("c")

		for range 20 {
			w.carryOut(w.decide().Effect)
		}

		g.Expect(w.decide()).To(And(HaveField("Remedy.Step", v1alpha1.StepUndoVerify), HaveField("Effect", BeNil())))
		g.Expect(w.Snapshot.Deployment().Set("a")).To(And(Satisfy(func(set *appsv1.ReplicaSet) bool { return rollout.Detached(set) }),
			WithTransform(rollout.WantedPods, BeEquivalentTo(1))))
	}
}
