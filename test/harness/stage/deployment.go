package stage

import (
	"strings"

	"github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// Deployment is a Deployment on a stage. It is always named app.
type Deployment struct {
	stage *Stage
}

// Deployment creates the Deployment app.
func (s *Stage) Deployment(replicas int32, changes ...Template) Deployment {
	s.T.Helper()
	app := Deployment{stage: s}
	deployment := app.Object()
	deployment.Spec = appsv1.DeploymentSpec{
		Replicas: &replicas,
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": deployment.Name}},
		Template: PodTemplate(deployment.Name, changes),
	}
	s.Create(deployment)
	return app
}

// ExistingDeployment is the Deployment app, where something else creates it.
func (s *Stage) ExistingDeployment() Deployment { return Deployment{stage: s} }

// Object returns an object with only the Deployment's name.
func (w Deployment) Object() *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: w.stage.Meta("app")}
}

// Get reads the Deployment.
func (w Deployment) Get() *appsv1.Deployment {
	w.stage.T.Helper()
	deployment := w.Object()
	w.stage.Expect(w.stage.Read(deployment)()).To(gomega.Succeed())
	return deployment
}

// Edit changes the Deployment's spec and waits until its controller has seen the change.
func (w Deployment) Edit(change func(*appsv1.DeploymentSpec)) {
	w.stage.T.Helper()
	deployment := w.Object()
	w.stage.Edit(deployment, func() { change(&deployment.Spec) })
	w.stage.Eventually(w.Get).Should(gomega.HaveField("Status.ObservedGeneration", gomega.BeNumerically(">=", deployment.Generation)))
}

// Apply sets the template.
func (w Deployment) Apply(changes ...Template) {
	w.stage.T.Helper()
	w.Edit(func(spec *appsv1.DeploymentSpec) { spec.Template = PodTemplate("app", changes) })
}

// AwaitRolledOut waits until every pod is Ready on the latest template.
func (w Deployment) AwaitRolledOut() Deployment {
	w.stage.T.Helper()
	w.stage.Eventually(func(g gomega.Gomega) {
		deployment := w.Get()
		status := deployment.Status
		g.Expect(status.ObservedGeneration).To(gomega.Equal(deployment.Generation))
		g.Expect([]int32{status.Replicas, status.ReadyReplicas, status.UpdatedReplicas}).To(gomega.HaveEach(*deployment.Spec.Replicas))
	}).Should(gomega.Succeed(), "the rollout did not finish")
	return w
}

// Guard creates a guard of the Deployment.
func (w Deployment) Guard(options ...GuardOption) Guard {
	w.stage.T.Helper()
	return w.stage.Guard("app", v1alpha1.TargetReference{Kind: v1alpha1.KindDeployment, Name: "app"}, options...)
}

// AwaitPodOf waits for a pod of a Release, or for "" of none, that is in a state and not terminating.
func (w Deployment) AwaitPodOf(release string, state PodState) (found *corev1.Pod) {
	s := w.stage
	s.T.Helper()
	s.Eventually(func() (bool, error) {
		var pods corev1.PodList
		err := s.Cluster.Client.List(s.T.Context(), &pods, client.InNamespace(s.Namespace), client.MatchingLabels{"app": "app"})
		for i := range pods.Items {
			if found = &pods.Items[i]; ReleaseOf(found) == release && found.DeletionTimestamp == nil && state(found) {
				return true, nil
			}
		}
		return false, err
	}).Should(gomega.BeTrue(), "no pod of release %q reached the expected state", release)
	return found
}

// ReleaseOf returns the name that Release gave a pod, or "".
func ReleaseOf(pod *corev1.Pod) string {
	for _, arg := range pod.Spec.Containers[0].Args {
		if release, found := strings.CutPrefix(arg, "--release="); found {
			return release
		}
	}
	return ""
}

// ExpectNoTrace checks that the Deployment has this spec, that the guardian owns none of its fields,
// and that its ReplicaSets are all its own again.
func (w Deployment) ExpectNoTrace(spec appsv1.DeploymentSpec) {
	s := w.stage
	s.T.Helper()
	deployment := w.Get()
	s.Expect(deployment.Spec).To(gomega.BeComparableTo(spec))
	s.Expect(deployment.ManagedFields).NotTo(gomega.ContainElement(gomega.HaveField("Manager", v1alpha1.FieldManager)))
	s.Eventually(w.ReplicaSets).Should(gomega.HaveEach(gomega.And(
		gomega.HaveField("Finalizers", gomega.BeEmpty()),
		gomega.HaveField("Labels", gomega.Not(gomega.HaveKey(v1alpha1.LabelFallback))),
		gomega.HaveField("OwnerReferences", gomega.HaveExactElements(gomega.And(
			gomega.HaveField("UID", deployment.UID), gomega.HaveField("Controller", gomega.HaveValue(gomega.BeTrue()))))))))
}

// ReplicaSets lists the Deployment's ReplicaSets, by their labels.
func (w Deployment) ReplicaSets() ([]appsv1.ReplicaSet, error) {
	var sets appsv1.ReplicaSetList
	err := w.stage.Cluster.Client.List(w.stage.T.Context(), &sets, client.InNamespace(w.stage.Namespace), client.MatchingLabels{"app": "app"})
	return sets.Items, err
}

// ExpectUndone checks that release v1 leads, and that the guardian has left no trace on the
// Deployment. It returns the leader.
func (w Deployment) ExpectUndone(spec appsv1.DeploymentSpec) *corev1.Pod {
	s := w.stage
	s.T.Helper()
	w.ExpectNoTrace(spec)
	terms := s.Terms()
	s.Expect(terms[len(terms)-1]).To(gomega.And(gomega.HaveField("Release", "v1"), gomega.HaveField("Until", gomega.BeZero())))
	return s.AwaitLeader("v1")
}
