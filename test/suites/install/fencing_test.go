package install

import (
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

const aggregatedAPI = `
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.aggregated.fixtures.invalid}
spec:
  group: aggregated.fixtures.invalid
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: default, name: absent}
`

func testAggregatedAPIsAreNotFenced(s *stage.Stage) {
	s.Needs("ValidatingAdmissionPolicy", 30)
	s.Expect(s.Kubectl(aggregatedAPI, "create", "--filename=-")).Error().NotTo(HaveOccurred())
	defer s.MustKubectl("delete apiservice v1.aggregated.fixtures.invalid")
	excluded := func() (groups []string) {
		policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: "rollout-guardian-pod-fence"}}
		s.Expect(s.Cluster.Client.Get(s.T.Context(), client.ObjectKeyFromObject(policy), policy)).To(Succeed())
		for _, rule := range policy.Spec.MatchConstraints.ExcludeResourceRules {
			groups = append(groups, rule.APIGroups...)
		}
		return groups
	}

	upgradeChart(s, "fencing: {enabled: true, excludeAPIGroups: [named.fixtures.invalid]}")
	s.Expect(excluded()).To(ConsistOf("named.fixtures.invalid", "aggregated.fixtures.invalid"))

	upgradeChart(s, "fencing: {enabled: true, excludeAggregatedAPIs: false}")
	s.Expect(excluded()).To(BeEmpty())
}
