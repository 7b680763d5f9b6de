package plan_test

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// Generators of worlds for the property tests. They lean towards the states in which the guardian
// acts, since a world in which it does nothing proves little.

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func rarely(t *rapid.T, label string) bool { return rapid.IntRange(0, 11).Draw(t, label) == 7 }

func drawPod(t *rapid.T, name, revision string, usual PodOption) rollout.Pod {
	state := usual
	if rapid.IntRange(0, 3).Draw(t, "unusual") == 2 {
		age := oneOf(t, "age", time.Hour, time.Second)
		state = oneOf(t, "state", ReadyFor(age), NewFor(age), UnreadyFor(age), CrashingFor(age), PendingFor(age, "ErrImagePull"), Finished)
	}
	pod := Pod(name, revision, state)
	pod.UID += types.UID(fmt.Sprint(rapid.Uint64Range(1<<40, 1<<60).Draw(t, "uid")))
	if pod.NodeUnreachable = rarely(t, "lost"); rarely(t, "terminating") {
		Terminating(&pod)
	}
	if rarely(t, "protected") && rarely(t, "really") {
		oneOf(t, "how", optOut, ownClaim)(&pod)
	}
	return pod
}

func drawStatefulSet(t *rapid.T) *world {
	replicas := rapid.Int32Range(1, 3).Draw(t, "replicas")
	snapshot := StatefulSet(replicas, oneOf(t, "current", "a", "b"), "b")
	for i := range replicas {
		revision := oneOf(t, "revision", "c", "a", "b")
		usual := map[string]PodOption{"a": CrashingFor(time.Hour), "b": ReadyFor(time.Hour), "c": PendingFor(time.Hour, "ErrImagePull")}[revision]
		if !rarely(t, "missing") {
			snapshot.Pods = append(snapshot.Pods, drawPod(t, fmt.Sprint("zk-", i), revision, usual))
		}
	}
	set := snapshot.StatefulSet()
	set.Status.CurrentReplicas = rapid.Int32Range(0, replicas).Draw(t, "currentReplicas")
	switch oneOf(t, "strategy", "plain", "plain", "Parallel", "partition", "no block", "OnDelete") {
	case "Parallel":
		Parallel(set.StatefulSet)
	case "partition":
		set.Spec.UpdateStrategy.RollingUpdate.Partition = new(int32(1))
	case "no block":
		set.Spec.UpdateStrategy.RollingUpdate = nil
	case "OnDelete":
		set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
	}
	return newWorld(snapshot)
}

func drawDeployment(t *rapid.T) *world {
	w := newWorld(Deployment(drawPod(t, "app-old", "a", ReadyFor(time.Hour)), drawPod(t, "app-new", "b", NewFor(time.Hour)))).withFencing()
	spec := &w.Snapshot.Deployment().Spec
	spec.Strategy.RollingUpdate, spec.RevisionHistoryLimit = &appsv1.RollingUpdateDeployment{}, new(oneOf[int32](t, "history", 10, 0))
	w.Snapshot.Locks = []rollout.Lock{Lease("lock", "app-old")}
	if !rarely(t, "unnamed") {
		w.Policy.Lock = new(w.Snapshot.Locks[0].LockReference)
	}
	if rarely(t, "second lock") {
		w.Snapshot.Locks = append(w.Snapshot.Locks, Lease("other", "app-new"))
		w.Snapshot.Locks[1].CreatedAt = Now()
	}
	return w
}

func drawWorld(t *rapid.T) *world { return oneOf(t, "kind", drawStatefulSet, drawDeployment)(t) }

// disturb is what people and the cluster do between two decisions.
func (w *world) disturb(t *rapid.T) {
	switch oneOf(t, "event", "time", "time", "time", "time", "pod", "pod gone", "lock", "brake", "approve", "template") {
	case "time":
		w.Now = w.Now.Add(oneOf(t, "wait", 5*time.Second, 3*time.Minute, 24*time.Hour))
	case "pod":
		if i := rapid.IntRange(0, 2).Draw(t, "pod"); i < len(w.Snapshot.Pods) {
			w.Snapshot.Pods[i] = drawPod(t, w.Snapshot.Pods[i].Name, w.Snapshot.Pods[i].Revision, NewFor(time.Hour))
		}
	case "pod gone":
		w.Snapshot.Pods = w.Snapshot.PodsWhere(func(pod rollout.Pod) bool { return !pod.Terminating() })
	case "lock":
		w.Snapshot.Locks = []rollout.Lock{Lease("lock", oneOf(t, "holder", "app-new", "app-old", "stranger"))}
		w.Snapshot.Locks[0].RenewedAt = w.Now
	case "brake":
		w.Policy.Suspend, w.Policy.Excluded, w.Stop = rarely(t, "suspend"), rarely(t, "excluded"), oneOf(t, "stop", nil, nil, &gate.Stop{})
		w.Policy.Mode = oneOf(t, "mode", v1alpha1.ModeEnforce, v1alpha1.ModeApprove, v1alpha1.ModeObserve)
	case "template":
		if deployment := w.Snapshot.Deployment(); deployment != nil && rarely(t, "new template") {
			w.retarget(oneOf(t, "revision", "a", "b", "c"))
		}
	case "approve":
		if verdicts := review.Run(w.Input).Decision.Verdicts; len(verdicts) > 0 {
			w.approve(verdicts[0].ID)
		}
	}
}
