package observe_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/internal/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/rollout/rollouttest"
)

func TestTrimDropsSecretsAndKeepsEvidence(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	for _, state := range []PodOption{CrashingFor(time.Hour), PendingFor(time.Hour, "ErrImagePull"), UnreadyFor(time.Hour), NewFor(time.Hour)} {
		pod := Pod("zk-0", "a", state)
		pod.Annotations = map[string]string{"note": "hunter2"}
		pod.Spec.TerminationGracePeriodSeconds = new(int64(7))
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", Value: "hunter2"}}
		pod.Spec.Containers[0].StartupProbe = &corev1.Probe{PeriodSeconds: 10, FailureThreshold: 10}
		trimmed := rollout.Pod{Pod: pod.DeepCopy()}

		g.Expect(observe.Trim(trimmed.Pod)).Error().NotTo(HaveOccurred())

		g.Expect(trimmed.String()).NotTo(ContainSubstring("hunter2"))
		g.Expect(trimmed.Health(Now())).To(Equal(pod.Health(Now())))
		g.Expect(trimmed.StartupEnds()).To(Equal(pod.StartupEnds()))
		g.Expect(trimmed.WasEverReady()).To(Equal(pod.WasEverReady()))
		g.Expect(trimmed.GracePeriod()).To(Equal(pod.GracePeriod()))
	}
}
