package plan_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// lockedOut is an upgrade that is stuck on a Lease which the guard names.
func lockedOut() *world {
	w := newWorld(Deployment(Pod("app-old", "a"), Pod("app-new", "b", NewFor(time.Hour))))
	w.Snapshot.Locks = []rollout.Lock{Lease("lock", "app-old")}
	w.Policy.Lock = new(w.Snapshot.Locks[0].LockReference)
	return w
}

// retired takes it to where the old pod is terminating.
func retired(g *WithT) *world {
	w := lockedOut()
	w.passPreflight()
	w.carryOut(w.decide().Effect) // The rehearsal.
	w.carryOut(w.decide().Effect) // The fallback's label.
	g.Expect(w.decide().Effect).To(HaveField("IfEvictable", HaveExactElements(HaveField("Name", "app-old"))))
	w.Snapshot.Deployment().Old[0].Spec.Replicas = new(int32)
	Terminating(&w.Snapshot.Pods[0])
	g.Expect(w.decide().Effect).To(BeNil(), "the holder is still there")
	return w
}

// freedLeases lets ten minutes pass, in which pods go as soon as they are deleted.
func (w *world) freedLeases(eachSecond func()) (freed []string) {
	for range 600 {
		switch effect := w.decide().Effect.(type) {
		case effects.DeletePod:
			w.Snapshot.Pods = w.Snapshot.PodsWhere(func(pod rollout.Pod) bool { return pod.UID != effect.Pod.UID })
		case effects.Rescale:
			w.carryOut(effect)
		case effects.FreeLease:
			return append(freed, effect.Lease.Name)
		}
		w.Now = w.Now.Add(time.Second)
		eachSecond()
	}
	return nil
}

func TestOnlyTheLeaseOfAPodThatWasSeenToGoIsFreed(t *testing.T) {
	t.Parallel()
	gone := func(w *world) { w.Snapshot.Pods = w.Snapshot.Pods[1:] }
	for name, tc := range map[string]struct {
		then    func(*world)
		renewed bool
		freed   bool
	}{
		"it is gone":                    {gone, false, true},
		"it is still terminating":       {func(*world) {}, false, false},
		"it is gone, and still renews":  {gone, true, false},
		"a stranger has taken it since": {func(w *world) { gone(w); w.Snapshot.Locks[0] = Lease("lock", "stranger") }, false, false},
		"it is gone, from a lost node": {func(w *world) {
			Unreachable(&w.Snapshot.Pods[0])
			w.decide()
			gone(w)
		}, false, false},
		"it is gone, and so is the template": {func(w *world) { gone(w); w.retarget("c") }, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			w := retired(g)
			tc.then(w)
			freed := w.freedLeases(func() {
				if tc.renewed {
					w.Snapshot.Locks[0].RenewedAt = w.Now
				}
			})
			g.Expect(freed != nil).To(Equal(tc.freed))
		})
	}
}

func TestWaitersGoBeforeTheLease(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := retired(g)
	w.Snapshot.Pods, w.Now = w.Snapshot.Pods[1:], Now().Add(3*time.Second)

	g.Expect(w.decide().Effect).To(HaveField("Pod.Name", "app-new"))
	Terminating(&w.Snapshot.Pods[0])
	g.Expect(w.decide().Effect).To(HaveField("Lease.Name", "lock"))

	// The waiter takes it with its last breath.
	w.Snapshot.Locks[0] = Lease("lock", "app-new")
	g.Expect(w.decide().Effect).To(BeNil())
	w.Snapshot.Pods = nil
	g.Expect(w.decide().Effect).To(HaveField("Lease.Name", "lock"))
}

func TestSuccessorMustOutliveItsLivenessBudget(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := retired(g)
	w.Snapshot.Locks[0] = Lease("lock", "app-new")
	w.Snapshot.Pods = []rollout.Pod{Pod("app-new", "b", NewFor(0), ReadyFor(0))}
	w.Snapshot.Pods[0].Spec.Containers[0].LivenessProbe = &corev1.Probe{PeriodSeconds: 100, FailureThreshold: 3}
	g.Expect(w.decide().Remedy.Step).To(Equal(v1alpha1.StepVerify))

	w.Now = Now().Add(329 * time.Second)
	g.Expect(w.decide().Remedy.Step).To(Equal(v1alpha1.StepVerify), "verifyTimeout must not cut its probation short")

	w.Now = Now().Add(330 * time.Second)
	g.Expect(w.ending()).To(HaveField("Outcome", v1alpha1.OutcomeSucceeded))
}

