package plan_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func (w *world) withFencing() *world {
	w.Snapshot.Fencing = rollout.Fencing{Enabled: true, Enforced: []v1alpha1.FenceKind{v1alpha1.FencePod, v1alpha1.FenceRelease}}
	w.Policy.Actions[v1alpha1.SettingSplitBrain], w.Policy.Actions[v1alpha1.SettingReleaseLoop] = v1alpha1.ActionFence, v1alpha1.ActionHold
	return w
}

func split() *world {
	w := newWorld(Deployment(Pod("app-old", "a", Terminating), Pod("app-new", "b", NewFor(time.Second)))).withFencing()
	w.Snapshot.Locks = []rollout.Lock{Lease("before", "app-old"), Lease("after", "app-new")}
	w.Snapshot.Locks[1].CreatedAt, w.Snapshot.Locks[1].AcquiredAt = Now(), Now()
	return w
}

func TestWhatIsASplitBrain(t *testing.T) {
	t.Parallel()
	forLife := func(w *world, i int) {
		w.Snapshot.Locks[i].Owner, w.Snapshot.Locks[i].Identity = w.Snapshot.Pods[i].UID, ""
	}
	const fenced, none = "fences", "no finding"
	for name, tc := range map[string]struct {
		change func(*world)
		want   string
	}{
		"a new Lease":                      {func(*world) {}, fenced},
		"the new pod's status lags":        {func(w *world) { PendingFor(time.Second, "ContainerCreating")(&w.Snapshot.Pods[1]) }, fenced},
		"a Lease from before the revision": {func(w *world) { w.Snapshot.Locks[1].CreatedAt = Ago(time.Hour).Time }, none},
		"that, against a lock for life":    {func(w *world) { w.Snapshot.Locks[1].CreatedAt = Ago(time.Hour).Time; forLife(w, 0) }, fenced},
		"one name, and one is for life":    {func(w *world) { w.Snapshot.Locks[1].Name = "before"; forLife(w, 0) }, fenced},
		"one name, passing on":             {func(w *world) { w.Snapshot.Locks[1].Name, w.Snapshot.Locks[1].Kind = "before", v1alpha1.LockConfigMap }, none},
		"the old Lease has expired":        {func(w *world) { w.Snapshot.Locks[0].RenewedAt = Ago(15 * time.Second).Time }, none},
		"the old program has exited":       {func(w *world) { w.Snapshot.Pods[0].Status.ContainerStatuses[0].State = Exited(0, time.Hour, 0) }, none},
		"the new pod is going":             {func(w *world) { Terminating(&w.Snapshot.Pods[1]) }, none},
		"a lock in another namespace":      {func(w *world) { w.Snapshot.Locks[1].Namespace = "other" }, none},
		"an identity that others share":    {func(w *world) { w.Snapshot.Locks[0].Contested = true }, none},
		"two shards":                       {func(w *world) { w.Snapshot.Locks[0].Name, w.Snapshot.Locks[1].Name = "shard-0", "shard-1" }, none},
		"both pods are new":                {func(w *world) { w.Snapshot.Pods[0].Revision = "b" }, none},
		"the new pod keeps crashing":       {func(w *world) { CrashingFor(time.Second)(&w.Snapshot.Pods[1]) }, "NewRevisionBroken"},
		"the new pod's node is lost":       {func(w *world) { Unreachable(&w.Snapshot.Pods[1]) }, "NodeUnreachable"},
		"the target is not known":          {func(w *world) { w.Snapshot.Deployment().Generation++ }, "StatusOutdated"},
		"the policy is missing":            {func(w *world) { w.Snapshot.Fencing.Enforced = []v1alpha1.FenceKind{v1alpha1.FenceRelease} }, "FencingDisabled"},
		"Observe":                          {func(w *world) { w.Policy.Mode = v1alpha1.ModeObserve }, "ObserveMode"},
		"the namespace is full":            {func(w *world) { w.Snapshot.Fencing.Fences = make([]v1alpha1.RolloutFence, gate.MaxFencesPerNamespace) }, "FenceLimit"},
	} {
		w := split()
		tc.change(w)
		NewWithT(t).Expect(w.outcome()).To(Equal(tc.want), name)
	}
}

func TestFenceOutlasts(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*world){
		"the Lease that it starves": func(w *world) { w.Snapshot.Locks[0].RenewedAt = Ago(time.Hour).Time },
		"a change of scale":         func(w *world) { w.Snapshot.Deployment().Generation++ },
		"a third template":          func(w *world) { w.Snapshot.Deployment().New = nil },
	} {
		w := split()
		w.decide()
		change(w)
		NewWithT(t).Expect(w.decide().Background).To(And(HaveField("FencedPods", HaveLen(1)), HaveField("Began", BeEmpty())), name)
	}
}

func TestApprovalOfAFenceIsUsedOnce(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := split()
	w.Policy.Mode = v1alpha1.ModeApprove
	w.approve(w.decide().Verdicts[0].ID)
	for _, suspend := range []bool{false, false, true} {
		w.Policy.Suspend = suspend
		g.Expect(w.decide().Background.FencedPods == nil).To(Equal(suspend))
	}
	w.Policy.Suspend = false
	g.Expect(w.outcome()).To(Equal("AwaitingApproval"))
}

func TestNamespaceNeverGetsMoreFencesThanItsLimit(t *testing.T) {
	t.Parallel()
	var guards []*v1alpha1.RolloutGuard
	for _, name := range "abcdefghijklmnopqrstuvwxyz" {
		hold := &v1alpha1.Hold{Phase: v1alpha1.PhaseHolding, Intent: v1alpha1.Intent{Evidence: v1alpha1.RemedyEvidence{Release: string(name)}}}
		guards = append(guards, &v1alpha1.RolloutGuard{ObjectMeta: metav1.ObjectMeta{Name: string(name)}, Status: v1alpha1.RolloutGuardStatus{Hold: hold}})
	}
	NewWithT(t).Expect(plan.SyncFences(guards, nil)).To(HaveLen(gate.MaxFencesPerNamespace))
}

func TestFenceLiftsOnceTheSuccessorHasTheOldLockToo(t *testing.T) {
	t.Parallel()
	w := split()
	w.decide()
	w.Snapshot.Locks[0] = Lease("before", "app-new")
	NewWithT(t).Expect(w.decide().Background.FencedPods).To(BeEmpty())
}
