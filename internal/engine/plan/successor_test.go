package plan_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// These tests are about a successor whose failure no undo would end soon.

// eachTemplate changes the old template and both copies of the new one.
func eachTemplate(w *world, change func(spec *corev1.PodSpec, isNew bool)) {
	deployment := w.Snapshot.Deployment()
	change(oldSpec(w), false)
	change(&deployment.Spec.Template.Spec, true)
	change(&deployment.New.Spec.Template.Spec, true)
}

func TestSuccessorWithALongStartupProbe(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		world         *world
		minutes       int32
		verifyTimeout time.Duration
		want          string
	}{
		"five minutes":           {heldDevice("1"), 5, 2 * time.Minute, "acts"},
		"half an hour":           {heldDevice("1"), 30, 2 * time.Minute, "UntriedRevision"},
		"behind a lock":          {lockedOut(), 30, 2 * time.Minute, "UntriedRevision"},
		"the guard accepts that": {heldDevice("1"), 30, 30 * time.Minute, "acts"},
		"another pod serves":     {heldDevice("1", Pod("app-other", "a")), 30, 2 * time.Minute, "acts"},
	} {
		tc.world.Policy.VerifyTimeout = tc.verifyTimeout
		eachTemplate(tc.world, func(spec *corev1.PodSpec, _ bool) {
			spec.Containers = []corev1.Container{{Name: "app", StartupProbe: &corev1.Probe{PeriodSeconds: 60, FailureThreshold: tc.minutes}}}
		})

		NewWithT(t).Expect(tc.world.outcome()).To(Equal(tc.want), name)
	}
}

func TestInitContainerThatWouldMountOtherFiles(t *testing.T) {
	t.Parallel()
	for mounted, want := range map[string]string{"settings": "UntriedRevision", "tmp": "acts"} {
		w := heldDevice("1")
		eachTemplate(w, func(spec *corev1.PodSpec, isNew bool) {
			settings := corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{{Path: "v1"}}}}
			if isNew {
				settings.DownwardAPI.Items[0].Path = "v2"
			}
			spec.Volumes = []corev1.Volume{{Name: "settings", VolumeSource: settings}, {Name: "tmp"}}
			spec.InitContainers = []corev1.Container{{Name: "wait", VolumeMounts: []corev1.VolumeMount{{Name: mounted, MountPath: "/tmp"}}}}
		})

		NewWithT(t).Expect(w.outcome()).To(Equal(want), mounted)
	}
}

func TestSuccessorThatHasLostItsReadinessProbe(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		old, next corev1.Container
		want      string
	}{
		"dropped":             {corev1.Container{ReadinessProbe: &corev1.Probe{}}, corev1.Container{}, "UntriedRevision"},
		"now a startup probe": {corev1.Container{ReadinessProbe: &corev1.Probe{}}, corev1.Container{StartupProbe: &corev1.Probe{}}, "acts"},
		"never had one":       {corev1.Container{}, corev1.Container{}, "acts"},
	} {
		w := heldDevice("1")
		eachTemplate(w, func(spec *corev1.PodSpec, isNew bool) {
			spec.Containers = []corev1.Container{map[bool]corev1.Container{false: tc.old, true: tc.next}[isNew]}
			spec.Containers[0].Name = "app"
		})

		NewWithT(t).Expect(w.outcome()).To(Equal(tc.want), name)
	}
}