func TestOnlyExitsUnderTheLockAreCrashes(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := retired(g)
	killed := func(times int32) PodOption {
		return Container(times, RunningFor(0), Exited(2, 8*time.Second, time.Minute))
	}
	lead := func(holder string, first, second int32) decision {
		w.Snapshot.Pods = []rollout.Pod{Pod("app-1", "b", NewFor(time.Hour), killed(first)), Pod("app-2", "b", NewFor(time.Hour), killed(second))}
		w.Snapshot.Locks = []rollout.Lock{Lease("lock", holder)}
		w.Snapshot.Locks[0].AcquiredAt = Now()
		return w.decide()
	}
	g.Expect(lead("app-1", 9, 9).Remedy.Step).To(Equal(v1alpha1.StepVerify), "both were killed while they waited")
	g.Expect(lead("app-1", 10, 12).Remedy.Step).To(Equal(v1alpha1.StepVerify), "one crash may be chance")
	g.Expect(lead("app-2", 15, 12).Remedy.Step).To(Equal(v1alpha1.StepVerify), "the first is a waiter again")
	g.Expect(lead("app-2", 15, 13).Remedy.Step).To(Equal(v1alpha1.StepUndoRescale))
}

func TestVerifyTimeoutCoversTheStartupProbe(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := retired(g)
	w.Snapshot.Pods, w.Snapshot.Locks = nil, nil
	w.Snapshot.Deployment().Spec.Template.Spec.Containers = []corev1.Container{{StartupProbe: &corev1.Probe{PeriodSeconds: 10, FailureThreshold: 60}}}
	g.Expect(w.decide().Remedy.Deadline.Time).To(BeTemporally("==", Now().Add(10*time.Minute)))
}

func TestRecreateIsCalledOffUntilTheHolderIsRetired(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*world){
		"suspended":            func(w *world) { w.Policy.Suspend = true },
		"paused":               func(w *world) { w.Snapshot.Deployment().Spec.Paused = true },
		"the new pod is Ready": func(w *world) { ReadyFor(0)(&w.Snapshot.Pods[1]) },
		"no longer named":      func(w *world) { w.Policy.Lock = nil },
	} {
		w := lockedOut()
		w.decide()
		change(w)
		NewWithT(t).Expect(w.decide()).To(And(HaveField("Effect", BeNil()), HaveField("Ended.Outcome", v1alpha1.OutcomeCancelled)), name)
	}
}

func TestWhichWebhooksVeto(t *testing.T) {
	t.Parallel()
	rule := func(group, resource string, operation admissionv1.OperationType) []admissionv1.RuleWithOperations {
		return []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{operation}, Rule: admissionv1.Rule{APIGroups: []string{group}, Resources: []string{resource}},
		}}
	}
	others := map[string]string{"app": "other"}
	for name, tc := range map[string]struct {
		webhook rollout.Webhook
		vetoes  bool
	}{
		"on everything":             {rollout.Webhook{Rules: rule("*", "*/*", "*")}, true},
		"on what an undo changes":   {rollout.Webhook{Rules: rule("apps", "deployments", "UPDATE")}, true},
		"on its own resources":      {rollout.Webhook{Rules: rule("example.com", "*", "*")}, false},
		"on other pods":             {rollout.Webhook{Rules: rule("", "pods", "CREATE"), ObjectSelector: &metav1.LabelSelector{MatchLabels: others}}, false},
		"served by another program": {rollout.Webhook{Rules: rule("", "pods", "CREATE"), Backends: others}, false},
	} {
		w := lockedOut()
		w.Snapshot.Webhooks = []rollout.Webhook{tc.webhook}
		NewWithT(t).Expect(w.decide().Effect == nil).To(Equal(tc.vetoes), name)
	}
}

func TestWebhookByURLVetoesOnlyForAPodThatCanBeReached(t *testing.T) {
	t.Parallel()
	pods := []admissionv1.RuleWithOperations{{
		Operations: []admissionv1.OperationType{admissionv1.Create}, Rule: admissionv1.Rule{APIGroups: []string{""}, Resources: []string{"pods"}},
	}}
	for selects, vetoed := range map[string]bool{"app": true, "other": false} {
		w := lockedOut()
		w.Snapshot.Webhooks = []rollout.Webhook{{Name: "external", Rules: pods, ByURL: true}}
		w.Snapshot.Prerequisites.Services = []corev1.Service{{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns"}, Spec: corev1.ServiceSpec{Selector: map[string]string{"app": selects}},
		}}
		NewWithT(t).Expect(w.decide()).To(And(HaveField("Starts", !vetoed), HaveField("Judged", HaveExactElements(HaveField("Approvable()", vetoed)))), selects)
	}
}

func TestForceDeletedHolderIsGivenLongerToRenew(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := retired(g)
	w.Snapshot.Pods[0].DeletionGracePeriodSeconds = new(int64)
	w.decide()
	w.Snapshot.Pods = w.Snapshot.Pods[1:]
	g.Expect(w.freedLeases(func() {
		if w.Now.Sub(w.Snapshot.Locks[0].RenewedAt) > 5*time.Second {
			w.Snapshot.Locks[0].RenewedAt = w.Now
		}
	})).To(BeEmpty())
}

