package plan_test

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// These tests are about pods that take long to start or to stop.

func TestOldPodStaysWhileTheRehearsedPodShutsDown(t *testing.T) {
	t.Parallel()
	g, w := NewWithT(t), lockedOut()
	lingering := Pod("app-new", "b", NewFor(time.Hour))
	w.passPreflight()
	w.carryOut(w.decide().Effect)
	lingering.DeletionTimestamp, lingering.DeletionGracePeriodSeconds = new(Ago(-10*time.Minute)), new(int64(600))
	w.Snapshot.Pods = append(w.Snapshot.Pods, lingering)

	w.Now = w.Now.Add(time.Minute)
	g.Expect(w.decide()).To(And(HaveField("Effect", BeNil()), HaveField("Remedy.Step", v1alpha1.StepRehearse)))

	w.Now = w.Now.Add(2 * time.Minute)
	g.Expect(w.decide().Ended).To(And(HaveField("Outcome", v1alpha1.OutcomeFailed), HaveField("Message", ContainSubstring("still runs"))))
}

// runFor carries out all that is decided in some time. It returns the steps that the remedy was at.
func (w *world) runFor(duration time.Duration) (steps []v1alpha1.RemedyStep) {
	for end := w.Now.Add(duration); w.Now.Before(end); w.Now = w.Now.Add(5 * time.Second) {
		decision := w.decide()
		if w.carryOut(decision.Effect); decision.Remedy != nil {
			steps = append(steps, decision.Remedy.Step)
		}
	}
	return steps
}

// neverReady takes a Recreate to where its only pod runs, and does not become Ready.
func neverReady(g *WithT, options ...PodOption) *world {
	w := retired(g)
	w.Snapshot.Locks, w.Snapshot.Pods = nil, []rollout.Pod{Pod("app-next", "b", append([]PodOption{NewFor(0)}, options...)...)}
	w.Guard.Status.Remedy.Step = v1alpha1.StepVerify
	return w
}

func TestUndoInterruptsOnlyAnInitContainerThatHasFinishedBefore(t *testing.T) {
	t.Parallel()
	initializing := func(pod *rollout.Pod) {
		pod.Spec.InitContainers = []corev1.Container{{Name: "wait"}}
		pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "wait", State: pod.Status.ContainerStatuses[0].State}}
		pod.Status.ContainerStatuses[0].State = WaitingFor("PodInitializing")
	}
	for finishedBefore, undone := range map[string]bool{"b": true, "": false, "another revision": false} {
		g := NewWithT(t)
		w := neverReady(g, initializing)
		w.Guard.Status.Remedy.Handover.InitializedRevision = finishedBefore
		g.Expect(w.runFor(10*time.Minute)).To(WithTransform(func(steps []v1alpha1.RemedyStep) bool {
			return slices.Contains(steps, v1alpha1.StepUndoRescale)
		}, Equal(undone)), finishedBefore)
	}
}

func TestOldRevisionGetsTheTimeThatItsLastStartTook(t *testing.T) {
	t.Parallel()
	for lastStart, waits := range map[int32]bool{150: true, 5: false} {
		g := NewWithT(t)
		w := neverReady(g)
		g.Expect(w.runFor(3 * time.Minute)).To(ContainElement(v1alpha1.StepUndoVerify))
		w.Now = Now().Add(3 * time.Hour)
		w.Snapshot.Pods = []rollout.Pod{Pod("app-back", "a", NewFor(200*time.Second-3*time.Hour))}
		w.Guard.Status.ShortOfSpec = &v1alpha1.ShortOfSpec{Since: Ago(time.Hour), StartSeconds: lastStart}
		g.Expect(w.decide().Remedy.Handover.Setback == "").To(Equal(waits), "%d seconds", lastStart)
	}
}
