package plan_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// world carries a guard's state from one decision to the next, as the controller does.
type world struct {
	review.Input
}

func newWorld(snapshot rollout.Snapshot) *world {
	guard := &v1alpha1.RolloutGuard{Spec: v1alpha1.RolloutGuardSpec{TargetRef: snapshot.Workload.Target()}}
	guard.Namespace = "ns"
	return &world{review.NewInput(rollout.Observation{Guard: guard, Snapshot: snapshot}, policy.Config{}, Now())}
}

// decision is a review's decision, with when to look again.
type decision struct {
	plan.Decision

	LookAgain time.Time
}

func (w *world) decide() decision {
	result := review.Run(w.Input)
	for _, transition := range result.Decision.Transitions {
		if !transition.Allowed() {
			panic(fmt.Sprintf("step.Rules lacks the transition %+v", transition))
		}
	}
	w.Guard.Status = result.Status
	return decision{result.Decision, result.LookAgain}
}

func (w *world) approve(id string) {
	w.Guard.Annotations = map[string]string{v1alpha1.AnnotationApprove: id}
}

func stuckSet(others ...rollout.Pod) rollout.Snapshot {
	return StatefulSet(int32(1+len(others)), "a", "b", append([]rollout.Pod{Pod("zk-0", "a", CrashingFor(time.Hour))}, others...)...)
}

func TestEvictionIsPinnedToThePodThatWasJudged(t *testing.T) {
	t.Parallel()
	NewWithT(t).Expect(newWorld(stuckSet()).decide().Effect).
		To(Equal(effects.EvictPod{Pod: effects.Object{Name: "zk-0", UID: "zk-0@a", ResourceVersion: "7"}}))
}

func TestEvidenceAboutTheTargetRevision(t *testing.T) {
	t.Parallel()
	const long, brief = time.Hour, time.Second
	const acts, waits, vetoed = "acts", "waits", "NewRevisionBroken"
	betweenCrashes := Container(3, RunningFor(brief), Exited(1, brief, time.Minute))
	for name, tc := range map[string]struct {
		snapshot rollout.Snapshot
		want     string
	}{
		"a target pod works":                       {stuckSet(Pod("zk-1", "b")), acts},
		"a target pod has just begun to fail":      {stuckSet(Pod("zk-1", "b", PendingFor(brief, "ErrImagePull"))), vetoed},
		"a target pod fails beside one that works": {stuckSet(Pod("zk-1", "b"), Pod("zk-2", "b", CrashingFor(brief))), vetoed},
		"a target pod is Ready between crashes":    {stuckSet(Pod("zk-1", "b", ReadyFor(brief), betweenCrashes)), vetoed},
		"a target pod is starting":                 {stuckSet(Pod("zk-1", "b", PendingFor(brief, "ContainerCreating"))), waits},
		"a target pod never starts":                {stuckSet(Pod("zk-1", "b", PendingFor(long, "ContainerCreating"))), vetoed},
		"a target pod is never Ready":              {stuckSet(Pod("zk-1", "b", NewFor(long))), vetoed},
		"one is never Ready, another is":           {stuckSet(Pod("zk-1", "b", NewFor(long)), Pod("zk-2", "b")), acts},
		"a target pod is on a lost node":           {stuckSet(Pod("zk-1", "b", UnreadyFor(long), Unreachable)), acts},
		"never Ready, but nor was the stale pod": {
			StatefulSet(2, "a", "b", Pod("zk-0", "a", PendingFor(long, "ErrImagePull")), Pod("zk-1", "b", NewFor(long))), acts,
		},
		"the stale pod is having another try":  {StatefulSet(1, "a", "b", Pod("zk-0", "a", UnreadyFor(long), betweenCrashes)), waits},
		"Parallel, and a pod is going":         {With(stuckSet(Pod("zk-1", "a", Terminating)), Parallel), waits},
		"Parallel, and a pod has just arrived": {With(stuckSet(Pod("zk-1", "b", ReadyFor(brief))), Parallel), waits},
		"Parallel, and a pod is missing":       {With(StatefulSet(2, "a", "b", Pod("zk-0", "a", CrashingFor(long))), Parallel), waits},
		"Parallel, and nothing moves":          {With(stuckSet(Pod("zk-1", "b")), Parallel), acts},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			NewWithT(t).Expect(newWorld(tc.snapshot).outcome()).To(Equal(tc.want))
		})
	}
}

