//go:build e2e

package scenarios

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// Only a real kubelet enforces a memory limit.
func TestNewOperatorIsOOMKilled(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife(), stage.Args("--allocate=256"), func(spec *corev1.PodSpec) {
		spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("64Mi")}
	})
	upgrade.AwaitPodOf("v2", func(pod *corev1.Pod) bool {
		return stage.CrashLooping(pod) && pod.Status.ContainerStatuses[0].LastTerminationState.Terminated.Reason == "OOMKilled"
	})

	expectNotTheLock(s, upgrade.Deployment, upgrade.Old, v1alpha1.VetoNewRevisionBroken, stage.NamingLock(v1alpha1.LockConfigMap))
	s.AwaitGuard("app").AwaitCause(v1alpha1.FindingFailingRevision, "OutOfMemory", "Container app", "limit of 64Mi")
}
