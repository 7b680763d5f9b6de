package plan_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// portReleased is a Recreate for a port that the new pod crashes on, just after the old pod has gone.
func portReleased(g *WithT, waiter PodOption) *world {
	w := retired(g)
	remedy := w.Guard.Status.Remedy
	remedy.Type, remedy.Evidence.Reason = v1alpha1.FindingHeldResource, "CrashLoopBackOff"
	remedy.Handover.Lock, remedy.Handover.Turn, remedy.Handover.Pods = nil, &v1alpha1.Turn{Successors: 1}, nil
	w.Snapshot.Pods, w.Snapshot.Locks = []rollout.Pod{Pod("app-new", "b", waiter)}, nil
	return w
}

func TestWaiterThatMayJustHaveGotThePortIsNotRestarted(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	g.Expect(portReleased(g, CrashingFor(time.Minute)).decide().Effect).To(BeAssignableToTypeOf(effects.DeletePod{}))
	g.Expect(portReleased(g, NewFor(time.Second)).decide()).To(And(HaveField("Effect", BeNil()), HaveField("Remedy.Step", v1alpha1.StepVerify)))
}

func TestCrashesDoNotCountWhileARestartedWaiterMayHaveThePort(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := portReleased(g, CrashingFor(time.Minute))
	w.decide()
	Terminating(&w.Snapshot.Pods[0])
	w.decide()
	w.Now = w.Now.Add(5 * time.Second)
	w.Guard.Status.Remedy.StartedAt = Ago(time.Minute)
	w.Snapshot.Pods = append(w.Snapshot.Pods, Pod("app-next", "b", CrashingFor(2*time.Second)))
	g.Expect(w.decide().Remedy.Step).To(Equal(v1alpha1.StepVerify))

	w.Snapshot.Pods = w.Snapshot.Pods[1:]
	g.Expect(w.decide().Remedy.Step).To(Equal(v1alpha1.StepVerify))

	w.Snapshot.Pods[0].Status.ContainerStatuses[0].RestartCount += 2
	g.Expect(w.decide().Remedy.Step).To(Equal(v1alpha1.StepUndoRescale))
}
