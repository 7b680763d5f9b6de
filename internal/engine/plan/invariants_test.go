package plan_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	"pgregory.net/rapid"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// TestMain seeds the property tests. The flags -rapid.seed and -rapid.checks override this.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func TestInvariants(t *testing.T) {
	t.Parallel()
	seen := map[string]bool{}
	rapid.Check(t, func(t *rapid.T) {
		g, w := NewWithT(t), drawWorld(t)
		step := func() {
			stored := *w.Guard.Status.DeepCopy()
			decision := w.decide()
			w.checkStopping(g, stored, decision)
			w.checkEffect(g, decision)
			seen[fmt.Sprintf("%T", decision.Effect)] = true
			if decision.Effect != nil && rarely(t, "request fails") {
				w.Guard.Status = plan.AfterFailure(w.Guard.Status, decision.Effect, "no", rarely(t, "denied"), w.Now)
			} else {
				w.carryOut(decision.Effect)
			}
		}
		for range rapid.IntRange(1, 25).Draw(t, "steps") {
			step()
			w.disturb(t)
		}

		// Stopping strands nothing.
		w.Policy.Suspend = true
		for range 100 {
			w.carryOut(w.decide().Effect)
			w.Now = w.Now.Add(30 * time.Second)
		}
		g.Expect(plan.Busy(w.Guard)).To(BeFalse())
		if deployment := w.Snapshot.Deployment(); deployment != nil {
			g.Expect(deployment.Sets()).NotTo(ContainElement(Satisfy(func(set *appsv1.ReplicaSet) bool { return rollout.Marked(set) })))
		}
	})
	for _, effect := range []string{
		"EvictPod", "DeletePod", "FreeLease", "ScaleDown", "Rescale", "SetOwners", "SetFinalizers", "CreateReplicaSet", "DeleteReplicaSet",
	} {
		NewWithT(t).Expect(seen).To(HaveKey("effects."+effect), "the generators must reach every effect")
	}
}

func (w *world) checkStopping(g *WithT, stored v1alpha1.RolloutGuardStatus, decision decision) {
	if stored.Remedy != nil && decision.Remedy != nil && decision.Ended == nil {
		g.Expect(decision.Remedy.Intent).To(Equal(stored.Remedy.Intent), "one remedy at a time")
	}
	if decision.Starts && decision.Remedy != nil && len(decision.Remedy.Waived) == 0 {
		g.Expect(w.Policy.Mode).To(Equal(v1alpha1.ModeEnforce))
		g.Expect(stored.Attempts.Failed).To(BeNumerically("<", w.Policy.MaxAttempts))
	}
	if !w.Policy.Suspend && !w.Policy.Excluded && w.Stop == nil && w.Policy.Mode != v1alpha1.ModeObserve {
		return
	}
	g.Expect(decision.Remedy != nil && stored.Remedy == nil).To(BeFalse(), "stopping starts nothing")
	g.Expect(decision.Background.FencedPods).To(BeEmpty())
	g.Expect(decision.Effect).NotTo(Or(BeAssignableToTypeOf(effects.EvictPod{}), BeAssignableToTypeOf(effects.ScaleDown{})))
}

func (w *world) checkEffect(g *WithT, decision decision) {
	if decision.Effect != nil {
		g.Expect(decision.Remedy).NotTo(BeNil(), "the intent is stored before the effect")
	}
	switch effect := decision.Effect.(type) {
	case effects.EvictPod:
		w.checkRemoval(g, effect.Pod, decision.Remedy)
	case effects.DeletePod:
		w.checkRemoval(g, effect.Pod, decision.Remedy)
	case effects.ScaleDown:
		g.Expect(effect.ReplicaSet.Name).NotTo(Equal(w.Snapshot.Workload.TargetRevision()))
		g.Expect(w.Snapshot.TargetPods()).To(ContainElement(Satisfy(rollout.Pod.Launched)), "no old pod goes for a revision that has never run")
		g.Expect(w.Snapshot.ActivePodsOf(effect.ReplicaSet.Name)).NotTo(ContainElement(Satisfy(isProtected)))
		g.Expect(w.Snapshot.OldPods()).NotTo(ContainElement(HaveField("NodeUnreachable", true)))
	case effects.Rescale:
		if set := w.Snapshot.Deployment().Set(effect.ReplicaSet.Name); set.DeletionTimestamp == nil {
			ready := min(int(rollout.WantedPods(set)), w.Snapshot.ReadyPodsOf(set.Name))
			g.Expect(int(effect.Replicas)).To(BeNumerically(">=", ready), "only ScaleDown retires a Ready pod")
		}
	case effects.FreeLease:
		lock := w.Snapshot.Locks[slices.IndexFunc(w.Snapshot.Locks, func(lock rollout.Lock) bool { return lock.UID == effect.Lease.UID })]
		g.Expect(lock.Identity).NotTo(HavePrefix("stranger"))
		g.Expect(w.Now.Sub(lock.RenewedAt)).To(BeNumerically(">=", lock.Duration/5))
	}
}

