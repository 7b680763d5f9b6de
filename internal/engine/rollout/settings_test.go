package rollout_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// configured returns a pod that gets one setting in one of the ways that a pod can, and adds the pod's ConfigMap to the snapshot.
func configured(s *rollout.Snapshot, way, configMap, given string, storesData bool) rollout.Pod {
	name, value, _ := strings.Cut(given, "=")
	source, data := corev1.LocalObjectReference{Name: configMap}, map[string]string{}
	c, volumes := corev1.Container{Name: "app"}, []corev1.Volume{
		{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}},
		{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: source}}},
	}
	switch {
	case given == "":
	case way == "flag":
		c.Args = []string{"--" + given}
	case way == "variable":
		c.Env = []corev1.EnvVar{{Name: name, Value: value}}
	case way == "key":
		data["key"] = value
		key := &corev1.ConfigMapKeySelector{LocalObjectReference: source, Key: "key"}
		c.Env = []corev1.EnvVar{{Name: name, ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: key}}}
	case way == "envFrom":
		data[name] = value
		c.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: source}}}
	default:
		data["app.yaml"] = "app:\r\n  " + name + ": \"" + value + "\" # See the manual.\r\n"
		c.VolumeMounts = []corev1.VolumeMount{{Name: "config", MountPath: "/etc/app"}}
	}
	if storesData {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "data", MountPath: "/data"})
	}
	s.Config[rollout.Reference{Kind: rollout.KindConfigMap, Name: configMap}] = rollout.ConfigObject{Object: &corev1.ConfigMap{Data: data}}
	return rollout.Pod{Pod: &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{c}, Volumes: volumes}}}
}

func waysToConfigure() []string { return []string{"flag", "variable", "key", "envFrom", "file"} }

func TestOneOffSetting(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		old, next                string
		withData, withoutAnyData bool
	}{
		{"RESTORE_FROM_BACKUP=true", "RESTORE_FROM_BACKUP=false", true, true},
		{"RESTORE_FROM_BACKUP=true", "", true, true},
		{"DDL_AUTO=create", "DDL_AUTO=validate", true, true},
		{"FIRST_RUN=yes", "FIRST_RUN=no", true, false},
		{"FIRST_RUN=1", "", true, false},
		{"MODE=restore", "MODE=serve", true, false},
		{"RESTORE_FROM_BACKUP=true", "RESTORE_FROM_BACKUP=true", false, false},
		{"RESTORE_FROM_BACKUP=false", "", true, false},
		{"WORKERS=2", "WORKERS=4", true, false},
		{"DEBUG=true", "", false, false},
		{"", "SKIP_BOOTSTRAP=yes", true, false},
		{"SKIP_BOOTSTRAP=false", "SKIP_BOOTSTRAP=true", true, false},
		{"", "BOOTSTRAP=false", true, false},
		{"", "CACHE_ADAPTER=redsi", true, false},
		{"SENTRY_RELEASE=a", "SENTRY_RELEASE=b", false, false},
		{"", "METRICS=true", false, false},
	} {
		for _, way := range waysToConfigure() {
			for storesData, want := range map[bool]bool{true: tc.withData, false: tc.withoutAnyData} {
				s := &rollout.Snapshot{Config: map[rollout.Reference]rollout.ConfigObject{}}
				_, found := s.OneOffSetting(configured(s, way, "v1", tc.old, storesData), configured(s, way, "v2", tc.next, storesData))
				NewWithT(t).Expect(found).To(Equal(want), "from %q to %q as a %s, with stored data: %t", tc.old, tc.next, way, storesData)
			}
		}
	}
}

func TestOneOffSubcommand(t *testing.T) {
	t.Parallel()
	for word, want := range map[string]bool{"restore": true, "--reset": true, "run": false, "/opt/seed-bank/run": false} {
		old, next := podWith(corev1.Container{Args: []string{word}}), podWith(corev1.Container{Args: []string{"serve"}})
		_, found := (&rollout.Snapshot{}).OneOffSetting(old, next)
		NewWithT(t).Expect(found).To(Equal(want), word)
	}
}

func TestASettingThatRunsAMigration(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]bool{"RUN_MIGRATIONS=true": true, "RUN_MIGRATIONS=false": false, "DDL_AUTO=update": true, "WORKERS=1": false} {
		for _, way := range waysToConfigure()[1:] { // A flag goes to the program, which migrates only once it leads.
			s := &rollout.Snapshot{Config: map[rollout.Reference]rollout.ConfigObject{}}
			pod := configured(s, way, "v2", given, false)
			NewWithT(t).Expect(s.MigratesAtItsStart(pod, pod.Containers()[0])).To(Equal(want), "%s as a %s", given, way)
		}
	}
}

func TestConfigMapThatAProgramIsToldToRead(t *testing.T) {
	t.Parallel()
	for given, read := range map[string]bool{
		"--configmap=settings": true, "--config-map settings": true, "--configmap=$(POD_NAMESPACE)/settings": true, "OPERATOR_CONFIGMAP_NAME=settings": true,
		"--config=settings": false, "--leader-election-configmap=settings": false, "--watch-configmap --settings": false,
	} {
		c := corev1.Container{Args: strings.Fields(given)}
		if name, value, _ := strings.Cut(given, "="); !strings.HasPrefix(name, "-") {
			c = corev1.Container{Env: []corev1.EnvVar{{Name: name, Value: value}}}
		}
		want := map[rollout.Reference][]string{}
		if read {
			want[rollout.Reference{Kind: rollout.KindConfigMap, Name: "settings"}] = []string{""}
		}
		NewWithT(t).Expect(podWith(c).ConfigKeys()).To(Equal(want), given)
	}
}
