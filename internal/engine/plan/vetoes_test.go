package plan_test

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func firstPod(option PodOption) func(*world) { return func(w *world) { option(&w.Snapshot.Pods[0]) } }

func optOut(pod *rollout.Pod) { pod.Labels[v1alpha1.LabelEnabled] = "False" }

func ownClaim(pod *rollout.Pod) { pod.OwnedClaims = []string{"data"} }

// causes brings each veto about in any world whose first pod is the one that would go.
func causes() map[v1alpha1.VetoReason]func(*world) {
	return map[v1alpha1.VetoReason]func(*world){
		"AwaitingApproval":  func(w *world) { w.Policy.Mode = v1alpha1.ModeApprove },
		"ObserveMode":       func(w *world) { w.Policy.Mode = v1alpha1.ModeObserve },
		"Suspended":         func(w *world) { w.Policy.Suspend = true },
		"Stopped":           func(w *world) { w.Stop = &gate.Stop{} },
		"NamespaceExcluded": func(w *world) { w.Policy.Excluded = true },
		"ReportOnly": func(w *world) {
			p, report := &w.Policy, v1alpha1.ActionReport
			clear(p.Actions)
			p.Actions[v1alpha1.SettingReleaseLoop], p.Release.PruneSecrets = report, false
		},
		"OutsideWindow": func(w *world) {
			night := v1alpha1.Settings{AllowedWindows: []v1alpha1.Window{{Schedule: "0 2 * * *", Duration: "1h"}}}
			w.Policy.Windows = policy.Config{Defaults: policy.Defaults{Settings: night}}.Resolve(w.Guard, nil, policy.OptIn{}).Policy.Windows
		},
		"Storm": func(w *world) {
			failure := v1alpha1.RemedyRecord{Intent: v1alpha1.Intent{Type: "LeaderLock"}, Outcome: "Undone", FinishedAt: Ago(29 * time.Minute)}
			w.FailedGuards = slices.Repeat([]*v1alpha1.RolloutGuard{{Status: v1alpha1.RolloutGuardStatus{History: []v1alpha1.RemedyRecord{failure}}}}, 5)
		},
		"AttemptsExhausted": func(w *world) {
			w.Policy.MaxAttempts, w.Guard.Status.Attempts = 1, v1alpha1.Attempts{Revision: "b", Failed: 2}
		},
		"RateLimited":       func(w *world) { w.RateLimitedUntil = w.Now.Add(time.Second) },
		"MissingPermission": func(w *world) { w.MissingPermissions = []string{"patch leases"} },
		"StatusOutdated":    func(w *world) { w.Snapshot.Workload.SetGeneration(99) },
		"NodeUnreachable":   firstPod(Unreachable),
		"PodOptedOut":       firstPod(optOut),
		"WouldDeleteClaim":  firstPod(ownClaim),
		"NoWayBack":         func(w *world) { w.Snapshot.Prerequisites, w.DryRunRefusal = rollout.Prerequisites{}, "no" },
		"WorkloadPaused":    func(w *world) { w.Snapshot.Deployment().Spec.Paused = true },
		"DisruptionBudget": func(w *world) {
			w.Snapshot.Budgets = []policyv1.PodDisruptionBudget{{Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}}}}
		},
		"LastWebhookBackend": func(w *world) {
			everything := admissionv1.Rule{APIGroups: []string{"*"}, Resources: []string{"*"}}
			w.Snapshot.Webhooks = []rollout.Webhook{{Rules: []admissionv1.RuleWithOperations{{Operations: []admissionv1.OperationType{"*"}, Rule: everything}}}}
		},
		"SameRevision": func(w *world) { w.Snapshot.StatefulSet().Spec.UpdateStrategy.RollingUpdate.Partition = new(int32(1)) },
		"OnDeleteStrategy": func(w *world) {
			w.Snapshot.StatefulSet().Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: "OnDelete"}
		},
		"MayBeRecovering":  firstPod(Container(0, RunningFor(time.Hour), corev1.ContainerState{})),
		"AmbiguousHolder":  func(w *world) { w.Snapshot.Locks[0].Contested = true },
		"LockWaitUnproven": func(w *world) { w.Policy.Lock = nil },
		"CannotRelease": func(w *world) {
			w.Snapshot.Locks[0].Kind, w.Policy.Lock.Kind = v1alpha1.LockConfigMap, v1alpha1.LockConfigMap
			CrashingFor(time.Hour)(&w.Snapshot.Pods[1])
		},
		"FencingDisabled": func(w *world) { w.Snapshot.Fencing.Enforced = nil },
		"FenceLimit":      func(w *world) { w.Snapshot.Fencing.Fences = make([]v1alpha1.RolloutFence, gate.MaxFencesPerNamespace) },
	}
}

