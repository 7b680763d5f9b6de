package scenarios

import (
	"cmp"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// backingOff is a pod whose next try is at least 15 seconds away.
func backingOff(pod *corev1.Pod) bool {
	if !stage.CrashLooping(pod) || pod.Status.ContainerStatuses[0].RestartCount < 3 {
		return false
	}
	status := pod.Status.ContainerStatuses[0]
	exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	return exit != nil && time.Since(exit.FinishedAt.Time) < 4*time.Second
}

func TestFixedConfigMapCutsABackOffShort(t *testing.T) {
	s := newStage(t)
	settings := s.BadSettings()
	app := s.Deployment(1, stage.ReadsSettings)
	guard := app.Guard(stage.Proactive)
	guard.AwaitCause(v1alpha1.FindingFailingRevision, "ContainerCrashed", "invalid MODE")
	pod := app.AwaitPodOf("", backingOff)

	settings.SetMode("good")

	s.Expect(guard.AwaitHistory(v1alpha1.OutcomeSucceeded).Type).To(Equal(v1alpha1.FindingOutdatedPod))
	s.ExpectChanges("evict " + pod.Name)
}

func TestConfigMapChangedForAnotherReason(t *testing.T) {
	s := newStage(t)
	settings := s.BadSettings()
	guard := s.StatefulSet(1, stage.Running(stage.CopiesSettings)).Guard(stage.Proactive)
	guard.AwaitCause(v1alpha1.FindingFailingRevision, "ContainerCrashed")

	settings.Edit(func(configMap *corev1.ConfigMap) {
		configMap.Labels, configMap.Data["unread"] = map[string]string{"chart": "2"}, "b"
	})

	s.Consistently(s.Changes).WithTimeout(12 * time.Second).Should(BeEmpty()) // The evidence is read again within that time.
	s.Expect(guard.Status().Findings).To(HaveExactElements(HaveField("Type", v1alpha1.FindingFailingRevision)))
	settings.SetMode("good")
	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
}

func TestChangeThatIsNotTheFixCostsOnePod(t *testing.T) {
	s := newStage(t)
	settings := s.BadSettings()
	zk := s.StatefulSet(3, stage.Parallel, stage.Running(stage.CopiesSettings))
	for _, name := range []string{"zk-0", "zk-1", "zk-2"} {
		s.AwaitPod(name, stage.CrashLooping)
	}
	settings.SetMode("worse")
	guard := zk.Guard(stage.Proactive, stage.VerifyTimeout("10s"))

	guard.AwaitHistory(v1alpha1.OutcomeFailed)

	guard.AwaitFinding(v1alpha1.FindingFailingRevision, v1alpha1.VetoSameRevision)
	s.Consistently(s.Changes).WithTimeout(12 * time.Second).Should(HaveLen(1)) // That outlasts the pause after a failure.
}

func TestOutdatedPodThatMustStay(t *testing.T) {
	t.Parallel()
	t.Run("a member that is recovering", func(t *testing.T) {
		s := newStage(t)
		settings := s.BadSettings()
		zk := s.StatefulSet(1, stage.Running(stage.WithMode, stage.NeverReady()))
		s.AwaitPod("zk-0", stage.RunningUnready)
		settings.SetMode("good")
		expectRefusal(s, zk.Guard(stage.Proactive, stage.UnreadyAfter("2s")), v1alpha1.FindingOutdatedPod, v1alpha1.VetoMayBeRecovering, "Read its logs")
	})
	t.Run("a member under OnDelete", func(t *testing.T) {
		s := newStage(t)
		settings := s.BadSettings()
		zk := s.StatefulSet(1, stage.Strategy(appsv1.OnDeleteStatefulSetStrategyType), stage.Running(stage.CopiesSettings))
		s.AwaitPod("zk-0", stage.CrashLooping)
		settings.SetMode("good")
		expectRefusal(s, zk.Guard(stage.Proactive), v1alpha1.FindingOutdatedPod, v1alpha1.VetoOnDeleteStrategy, "OnDelete")
	})
	t.Run("a sealed member under OnDelete", func(t *testing.T) {
		s := newStage(t)
		zk := s.StatefulSet(1, stage.Strategy(appsv1.OnDeleteStatefulSetStrategyType), stage.Running(stage.NeverReady()))
		sealed := s.AwaitPod("zk-0", stage.RunningUnready)
		zk.Apply(stage.Release("v2"))
		zk.Guard(stage.Proactive, stage.UnreadyAfter("2s")).AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoOnDeleteStrategy)
		s.ExpectKept(sealed)
	})
	t.Run("a pod that works", func(t *testing.T) {
		s := newStage(t)
		settings := s.BadSettings()
		guard := s.Deployment(1, stage.WithMode).AwaitRolledOut().Guard(stage.Proactive)
		settings.SetMode("good")
		s.Consistently(guard.Status).Should(HaveField("Findings", BeEmpty()))
		s.ExpectNoChanges()
	})
}
