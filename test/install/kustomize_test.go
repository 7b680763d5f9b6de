package install

import (
	"regexp"
	"strings"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/rollout-guardian/rollout-guardian/test/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/stage"
)

func testKustomizeEqualsChart(s *stage.Stage) {
	rendered, err := s.Cluster.Helm(s.T.Context(), binaries.Helm4, "", "template", "--no-hooks", cluster.Release, cluster.Chart, "--namespace="+cluster.Namespace)
	s.Expect(err).NotTo(HaveOccurred())
	chart, kustomized := comparableObjects(s, rendered), comparableObjects(s, s.MustKubectl("kustomize config/default"))
	delete(kustomized, "Namespace//"+cluster.Namespace)
	s.Expect(chart).To(HaveKey("Deployment/rollout-guardian/rollout-guardian"))
	s.Expect(kustomized).To(BeComparableTo(chart))
}

// comparableObjects drops each tool's own labels, and its own way to restart on a new configuration.
func comparableObjects(s *stage.Stage, manifests string) map[string]map[string]any {
	manifests = regexp.MustCompile(`name: rollout-guardian-config-[a-z0-9]{10}\n`).ReplaceAllString(manifests, "name: rollout-guardian-config\n")
	objects := map[string]map[string]any{}
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		var object unstructured.Unstructured
		s.Expect(yaml.Unmarshal([]byte(document), &object.Object)).To(Succeed())
		for _, metadata := range [][]string{{"metadata"}, {"spec", "template", "metadata"}} {
			unstructured.RemoveNestedField(object.Object, append(metadata, "annotations")...)
			for _, label := range []string{"app.kubernetes.io/version", "app.kubernetes.io/managed-by", "helm.sh/chart"} {
				unstructured.RemoveNestedField(object.Object, append(metadata, "labels", label)...)
			}
		}
		objects[object.GetKind()+"/"+object.GetNamespace()+"/"+object.GetName()] = object.Object
	}
	return objects
}

func testKustomizeInstalls(s *stage.Stage) {
	kubectl := func(command string) (string, error) {
		return s.Cluster.Kubectl(s.T.Context(), "", strings.Fields(command)...)
	}
	s.Expect(kubectl("apply -k config/default")).NotTo(ContainSubstring("Warning"))
	s.Eventually(kubectl).WithArguments("get pods --namespace=rollout-guardian --output=name").Should(ContainSubstring("pod/rollout-guardian-"))
	s.Expect(kubectl("delete -k config/default")).Error().NotTo(HaveOccurred())
}
