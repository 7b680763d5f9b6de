package install

import (
	"regexp"
	"strings"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func testKustomizeEqualsChart(s *stage.Stage) {
	// config/default has to suit the oldest cluster.
	rendered, err := s.Cluster.Helm(s.T.Context(), binaries.Helm4, "", "template", "--no-hooks", "--kube-version=1.25.0",
		cluster.Release, cluster.Chart, "--namespace="+cluster.Namespace)
	s.Expect(err).NotTo(HaveOccurred())
	// Each tool keeps a new configuration from the old pods in its own way. The chart puts it in the pod template, and
	// kustomize in a ConfigMap that is named by its content, and that an overlay can replace.
	rendered = replaced(s, rendered, `downwardAPI:\n.*\n.*\n.*fieldRef.*`, "configMap: {name: rollout-guardian-config}")
	built := replaced(s, s.MustKubectl("kustomize config/default"), `name: rollout-guardian-config-[a-z0-9]{10}\n`, "name: rollout-guardian-config\n")
	chart, kustomized := comparableObjects(s, replaced(s, rendered, "name: pod-config", "name: config")), comparableObjects(s, built)
	delete(kustomized, "Namespace//"+cluster.Namespace)
	var kustomizedConfig corev1.ConfigMap
	const configMap = "ConfigMap/rollout-guardian/rollout-guardian-config"
	s.Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(kustomized[configMap], &kustomizedConfig)).To(Succeed())
	s.Expect(mustRender(s.WithT, "").replica(s.WithT).Annotations[configAnnotation]).To(MatchYAML(kustomizedConfig.Data["config.yaml"]))
	delete(kustomized, configMap)
	s.Expect(chart).To(HaveKey("Deployment/rollout-guardian/rollout-guardian"))
	s.Expect(kustomized).To(BeComparableTo(chart))
}

func replaced(s *stage.Stage, text, pattern, with string) string {
	s.Expect(text).To(MatchRegexp(pattern))
	return regexp.MustCompile(pattern).ReplaceAllString(text, with)
}

// comparableObjects drops each tool's own labels and annotations.
func comparableObjects(s *stage.Stage, manifests string) map[string]map[string]any {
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
