package observe

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func TestTrimDropsSecretsAndKeepsEvidence(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	for _, state := range []PodOption{CrashingFor(time.Hour), PendingFor(time.Hour, "ErrImagePull"), UnreadyFor(time.Hour), NewFor(time.Hour)} {
		pod := Pod("zk-0", "a", state)
		pod.Annotations = map[string]string{"note": "hunter2", rollout.AnnotationDefaultContainer: "app"}
		pod.Spec.Volumes = []corev1.Volume{
			{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
			{Name: "cache", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}},
			{Name: "hunter2", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{}}},
		}
		pod.Spec.TerminationGracePeriodSeconds = new(int64(7))
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", Value: "hunter2"}}
		pod.Spec.Containers[0].StartupProbe = &corev1.Probe{PeriodSeconds: 10, FailureThreshold: 10}

		cached, err := NewTrim()(pod.DeepCopy())
		g.Expect(err).NotTo(HaveOccurred())
		packed, _ := cached.(*packedObject)
		pods, err := unpack[corev1.Pod]([]*packedObject{packed})
		g.Expect(err).NotTo(HaveOccurred())

		trimmed := rollout.Pod{Pod: &pods[0]}
		g.Expect(trimmed.String()).NotTo(ContainSubstring("hunter2"))
		g.Expect(trimmed.Health(Now())).To(BeComparableTo(pod.Health(Now())))
		g.Expect(trimmed.StartupEnds()).To(BeTemporally("==", pod.StartupEnds()))
		g.Expect(trimmed.WasEverReady()).To(Equal(pod.WasEverReady()))
		g.Expect(trimmed.Spec.Volumes).To(ConsistOf(HaveField("Name", "tmp"), HaveField("Name", "cache")))
		g.Expect(trimmed.HasWorked(Now())).To(Equal(pod.HasWorked(Now())))
		g.Expect(trimmed.Annotations).To(HaveKey(rollout.AnnotationDefaultContainer))
		g.Expect(trimmed.GracePeriod()).To(Equal(pod.GracePeriod()))
	}
}

func TestCacheLeavesTheArchiveOutAndShowsThatItHas(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	for _, archive := range []*v1alpha1.Archive{nil, {Pods: []v1alpha1.PodRecord{{Name: "zk-0"}}}, {Incidents: []v1alpha1.Incident{{ID: "a"}}}} {
		guard := &v1alpha1.RolloutGuard{Status: v1alpha1.RolloutGuardStatus{Archive: archive}}
		g.Expect(LacksArchive(&guard.Status)).To(BeFalse())
		g.Expect(NewTrim()(guard)).To(HaveField("Status.Archive", Or(BeNil(), HaveValue(BeZero()))))
		g.Expect(LacksArchive(&guard.Status)).To(Equal(archive != nil))
	}
}
