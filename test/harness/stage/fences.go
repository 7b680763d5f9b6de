package stage

import (
	"cmp"
	"context"

	"github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

const firstWithPolicies = 30

// Fencing sets splitBrain.action to Fence.
func Fencing(spec *v1alpha1.RolloutGuardSpec) { spec.SplitBrain.Action = v1alpha1.ActionFence }

// Holding sets releaseLoop.action to Hold.
func Holding(spec *v1alpha1.RolloutGuardSpec) { spec.ReleaseLoop.Action = v1alpha1.ActionHold }

// CanFence reports whether the cluster has admission policies.
func (s *Stage) CanFence() bool { return s.Cluster.Version.Minor() >= firstWithPolicies }

// AwaitFencing waits until the API server enforces fences, which takes up to 30 seconds after the
// install. It skips the test on a version of Kubernetes that has no admission policies.
func (s *Stage) AwaitFencing() {
	s.T.Helper()
	s.Needs("ValidatingAdmissionPolicy", firstWithPolicies)
	lift := s.PlaceFence(v1alpha1.RolloutFenceSpec{Release: "probe"})
	s.Eventually(s.TryUpgrade).WithArguments("probe").Should(gomega.MatchError(gomega.ContainSubstring("are held")))
	lift()
}

// PlaceFence creates a fence that no guard asks for. A finalizer keeps it from the guardian.
func (s *Stage) PlaceFence(spec v1alpha1.RolloutFenceSpec) (lift func()) {
	s.T.Helper()
	spec.Namespace, spec.Guard, spec.Reason = s.Namespace, "nobody", cmp.Or(spec.Reason, "Test")
	fence := &v1alpha1.RolloutFence{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Name: spec.Name(), Labels: map[string]string{v1alpha1.LabelFence: string(spec.Kind())}, Finalizers: []string{"fixtures.invalid/keep"},
	}}
	s.Create(fence)
	lift = func() {
		ctx, release := context.WithoutCancel(s.T.Context()), client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`))
		s.Expect(client.IgnoreNotFound(s.Cluster.Client.Delete(ctx, fence))).To(gomega.Succeed())
		s.Expect(client.IgnoreNotFound(s.Cluster.Client.Patch(ctx, fence, release))).To(gomega.Succeed())
	}
	s.T.Cleanup(lift)
	return lift
}

// TryUpgrade dry-runs the first write of a Helm upgrade.
func (s *Stage) TryUpgrade(release string) error {
	record := &corev1.Secret{ObjectMeta: s.Meta("sh.helm.release.v1." + release + ".v999"), Type: "helm.sh/release.v1"}
	record.Labels = map[string]string{"owner": "helm", "name": release, "status": "pending-upgrade", "version": "999"}
	return s.Cluster.Client.Create(s.T.Context(), record, client.DryRunAll)
}

// Fences lists the fences that are for the namespace.
func (s *Stage) Fences() []v1alpha1.RolloutFence {
	s.T.Helper()
	if !s.CanFence() {
		return nil
	}
	var all v1alpha1.RolloutFenceList
	s.Expect(s.Cluster.Client.List(s.T.Context(), &all)).To(gomega.Succeed())
	var own []v1alpha1.RolloutFence
	for i := range all.Items {
		if all.Items[i].Spec.Namespace == s.Namespace {
			own = append(own, all.Items[i])
		}
	}
	return own
}

// TokenOf returns a token like the one that a pod is given.
func (s *Stage) TokenOf(pod *corev1.Pod) string {
	s.T.Helper()
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}}
	token, err := s.Cluster.Clientset.CoreV1().ServiceAccounts(s.Namespace).CreateToken(s.T.Context(), pod.Spec.ServiceAccountName, request,
		metav1.CreateOptions{})
	s.Expect(err).NotTo(gomega.HaveOccurred())
	return token.Status.Token
}

// WriteAs returns a function, for Eventually, that dry-runs a write with a pod's token.
func (s *Stage) WriteAs(pod *corev1.Pod) func() error {
	s.T.Helper()
	config := rest.AnonymousClientConfig(s.Cluster.Config)
	config.BearerToken = s.TokenOf(pod)
	configMaps := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(s.Namespace)
	return func() error {
		_, err := configMaps.Create(s.T.Context(), &corev1.ConfigMap{ObjectMeta: s.Meta("probe")}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
}
