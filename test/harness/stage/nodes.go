package stage

import (
	"strconv"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/test/harness/standin"
)

// AddNode adds a stand-in node that only pods with the OnOwnNodes template use.
func (s *Stage) AddNode(suffix string, extended corev1.ResourceList) *standin.Kubelet {
	s.T.Helper()
	kubelet, err := s.Cluster.AddNode(s.T.Context(), standin.Options{
		Name:     s.Namespace + "-" + suffix,
		Labels:   map[string]string{OwnNodeKey: s.Namespace},
		Taints:   []corev1.Taint{{Key: OwnNodeKey, Effect: corev1.TaintEffectNoSchedule}},
		Extended: extended,
	})
	s.Expect(err).NotTo(gomega.HaveOccurred())
	s.DeleteAtEnd(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: kubelet.Name}})
	s.T.Cleanup(kubelet.Stop)
	return kubelet
}

// OwnNodeKey is the label and the taint of the nodes from AddNode.
const OwnNodeKey = "fixtures.invalid/node-of"

// OnOwnNodes sends pods to the nodes from AddNode.
func (s *Stage) OnOwnNodes() Template {
	return func(spec *corev1.PodSpec) {
		selectNodes(spec, OwnNodeKey, s.Namespace)
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: OwnNodeKey, Operator: corev1.TolerationOpExists})
	}
}

// OnNode sends pods to one node, through the scheduler.
func OnNode(name string) Template {
	return func(spec *corev1.PodSpec) { selectNodes(spec, corev1.LabelHostname, name) }
}

func selectNodes(spec *corev1.PodSpec, key, value string) {
	if spec.NodeSelector == nil {
		spec.NodeSelector = map[string]string{}
	}
	spec.NodeSelector[key] = value
}

// Slots adds nodes, and returns the templates for a Deployment that takes one for each pod.
func (s *Stage) Slots(count int) []Template {
	s.T.Helper()
	for i := range count {
		s.AddNode(strconv.Itoa(i), nil)
	}
	return []Template{s.OnOwnNodes(), func(spec *corev1.PodSpec) {
		spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "app"}},
		}}}}
	}}
}
