package stage

import (
	"github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// DaemonSet is a DaemonSet on a stage. It is always named app.
type DaemonSet struct {
	stage *Stage
}

// DaemonSet creates the DaemonSet app, and waits until it is Ready on some nodes.
func (s *Stage) DaemonSet(nodes int32, update appsv1.RollingUpdateDaemonSet, changes ...Template) DaemonSet {
	s.T.Helper()
	app := DaemonSet{stage: s}
	set := app.Object()
	set.Spec = appsv1.DaemonSetSpec{
		Selector:       &metav1.LabelSelector{MatchLabels: map[string]string{"app": set.Name}},
		Template:       PodTemplate(set.Name, changes),
		UpdateStrategy: appsv1.DaemonSetUpdateStrategy{RollingUpdate: &update},
	}
	s.Create(set)
	return app.AwaitRolledOut(nodes)
}

// Object returns an object with only the DaemonSet's name.
func (w DaemonSet) Object() *appsv1.DaemonSet {
	return &appsv1.DaemonSet{ObjectMeta: w.stage.Meta("app")}
}

// AwaitRolledOut waits until some nodes have a Ready pod of the latest template.
func (w DaemonSet) AwaitRolledOut(nodes int32) DaemonSet {
	w.stage.T.Helper()
	w.stage.Eventually(func(g gomega.Gomega) {
		set := w.Object()
		g.Expect(w.stage.Read(set)()).To(gomega.Succeed())
		g.Expect(set.Status.ObservedGeneration).To(gomega.Equal(set.Generation))
		g.Expect([]int32{set.Status.NumberReady, set.Status.UpdatedNumberScheduled}).To(gomega.HaveEach(nodes))
	}).Should(gomega.Succeed(), "the rollout did not finish")
	return w
}

// Apply sets the template.
func (w DaemonSet) Apply(changes ...Template) {
	w.stage.T.Helper()
	set := w.Object()
	w.stage.Edit(set, func() { set.Spec.Template = PodTemplate(set.Name, changes) })
}

// Guard creates a guard of the DaemonSet.
func (w DaemonSet) Guard(options ...GuardOption) Guard {
	w.stage.T.Helper()
	return w.stage.Guard("app", v1alpha1.TargetReference{Kind: v1alpha1.KindDaemonSet, Name: "app"}, options...)
}