// Below the partition the controller would keep the pod, even though its replacement would be right.
func TestRevertDoesNotLiftThePartition(t *testing.T) {
	t.Parallel()
	snapshot := With(StatefulSet(1, "a", "a", Pod("zk-0", "b", CrashingFor(time.Hour))), func(set *appsv1.StatefulSet) {
		set.Spec.UpdateStrategy.RollingUpdate.Partition = new(int32(1))
	})
	NewWithT(t).Expect(newWorld(snapshot).decide().Verdicts[0].BlockedBy()).To(ConsistOf(v1alpha1.VetoSameRevision))
}

func TestRevertNeedsNoRollingUpdateBlock(t *testing.T) {
	t.Parallel()
	snapshot := With(StatefulSet(2, "a", "a", Pod("zk-0", "b", CrashingFor(time.Hour)), Pod("zk-1", "a")), func(set *appsv1.StatefulSet) {
		set.Spec.UpdateStrategy.RollingUpdate, set.Status.CurrentReplicas = nil, 1
	})
	NewWithT(t).Expect(newWorld(snapshot).decide().Effect).NotTo(BeNil())
}

func TestApprovalDoesNotWaive(t *testing.T) {
	t.Parallel()
	for veto, cause := range map[v1alpha1.VetoReason]func(*world){
		v1alpha1.VetoObserveMode:       func(w *world) { w.Policy.Mode = v1alpha1.ModeObserve },
		v1alpha1.VetoReportOnly:        func(w *world) { w.Policy.Actions[v1alpha1.SettingStaleRevision] = v1alpha1.ActionReport },
		v1alpha1.VetoSuspended:         func(w *world) { w.Policy.Suspend = true },
		v1alpha1.VetoNodeUnreachable:   func(w *world) { w.Snapshot.Pods[0].NodeUnreachable = true },
		v1alpha1.VetoStatusOutdated:    func(w *world) { w.Snapshot.StatefulSet().Generation++ },
		v1alpha1.VetoNewRevisionBroken: func(w *world) { w.Snapshot = stuckSet(Pod("zk-1", "b", CrashingFor(time.Hour))) },
		v1alpha1.VetoSameRevision: func(w *world) {
			w.Snapshot.StatefulSet().Spec.UpdateStrategy.RollingUpdate.Partition = new(int32(1))
		},
	} {
		t.Run(string(veto), func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			w := newWorld(stuckSet())
			w.Policy.MaxAttempts = 0
			cause(w)
			verdict := w.decide().Verdicts[0]
			g.Expect(verdict.BlockedBy()).To(ConsistOf(veto, v1alpha1.VetoAttemptsExhausted))

			w.approve(verdict.ID)

			g.Expect(w.decide().Remedy).To(BeNil())
		})
	}
}

func TestWaitsForTheRemedyOfAnotherGuard(t *testing.T) {
	t.Parallel()
	w := newWorld(stuckSet())
	w.Peers = []*v1alpha1.RolloutGuard{{Status: v1alpha1.RolloutGuardStatus{Remedy: &v1alpha1.Remedy{}}}}
	NewWithT(t).Expect(w.decide().Remedy).To(BeNil())
}

