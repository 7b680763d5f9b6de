package loop

import (
	"context"
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe"
	"github.com/rollout-guardian/rollout-guardian/test/harness/reviewtest"
)

// These tests are about the order of the loop's own steps. What the remedies do to a cluster is
// tested against the real controllers, in test/suites/scenarios.

// rig is a loop whose cache and API server can differ, and which notes what it asks of the server.
type rig struct {
	*WithT

	t      *testing.T
	loop   *Loop
	server client.Client
	// calls has "read pods", "store" and each effect, in order.
	calls []string
	// storeFails and effectFails are the API server's answers.
	storeFails, effectFails error
}

func guardKey() types.NamespacedName { return types.NamespacedName{Namespace: "ns", Name: "zk"} }

// objectsWith returns a guard and a StatefulSet whose only pod is on an earlier revision.
func objectsWith(state PodOption) []client.Object {
	set, pod := StatefulSet(1, "a", "b").StatefulSet().StatefulSet, Pod("zk-0", "a", state).Pod
	set.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "zk"}}
	pod.Labels[appsv1.StatefulSetRevisionLabel], pod.Spec.NodeName = "a", ""
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: "zk", UID: set.UID, Controller: new(true)}}
	guard := &v1alpha1.RolloutGuard{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "zk", ResourceVersion: "1"},
		Spec:       v1alpha1.RolloutGuardSpec{TargetRef: v1alpha1.TargetReference{Kind: v1alpha1.KindStatefulSet, Name: "zk"}},
	}
	return []client.Object{guard, set, pod}
}

func newRig(t *testing.T, inCache, onServer PodOption) *rig {
	t.Helper()
	r, scheme := &rig{WithT: NewWithT(t), t: t}, runtime.NewScheme()
	r.Expect(errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), policyv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme))).To(Succeed())
	r.server = fake.NewClientBuilder().WithScheme(scheme).WithObjects(objectsWith(onServer)...).WithStatusSubresource(&v1alpha1.RolloutGuard{}).
		WithIndex(&v1alpha1.RolloutGuard{}, observe.FieldTargetName, func(client.Object) []string { return []string{"zk"} }).
		WithInterceptorFuncs(interceptor.Funcs{
			List: func(ctx context.Context, server client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
				if _, isPods := list.(*corev1.PodList); isPods {
					r.calls = append(r.calls, "read pods")
				}
				return server.List(ctx, list, options...)
			},
			SubResourceUpdate: func(ctx context.Context, server client.Client, _ string, object client.Object, _ ...client.SubResourceUpdateOption) error {
				if r.calls = append(r.calls, "store"); r.storeFails != nil {
					return r.storeFails
				}
				return server.Status().Update(ctx, object)
			},
		}).Build()
	cached := reviewtest.Cached(t, objectsWith(inCache))
	r.loop = &Loop{
		Now: time.Now, Go: func(work func()) { go work() }, Store: InCluster{r.server}, Cached: cached, Live: cached.LiveFrom(r.server), Actor: r,
		Config: policy.Config{Limits: policy.Limits{RemediesPerMinute: 1}},
	}
	return r
}

// Run implements act.Runner.
func (r *rig) Run(_ context.Context, _ string, effect effects.Effect) error {
	r.calls = append(r.calls, effect.String())
	return r.effectFails
}

func (r *rig) reconcile() error {
	_, err := r.loop.Run(r.t.Context(), guardKey())
	return err
}

func (r *rig) status() v1alpha1.RolloutGuardStatus {
	var guard v1alpha1.RolloutGuard
	r.Expect(r.server.Get(r.t.Context(), guardKey(), &guard)).To(Succeed())
	return guard.Status
}

func crashing() PodOption { return CrashingFor(time.Hour) }

func TestRemedyIsConfirmedAndStoredBeforeItsEffect(t *testing.T) {
	t.Parallel()
	r := newRig(t, crashing(), crashing())
	r.Expect(r.reconcile()).To(Succeed())
	r.Expect(r.calls).To(HaveExactElements("read pods", "store", "evict pod zk-0"))
}

