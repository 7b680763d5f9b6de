package plan_test

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func TestNeedsThatTheSchedulerHasNotChecked(t *testing.T) {
	t.Parallel()
	selector := func(key, value string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
	}
	nearCache := func(spec *corev1.PodSpec) {
		spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: selector("app", "cache")}},
		}}
	}
	spread := func(key, value string) func(*corev1.PodSpec) {
		return func(spec *corev1.PodSpec) {
			spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selector(key, value)}}
		}
	}
	ephemeral := func(spec *corev1.PodSpec) {
		spec.Volumes = []corev1.Volume{{Name: "cache", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}}}
	}
	const acts, asks = "acts", "NoWayBack"
	for name, tc := range map[string]struct {
		world     *world
		template  func(*corev1.PodSpec)
		neighbour string
		want      string
	}{
		"an affinity to a pod that is gone":    {heldDevice("1"), nearCache, "other", asks},
		"an affinity to a pod on the node":     {heldDevice("1"), nearCache, "cache", acts},
		"an affinity that a new pod has met":   {lockedOut(), nearCache, "other", acts},
		"a spread that counts other workloads": {heldDevice("1"), spread("part-of", "shop"), "other", asks},
		"a spread over its own pods":           {heldDevice("1"), spread("app", "app"), "app", acts},
		"a new volume for each pod":            {lockedOut(), ephemeral, "other", asks},
	} {
		w, neighbour := tc.world, Pod("neighbour", "x")
		deployment := w.Snapshot.Deployment()
		for _, spec := range []*corev1.PodSpec{oldSpec(w), &deployment.Spec.Template.Spec, &deployment.New.Spec.Template.Spec} {
			tc.template(spec)
		}
		deployment.Spec.Selector, neighbour.Labels = selector("app", "app"), map[string]string{"app": tc.neighbour, "part-of": "shop"}
		w.Snapshot.Prerequisites.Rivals.Neighbours = []corev1.Pod{*neighbour.Pod}

		NewWithT(t).Expect(w.outcome()).To(Equal(tc.want), name)
	}
}
