package stage

import (
	"time"

	"github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// StatefulSet is a StatefulSet on a stage. It is always named zk.
type StatefulSet struct {
	stage *Stage
}

// SetOption adjusts a StatefulSet before it is created.
type SetOption func(*appsv1.StatefulSet)

// Running sets the first template.
func Running(changes ...Template) SetOption {
	return func(set *appsv1.StatefulSet) { set.Spec.Template = PodTemplate(set.Name, changes) }
}

// Parallel sets podManagementPolicy.
func Parallel(set *appsv1.StatefulSet) { set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement }

// MinReady sets minReadySeconds.
func MinReady(seconds int32) SetOption {
	return func(set *appsv1.StatefulSet) { set.Spec.MinReadySeconds = seconds }
}

// Strategy writes the strategy's type and nothing else.
func Strategy(kind appsv1.StatefulSetUpdateStrategyType) SetOption {
	return func(set *appsv1.StatefulSet) { set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: kind} }
}

// Partition sets the rolling update's partition.
func Partition(partition int32) SetOption {
	return func(set *appsv1.StatefulSet) {
		set.Spec.UpdateStrategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: &partition}
	}
}

// StatefulSet creates the StatefulSet zk, and waits until its controller has seen it.
func (s *Stage) StatefulSet(replicas int32, options ...SetOption) StatefulSet {
	s.T.Helper()
	zk := StatefulSet{stage: s}
	set := zk.Object()
	set.Spec = appsv1.StatefulSetSpec{
		Replicas:    &replicas,
		ServiceName: set.Name,
		Selector:    &metav1.LabelSelector{MatchLabels: map[string]string{"app": set.Name}},
		Template:    PodTemplate(set.Name, nil),
	}
	for _, option := range options {
		option(set)
	}
	s.Create(set)
	zk.awaitObserved()
	return zk
}

// ExistingStatefulSet is the StatefulSet zk, where something else creates it.
func (s *Stage) ExistingStatefulSet() StatefulSet { return StatefulSet{stage: s} }

// Object returns an object with only the StatefulSet's name.
func (w StatefulSet) Object() *appsv1.StatefulSet {
	return &appsv1.StatefulSet{ObjectMeta: w.stage.Meta("zk")}
}

// Get reads the StatefulSet.
func (w StatefulSet) Get() *appsv1.StatefulSet {
	w.stage.T.Helper()
	set := w.Object()
	w.stage.Expect(w.stage.Read(set)()).To(gomega.Succeed())
	return set
}

// Edit changes the StatefulSet and waits until its controller has acted on the change. Whatever
// pod is still there by then, the controller has chosen to leave.
func (w StatefulSet) Edit(change SetOption) {
	w.stage.T.Helper()
	set := w.Object()
	w.stage.Edit(set, func() { change(set) })
	w.awaitObserved()
}

// Apply sets the template. With no changes, that is the first healthy one.
func (w StatefulSet) Apply(changes ...Template) {
	w.stage.T.Helper()
	w.Edit(Running(changes...))
}

func (w StatefulSet) awaitObserved() {
	w.stage.T.Helper()
	w.stage.Eventually(func() bool {
		set := w.Get()
		return set.Status.ObservedGeneration == set.Generation
	}).WithPolling(100*time.Millisecond).Should(gomega.BeTrue(), "the StatefulSet controller has not seen the change")
}

// AwaitRolledOut waits until every pod is Ready on the latest template.
func (w StatefulSet) AwaitRolledOut() StatefulSet {
	w.stage.T.Helper()
	w.stage.Eventually(func(g gomega.Gomega) {
		set := w.Get()
		status := set.Status
		g.Expect([]int32{status.Replicas, status.ReadyReplicas, status.UpdatedReplicas}).To(gomega.HaveEach(*set.Spec.Replicas))
		g.Expect(status.CurrentRevision).To(gomega.Equal(status.UpdateRevision))
	}).Should(gomega.Succeed(), "the rollout did not finish")
	return w
}

// Guard creates a guard of the StatefulSet.
func (w StatefulSet) Guard(options ...GuardOption) Guard {
	w.stage.T.Helper()
	return w.stage.Guard("zk", v1alpha1.TargetReference{Kind: v1alpha1.KindStatefulSet, Name: "zk"}, options...)
}

// BreakAndRevert plays the classic incident on a healthy StatefulSet: its highest pod gets a bad
// image, the image is reverted, and the pod is shown to stay.
func (w StatefulSet) BreakAndRevert(highest string) *corev1.Pod {
	w.stage.T.Helper()
	w.AwaitRolledOut().Apply(BadImage())
	broken := w.stage.AwaitPod(highest, CannotPull)
	w.Apply()
	w.stage.ExpectKept(broken)
	return broken
}

// Budget creates a PodDisruptionBudget for the pods of an app, and waits for its status.
func (s *Stage) Budget(name, app string, maxUnavailable int32) *policyv1.PodDisruptionBudget {
	s.T.Helper()
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: s.Meta(name), Spec: policyv1.PodDisruptionBudgetSpec{
		MaxUnavailable: new(intstr.FromInt32(maxUnavailable)),
		Selector:       &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
	}}
	s.Create(budget)
	s.Eventually(func() (int64, error) {
		err := s.Read(budget)()
		return budget.Status.ObservedGeneration, err
	}).Should(gomega.BeEquivalentTo(1))
	return budget
}