func TestReviewWaitsAMomentForTheCacheToShowTheLastWrite(t *testing.T) {
	t.Parallel()
	g, now := NewWithT(t), time.Now()
	guard := func(version string) *v1alpha1.RolloutGuard {
		remedy := &v1alpha1.Remedy{Intent: v1alpha1.Intent{Pod: "zk-0", PodUID: Pod("zk-0", "a").UID}}
		return &v1alpha1.RolloutGuard{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}, Status: v1alpha1.RolloutGuardStatus{Remedy: remedy}}
	}
	waits := func(version string, after time.Duration, pods ...rollout.Pod) bool {
		written := afterEffect(guard("10"), ownWrite{}, now)
		_, behind := written.awaited(review.Input{Guard: guard(version), Snapshot: rollout.Snapshot{Pods: pods}, Now: now.Add(after)})
		return behind
	}
	leaving := Pod("zk-0", "a", Terminating)
	g.Expect(waits("9", 0, leaving)).To(BeTrue(), "for the guard")
	g.Expect(waits("10", 0, Pod("zk-0", "a"))).To(BeTrue(), "for the pod")
	g.Expect(waits("10", 0, leaving)).To(BeFalse())
	g.Expect(waits("9", time.Second, Pod("zk-0", "a"))).To(BeFalse(), "a watch that lags must not hold up the remedy")
}

func TestPodThatHasRecoveredSinceTheCacheSawItStays(t *testing.T) {
	t.Parallel()
	r := newRig(t, crashing(), ReadyFor(time.Second))
	r.Expect(r.reconcile()).To(Succeed())
	r.Expect(r.calls).To(HaveExactElements("read pods", "store"))
	r.Expect(r.status().Findings).To(BeEmpty())
}

func TestGuardWithNothingToDoReadsOnlyTheCache(t *testing.T) {
	t.Parallel()
	r := newRig(t, ReadyFor(time.Hour), crashing())
	r.Expect(r.reconcile()).To(Succeed())
	r.Expect(r.calls).To(HaveExactElements("store"))
}

func TestRemedyThatCannotBeStoredDoesNothingAndGivesItsSlotBack(t *testing.T) {
	t.Parallel()
	resource := schema.GroupResource{}
	for _, failure := range []error{
		apierrors.NewConflict(resource, "zk", nil), apierrors.NewServiceUnavailable("etcd is down"), apierrors.NewForbidden(resource, "zk", nil),
	} {
		r := newRig(t, crashing(), crashing())
		r.storeFails = failure
		r.Expect(Outdated(r.reconcile())).To(Equal(apierrors.IsConflict(failure)))
		r.Expect(r.calls).To(HaveExactElements("read pods", "store"))

		r.storeFails = nil
		r.Expect(r.reconcile()).To(Succeed())
		r.Expect(r.calls).To(ContainElement("evict pod zk-0"), "after %v", failure)
	}
}

func TestGuardOverTheRateWaitsWithoutALiveRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, crashing(), crashing())
	r.Expect(r.loop.rate.take(types.NamespacedName{Namespace: "other"}, 1, time.Now())).To(BeTrue())
	r.Expect(r.reconcile()).To(Succeed())
	r.Expect(r.calls).To(HaveExactElements("store"))
	r.Expect(r.status().Findings).To(HaveExactElements(HaveField("BlockedBy", ConsistOf(v1alpha1.VetoRateLimited))))
	r.Expect(r.loop.rate.waiting).To(HaveKey(guardKey()))
}

func TestRefusalOfAnEffectIsStored(t *testing.T) {
	t.Parallel()
	r := newRig(t, crashing(), crashing())
	r.effectFails = apierrors.NewTooManyRequests("a budget refuses", 0)
	r.Expect(r.reconcile()).To(Succeed())
	r.Expect(r.status().Remedy).To(HaveField("LastError", "a budget refuses"))
}

func TestDryRunTellsARefusalFromABusyServer(t *testing.T) {
	t.Parallel()
	r := newRig(t, crashing(), crashing())
	r.loop.DryRunner = r
	writes := []effects.Effect{effects.DeletePod{}}

	r.effectFails = apierrors.NewBadRequest("a policy says no")
	r.Expect(r.loop.dryRun(t.Context(), "ns", writes)).To(Equal("a policy says no"))

	r.effectFails = apierrors.NewTooManyRequests("busy", 1)
	r.Expect(r.loop.dryRun(t.Context(), "ns", writes)).Error().To(MatchError(errOutdated))
}