func (w *world) checkRemoval(g *WithT, pinned effects.Object, remedy *v1alpha1.Remedy) {
	pod, own := w.Snapshot.PodWithUID(pinned.UID)
	g.Expect(own).To(BeTrue())
	g.Expect(pinned.ResourceVersion).To(And(Not(BeEmpty()), Equal(pod.ResourceVersion)))
	g.Expect(pod.Terminating() || pod.NodeUnreachable || isProtected(pod)).To(BeFalse())
	if deployment := w.Snapshot.Deployment(); deployment != nil && deployment.Set(pod.Revision).DeletionTimestamp != nil {
		g.Expect(remedy.Handover.UndoReason != "" || remedy.Evidence.TargetRevision != pod.Revision).To(BeTrue(), "only an undo removes a successor")
		return
	}
	g.Expect(pod.Ready()).To(BeFalse())
	switch remedy.Type {
	case v1alpha1.FindingTerminatedLockHolder:
		g.Expect(pod.Finished()).To(BeTrue())
	case v1alpha1.FindingStaleRevision:
		w.checkStalePod(g, pod, remedy)
	default:
		g.Expect(remedy.Step).To(BeElementOf(v1alpha1.StepRehearse, v1alpha1.StepRestartWaiters, v1alpha1.StepUndoRestartWaiters))
		g.Expect(w.Snapshot.Locks).NotTo(ContainElement(And(HaveField("Name", "lock"), HaveField("Identity", HavePrefix(pod.Name+"_")))))
	}
}

func isProtected(pod rollout.Pod) bool {
	return pod.Labels[v1alpha1.LabelEnabled] != "" || pod.OwnedClaims != nil
}

// checkStalePod restates Kubernetes' rules, so that it does not judge the guardian by its own prediction.
func (w *world) checkStalePod(g *WithT, pod rollout.Pod, remedy *v1alpha1.Remedy) {
	set, ordinal := w.Snapshot.StatefulSet(), int32(pod.Name[len(pod.Name)-1]-'0')
	g.Expect(pod.Revision).NotTo(Equal(set.Status.UpdateRevision))
	switch strategy := set.Spec.UpdateStrategy; {
	case strategy.Type == "OnDelete":
		g.Expect(remedy.Waived).To(ContainElement(v1alpha1.VetoOnDeleteStrategy))
	case strategy.RollingUpdate == nil:
		g.Expect(ordinal >= set.Status.CurrentReplicas || set.Status.CurrentRevision == set.Status.UpdateRevision).To(BeTrue())
	case strategy.RollingUpdate.Partition != nil:
		g.Expect(ordinal).To(BeNumerically(">=", *strategy.RollingUpdate.Partition))
	}
	for lower := range ordinal {
		below, present := w.Snapshot.PodNamed(fmt.Sprint("zk-", lower))
		g.Expect(set.Parallel() || present && below.Ready()).To(BeTrue(), "the pod would not be created again")
	}
	for _, other := range w.Snapshot.TargetPods() {
		if waiting := other.Status.ContainerStatuses[0].State.Waiting; waiting != nil && !other.NodeUnreachable {
			g.Expect(strings.HasSuffix(waiting.Reason, "BackOff") || strings.HasPrefix(waiting.Reason, "Err")).To(BeFalse(), "the target revision is broken")
		}
	}
}

func TestRateIsKeptAndShared(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		g, limit, now := NewWithT(t), rapid.IntRange(1, 6).Draw(t, "limit"), time.Unix(0, 0)
		demand, served := map[string]plan.Demand{}, map[string]int{}
		names := []string{"a", "b", "c", "d"}[:rapid.IntRange(2, 4).Draw(t, "namespaces")]
		for _, name := range names {
			demand[name] = plan.Demand{Waiting: 1000, Since: now}
		}
		var recent []plan.Start
		for range 40 {
			now = now.Add(oneOf(t, "wait", time.Millisecond, time.Second, 31*time.Second))
			recent = slices.DeleteFunc(recent, func(start plan.Start) bool { return now.Sub(start.At) >= time.Minute })
			free, granted := limit-len(recent), 0
			// The first namespace asks far more often than the others.
			for _, name := range slices.Repeat(append([]string{"a", "a", "a"}, names...), limit) {
				if now = now.Add(time.Microsecond); plan.NextTurn(name, limit, recent, demand, now).IsZero() {
					recent, demand[name] = append(recent, plan.Start{Namespace: name, At: now}), plan.Demand{Waiting: 1000, Since: now}
					served[name]++
					granted++
				}
			}
			g.Expect(granted).To(Equal(free), "no slot is exceeded or wasted")
		}
		for _, name := range names {
			g.Expect(served[name]).To(BeNumerically(">=", served["a"]/2-1))
		}
	})
}
