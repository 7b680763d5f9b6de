package scenarios

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// These scenarios are about a serving pod that the scheduler might not place again.

// The scheduler names only the memory, because that check fails before it gets to the affinity.
func TestHeldMemoryAndAnAffinityToAPodThatIsGone(t *testing.T) {
	s := newStage(t)
	template := append(s.MostOfTheMemory(), func(spec *corev1.PodSpec) {
		spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "zk"}},
		}}}}
	})
	s.StatefulSet(1, stage.Running(s.OnOwnNodes())).AwaitRolledOut()
	upgrade := s.HeldUpgrade(template, stage.Unschedulable)
	s.MustKubectl("scale statefulset zk --replicas=0")
	s.MustKubectl("wait --for=delete pod/zk-0 --timeout=5m")

	expectRefusal(s, upgrade.Guard(stage.RecreatingHolders), v1alpha1.FindingHeldResource, v1alpha1.VetoNoWayBack, "required affinity")

	s.MustKubectl("scale statefulset zk --replicas=1")
	upgrade.AwaitRolledOut()
}
