package rollout_test

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

func podWith(container corev1.Container) rollout.Pod {
	return rollout.Pod{Pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "shop"}}, Spec: corev1.PodSpec{Containers: []corev1.Container{container}},
	}}
}

func TestAddressedServices(t *testing.T) {
	t.Parallel()
	for variable, names := range map[corev1.EnvVar][]string{
		{Value: "redis://redis:6379/0"}:                 {"redis"},
		{Value: "postgres://shop@db:5432/shop"}:         {"db"},
		{Value: "http://api.shop.svc.cluster.local/v1"}: {"api"},
		{Value: "one:9092"}:                             {"one"},
		{Name: "DB_HOST", Value: "db"}:                  {"db"},
		{Value: "http://api.other.svc:80"}:              nil,
		{Value: "https://example.com:443"}:              nil,
		{Value: "localhost:8080"}:                       nil,
		{Value: "redis:7.2"}:                            nil,
	} {
		NewWithT(t).Expect(podWith(corev1.Container{Env: []corev1.EnvVar{variable}}).AddressedServices("shop")).To(Equal(names), variable.Value)
	}
}

func TestLostEndpoint(t *testing.T) {
	t.Parallel()
	old := podWith(corev1.Container{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8000}}})
	moved := podWith(corev1.Container{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 9000}}})
	for target, reason := range map[string]string{"8000": "does not declare port 8000", "http": "", "7000": ""} {
		service := &corev1.Service{Spec: corev1.ServiceSpec{Selector: old.Labels, Ports: []corev1.ServicePort{{TargetPort: intstr.Parse(target)}}}}
		NewWithT(t).Expect(rollout.LostEndpoint(service, old, moved)).To(Equal(reason), target)
	}
}

func TestLostEndpointThatOnlyAProbeShows(t *testing.T) {
	t.Parallel()
	probing := func(port int32) rollout.Pod {
		handler := corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(port)}}
		return podWith(corev1.Container{ReadinessProbe: &corev1.Probe{ProbeHandler: handler}})
	}
	old := probing(8000)
	service := &corev1.Service{Spec: corev1.ServiceSpec{Selector: old.Labels, Ports: []corev1.ServicePort{{TargetPort: intstr.FromInt32(8000)}}}}
	g := NewWithT(t)

	g.Expect(rollout.LostEndpoint(service, old, probing(9000))).To(Equal("neither declares nor probes port 8000"))
	g.Expect(rollout.LostEndpoint(service, old, probing(8000))).To(BeEmpty())
	g.Expect(rollout.LostEndpoint(service, old, podWith(corev1.Container{Ports: []corev1.ContainerPort{{ContainerPort: 8000}}}))).To(BeEmpty())
}