func lockedOutMember() *world {
	w := lockedOut()
	w.Snapshot = StatefulSet(2, "a", "b", Pod("zk-0", "a"), Pod("zk-1", "b", NewFor(time.Hour)))
	w.Snapshot.Locks, w.Policy.Actions[v1alpha1.SettingLeaderLock] = []rollout.Lock{Lease("lock", "zk-0")}, v1alpha1.ActionEvict
	return w
}

func terminatedHolder() *world {
	w := lockedOut()
	Finished(&w.Snapshot.Pods[0])
	w.Snapshot.Locks[0].Owner = w.Snapshot.Pods[0].UID
	return w
}

func retaken() *world {
	w := lockedOut()
	slices.Reverse(w.Snapshot.Pods)
	w.Snapshot.Locks[0], w.Snapshot.Deployment().Spec.RevisionHistoryLimit = Lease("lock", "app-new"), new(int32)
	w.Guard.Status.Undone = &v1alpha1.Undone{Revision: "b", Fallback: "a", Lock: w.Policy.Lock}
	return w
}

// Each remedy acts in its world, and each veto that applies to it is enough to stop it.
func TestEachVetoStopsEachRemedy(t *testing.T) {
	t.Parallel()
	type reasons = []v1alpha1.VetoReason
	halts := reasons{"ObserveMode", "Suspended", "Stopped", "NamespaceExcluded", "ReportOnly"}
	consent := append(reasons{"AwaitingApproval"}, halts...)
	ofPods := append(reasons{
		"PodOptedOut", "WouldDeleteClaim", "OutsideWindow", "Storm", "AttemptsExhausted", "RateLimited", "StatusOutdated", "NodeUnreachable",
	}, consent...)
	ofRecreate := append(reasons{"NoWayBack", "WorkloadPaused", "DisruptionBudget", "LastWebhookBackend", "MissingPermission"}, ofPods...)
	ofLocks, ofFences := reasons{"AmbiguousHolder", "LockWaitUnproven", "CannotRelease"}, append(reasons{"FencingDisabled", "FenceLimit"}, consent...)
	ofMembers := append(reasons{"SameRevision", "OnDeleteStrategy", "DisruptionBudget"}, ofPods...)
	for name, tc := range map[string]struct {
		world  func() *world
		vetoes reasons
	}{
		"stale pod":         {func() *world { return newWorld(stuckSet()) }, append(reasons{"MayBeRecovering"}, ofMembers...)},
		"Recreate":          {lockedOut, slices.Concat(ofRecreate, ofLocks)},
		"locked-out member": {lockedOutMember, slices.Concat(ofMembers, ofLocks, reasons{"LastWebhookBackend"})},
		"terminated holder": {terminatedHolder, ofPods},
		"held resource":     {func() *world { return heldDevice("1") }, ofRecreate},
		"second undo":       {retaken, append(reasons{"PodOptedOut", "NodeUnreachable", "WorkloadPaused", "StatusOutdated", "AttemptsExhausted"}, halts...)},
		"fence":             {split, append(reasons{"PodOptedOut", "StatusOutdated"}, ofFences...)},
		"hold":              {func() *world { return upgraded(time.Second, failed, failed, failed) }, ofFences},
		"prune":             {leaking, append(reasons{"OutsideWindow"}, consent...)},
	} {
		g := NewWithT(t)
		g.Expect(tc.world().outcome()).To(BeElementOf("acts", "fences", "holds"), name)
		for _, veto := range tc.vetoes {
			w := tc.world()
			causes()[veto](w)
			g.Expect(w.outcome()).To(BeEquivalentTo(veto), name)
		}
	}
}

func TestApprovalStaysGoodWhileItIsRateLimited(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := newWorld(stuckSet())
	w.Policy.Mode, w.RateLimitedUntil = v1alpha1.ModeApprove, w.Now.Add(time.Minute)
	w.approve(w.decide().Verdicts[0].ID)
	g.Expect(w.outcome()).To(Equal("RateLimited"))
	w.Now = w.RateLimitedUntil
	g.Expect(w.outcome()).To(Equal("acts"))
}

func TestUndoneRevisionIsNotTriedAgain(t *testing.T) {
	t.Parallel()
	w := retaken()
	w.Snapshot.Locks[0] = Lease("lock", "app-old")
	NewWithT(t).Expect(w.outcome()).To(Equal("AttemptsExhausted"))
}

func TestWaitsForItsLabels(t *testing.T) {
	t.Parallel()
	w := newWorld(stuckSet())
	w.LabelsChanged = true
	NewWithT(t).Expect(w.outcome()).To(Equal("waits"))
}
