package warnings

import (
	"maps"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// podWithRequests returns the template's pod with the default that only pods get: a limit without a request is also the request.
func (s subject) podWithRequests() rollout.Pod {
	pod := s.pod.DeepCopy()
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			defaultRequests(&containers[i].Resources)
		}
	}
	if pod.Spec.Resources != nil {
		maps.DeleteFunc(pod.Spec.Resources.Requests, isAbsurd)
		maps.DeleteFunc(pod.Spec.Resources.Limits, isAbsurd)
	}
	maps.DeleteFunc(pod.Spec.Overhead, isAbsurd)
	return rollout.Pod{Pod: pod}
}

func defaultRequests(resources *corev1.ResourceRequirements) {
	maps.DeleteFunc(resources.Requests, isAbsurd)
	maps.DeleteFunc(resources.Limits, isAbsurd)
	requests := corev1.ResourceList{}
	maps.Copy(requests, resources.Limits)
	maps.Copy(requests, resources.Requests)
	resources.Requests = requests
}

// isAbsurd reports whether an amount may have an exponent so large that adding to it would take minutes.
func isAbsurd(_ corev1.ResourceName, amount resource.Quantity) bool {
	size := amount.AsApproximateFloat64()
	return math.IsNaN(size) || math.Abs(size) > math.MaxInt64
}
