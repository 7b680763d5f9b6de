package stage

import (
	"fmt"

	"github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Policy has admission refuse, in this namespace, the requests of a rule for which an expression is
// false. It waits until probe, a kubectl command that is run as a dry run, is refused. lift ends that.
func (s *Stage) Policy(rule admissionv1.RuleWithOperations, expression, probe string) (lift func()) {
	s.T.Helper()
	s.Needs("ValidatingAdmissionPolicy", 30)
	const refusal = "refused by the test's policy"
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.Namespace}},
			ResourceRules:     []admissionv1.NamedRuleWithOperations{{RuleWithOperations: rule}},
		},
		Validations: []admissionv1.Validation{{Expression: expression, Message: refusal}},
	}}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: policy.ObjectMeta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: policy.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	s.Create(policy, binding)
	s.DeleteAtEnd(policy)
	s.DeleteAtEnd(binding)
	try := func() error {
		_, err := s.Cluster.Shell(s.T.Context(), fmt.Sprintf("kubectl -n %s %s --dry-run=server", s.Namespace, probe))
		return err
	}
	s.Eventually(try).Should(gomega.MatchError(gomega.ContainSubstring(refusal)))
	return func() {
		s.Delete(binding)
		s.Eventually(try).Should(gomega.Succeed())
	}
}

// Rule is an admission rule for one operation on one resource.
func Rule(operation admissionv1.OperationType, group, resource string) admissionv1.RuleWithOperations {
	return admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{operation},
		Rule:       admissionv1.Rule{APIGroups: []string{group}, APIVersions: []string{"v1"}, Resources: []string{resource}},
	}
}