func TestHowARemovalEnds(t *testing.T) {
	t.Parallel()
	replacedOn := func(revision string) func(*world) {
		return func(w *world) {
			w.Snapshot.Pods = []rollout.Pod{Pod("zk-0", revision, NewFor(0), func(pod *rollout.Pod) { pod.UID = "new" })}
		}
	}
	for name, tc := range map[string]struct {
		then    func(*world)
		outcome v1alpha1.Outcome
		message string
	}{
		"replaced, though not Ready":  {replacedOn("b"), v1alpha1.OutcomeSucceeded, "now on revision b"},
		"back on the old revision":    {replacedOn("a"), v1alpha1.OutcomeFailed, "came back on revision a"},
		"never gone":                  {func(w *world) { w.Now = w.Now.Add(time.Hour) }, v1alpha1.OutcomeFailed, "still terminating"},
		"never replaced":              {func(w *world) { w.Snapshot.Pods, w.Now = nil, w.Now.Add(time.Hour) }, v1alpha1.OutcomeFailed, "no replacement"},
		"scaled down":                 {func(w *world) { w.Snapshot.StatefulSet().Spec.Replicas = new(int32) }, v1alpha1.OutcomeCancelled, "scaled down"},
		"workload deleted":            {func(w *world) { w.Snapshot = rollout.Snapshot{} }, v1alpha1.OutcomeCancelled, "was deleted"},
		"workload created anew":       {func(w *world) { w.Snapshot.StatefulSet().UID = "new" }, v1alpha1.OutcomeCancelled, "was deleted"},
		"a step from a later release": {func(w *world) { w.Guard.Status.Remedy.Step = "Later" }, v1alpha1.OutcomeCancelled, "a newer one may have begun"},
		"suspended, and replaced": {func(w *world) {
			w.Policy.Suspend = true
			replacedOn("b")(w)
		}, v1alpha1.OutcomeSucceeded, "was replaced"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			w := newWorld(stuckSet())
			w.decide()
			Terminating(&w.Snapshot.Pods[0])
			g.Expect(w.decide()).To(And(HaveField("Effect", BeNil()), HaveField("Remedy.Deadline.Time", BeTemporally("==", Now().Add(150*time.Second)))))

			tc.then(w)

			decision := w.decide()
			g.Expect(decision.Ended).To(And(HaveField("Outcome", tc.outcome), HaveField("Message", ContainSubstring(tc.message))))
			g.Expect(decision.Attempts.Failed == 1).To(Equal(tc.outcome == v1alpha1.OutcomeFailed))
		})
	}
}

func TestSetbacksAreSpacedOutAndThenFail(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := newWorld(stuckSet())
	requests := 0
	for ; len(w.Guard.Status.History) == 0; w.Now = w.Now.Add(time.Second) {
		if decision := w.decide(); decision.Effect != nil {
			requests++
			w.Guard.Status = plan.AfterFailure(w.Guard.Status, decision.Effect, "etcd is down", false, w.Now)
		}
	}
	g.Expect(requests).To(Equal(24), "every five seconds for two minutes")
	g.Expect(w.Guard.Status.History[0]).To(And(HaveField("Outcome", v1alpha1.OutcomeFailed), HaveField("Message", HaveSuffix("etcd is down"))))
	g.Expect(w.decide().Remedy).To(BeNil(), "the next attempt must not follow at once")
}

func TestEvidenceAgainstTheTargetOutlastsItsPod(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := newWorld(stuckSet(Pod("zk-1", "b", PendingFor(time.Hour, "ErrImagePull"))))
	w.decide()

	w.Snapshot.Pods = w.Snapshot.Pods[:1]
	g.Expect(w.decide().Verdicts[0].BlockedBy()).To(ConsistOf(v1alpha1.VetoNewRevisionBroken))

	w.Snapshot.StatefulSet().Status.UpdateRevision = "c"
	g.Expect(w.decide().Effect).NotTo(BeNil())
}

func TestCrashingSidecarDoesNotCostARecovery(t *testing.T) {
	t.Parallel()
	for ready, want := range map[bool][]v1alpha1.VetoReason{false: {v1alpha1.VetoMayBeRecovering}, true: {v1alpha1.VetoStillServing}} {
		w := newWorld(stuckSet())
		pod := w.Snapshot.Pods[0]
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "db"})
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{Name: "db", State: RunningFor(time.Hour), Ready: ready})
		NewWithT(t).Expect(w.decide().Verdicts[0].BlockedBy()).To(Equal(want))
	}
}

func TestAdoptedPodIsNotOnAnAbandonedRevision(t *testing.T) {
	t.Parallel()
	adopting := With(StatefulSet(1, "b", "b", Pod("zk-0", "a", UnreadyFor(time.Hour))), func(set *appsv1.StatefulSet) { set.CreationTimestamp = Ago(time.Hour) })
	NewWithT(t).Expect(newWorld(adopting).decide().Verdicts[0].BlockedBy()).To(ConsistOf(v1alpha1.VetoMayBeRecovering))
}

func TestErrorDoesNotOutliveASuccess(t *testing.T) {
	t.Parallel()
	w := newWorld(stuckSet())
	effect := w.decide().Effect
	before := w.Guard.Status.Remedy.DeepCopy()
	failed := plan.AfterFailure(w.Guard.Status, effect, "etcd is down", false, w.Now)
	NewWithT(t).Expect(plan.AfterSuccess(failed, effect).Remedy).To(Equal(before))
}
