package stage

import (
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/test/harness/fixtures/inpod"
)

// Settings is the ConfigMap "settings". A member that reads it crashes unless its key "mode" is "good".
type Settings struct {
	stage *Stage
}

// BadSettings creates the ConfigMap, with a mode that does not work.
func (s *Stage) BadSettings() Settings {
	s.T.Helper()
	return s.Settings("bad")
}

// Settings creates the ConfigMap.
func (s *Stage) Settings(mode string) Settings {
	s.T.Helper()
	s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("settings"), Data: map[string]string{"mode": mode, "unread": "a"}})
	return Settings{stage: s}
}

// Edit changes the ConfigMap as the manager that created it. It first lets the present second pass, since
// that is how exactly Kubernetes dates a change.
func (c Settings) Edit(change func(*corev1.ConfigMap)) {
	c.stage.T.Helper()
	c.stage.AwaitNextSecond()
	configMap := &corev1.ConfigMap{ObjectMeta: c.stage.Meta("settings")}
	c.stage.Edit(configMap, func() { change(configMap) })
}

// SetMode changes the key that the members read.
func (c Settings) SetMode(mode string) {
	c.stage.T.Helper()
	c.Edit(func(configMap *corev1.ConfigMap) { configMap.Data["mode"] = mode })
}

// AwaitNextSecond waits until a timestamp would be later than any so far.
func (s *Stage) AwaitNextSecond() {
	s.T.Helper()
	s.Eventually(time.Now).Should(gomega.BeTemporally(">", time.Now().Truncate(time.Second).Add(time.Second)))
}

func modeVariable() corev1.EnvVar {
	return corev1.EnvVar{Name: "MODE", ValueFrom: &corev1.EnvVarSource{
		ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}, Key: "mode"},
	}}
}

// WithMode gives the member the mode as a variable.
func WithMode(spec *corev1.PodSpec) {
	spec.Containers[0].Env = append(spec.Containers[0].Env, modeVariable())
}

// ReadsSettings reads the mode at each start.
func ReadsSettings(spec *corev1.PodSpec) {
	WithMode(spec)
	Args("--need=MODE")(spec)
}

// CopiesSettings has an init container copy the mode for the member.
func CopiesSettings(spec *corev1.PodSpec) {
	Init("--keep=MODE", "--exit=0")(spec)
	Args("--need=MODE")(spec)
	Volume("shared", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})(spec)
	mounts := []corev1.VolumeMount{{Name: "shared", MountPath: inpod.SharedDir}}
	spec.InitContainers[0].Env, spec.InitContainers[0].VolumeMounts, spec.Containers[0].VolumeMounts = []corev1.EnvVar{modeVariable()}, mounts, mounts
}