func TestVerifyTimeoutStartsWhenALockThatIsNotFreedExpires(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := lockedOut()
	lock := &w.Snapshot.Locks[0]
	lock.Kind, lock.Duration, w.Policy.Lock = v1alpha1.LockConfigMap, 137*time.Second, &lock.LockReference
	w.passPreflight()
	w.carryOut(w.decide().Effect)
	w.decide()
	w.Snapshot.Pods, w.Snapshot.Deployment().Old[0].Spec.Replicas = nil, new(int32)
	g.Expect(w.decide().Remedy.Deadline.Time).To(BeTemporally("==", Now().Add(2*time.Minute+137*time.Second)))
}

func TestEndedHoldersLeaseIsWatchedUntilItHasAReadyLeader(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	freed := func() *world {
		w := terminatedHolder()
		g.Expect(w.decide().Effect).To(BeAssignableToTypeOf(effects.DeletePod{}))
		w.Snapshot.Pods, w.Snapshot.Locks = w.Snapshot.Pods[1:], nil
		g.Expect(w.decide()).To(And(HaveField("Effect", BeNil()), HaveField("Remedy.Step", v1alpha1.StepRemovePod)))
		return w
	}

	killed := freed()
	Container(1, RunningFor(0), Exited(2, 8*time.Second, 9*time.Second))(&killed.Snapshot.Pods[0])
	killed.Snapshot.Locks = []rollout.Lock{Lease("lock", "app-new")}
	killed.Snapshot.Locks[0].RenewedAt = Ago(10 * time.Second).Time
	g.Expect(killed.decide().Effect).To(BeAssignableToTypeOf(effects.FreeLease{}))

	led, neverLed := freed(), freed()
	ReadyFor(0)(&led.Snapshot.Pods[0])
	led.Snapshot.Locks, neverLed.Now = []rollout.Lock{Lease("lock", "app-new")}, neverLed.Now.Add(time.Hour)
	for _, w := range []*world{led, neverLed} {
		g.Expect(w.decide().Effect).To(BeNil())
		g.Expect(w.Guard.Status.History).To(HaveExactElements(HaveField("Outcome", v1alpha1.OutcomeSucceeded)))
	}
}

func TestLeaseOfAWaiterThatWasKilledAsItTookItIsFreed(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		renewedAgo, killedAgo time.Duration
		freed                 bool
	}{
		"killed after the last renewal": {10 * time.Second, 9 * time.Second, true},
		"killed before it":              {10 * time.Second, 11 * time.Second, false},
		"no renewal is missed yet":      {2 * time.Second, time.Second, false},
	} {
		g := NewWithT(t)
		w := retired(g)
		w.Snapshot.Pods, w.Snapshot.Locks = nil, nil
		g.Expect(w.decide().Remedy.Step).To(Equal(v1alpha1.StepVerify))
		w.Snapshot.Pods = []rollout.Pod{Pod("app-next", "b", NewFor(time.Minute), Container(1, RunningFor(0), Exited(2, 8*time.Second, tc.killedAgo)))}
		w.Snapshot.Locks = []rollout.Lock{Lease("lock", "app-next")}
		w.Snapshot.Locks[0].RenewedAt = Ago(tc.renewedAgo).Time
		_, freed := w.decide().Effect.(effects.FreeLease)
		g.Expect(freed).To(Equal(tc.freed), name)
	}
}

func TestRetryAnnotationGoesWithTheRemedy(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := lockedOut()
	w.passPreflight()
	w.carryOut(w.decide().Effect)
	set := w.Snapshot.Deployment().New
	set.Annotations, w.Policy.Suspend = map[string]string{v1alpha1.AnnotationRetry: "2026-03-01T12:00:00Z"}, true

	g.Expect(w.decide()).To(And(HaveField("Remedy.Step", v1alpha1.StepFinish), HaveField("Effect", effects.RetryCreation{ReplicaSet: effects.Pin(set)})))
	set.Annotations = nil
	g.Expect(w.decide().Ended).To(HaveField("Outcome", v1alpha1.OutcomeCancelled))
}

func TestLockThatOutlivesItsPodIsNamed(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	w := retired(g)
	lock := rollout.Lock{LockReference: v1alpha1.LockReference{Kind: v1alpha1.LockConfigMap, Namespace: "shop", Name: "lock"}, Owner: w.Snapshot.Pods[0].UID}
	w.Snapshot.Locks, w.Guard.Status.Remedy.Handover.Lock, w.Snapshot.Pods = []rollout.Lock{lock}, &lock.LockReference, w.Snapshot.Pods[1:]
	w.Now = w.Now.Add(time.Hour)

	g.Expect(w.decide().Remedy.Handover.UndoReason).To(ContainSubstring("kubectl delete -n shop configmap lock"))
}
