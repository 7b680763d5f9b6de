package rollout_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// withContainers returns a pod that has never been Ready. A container is Ready unless its name starts with "!", and has a
// readiness probe if its name ends in "?".
func withContainers(names ...string) rollout.Pod {
	pod := rollouttest.Pod("shop-0", "a", rollouttest.NewFor(time.Hour))
	pod.Spec.Containers, pod.Status.ContainerStatuses = nil, nil
	for _, name := range names {
		container := corev1.Container{Name: strings.Trim(name, "!?")}
		if strings.HasSuffix(name, "?") {
			container.ReadinessProbe = &corev1.Probe{}
		}
		status := corev1.ContainerStatus{Name: container.Name, Ready: !strings.HasPrefix(name, "!"), State: rollouttest.RunningFor(time.Hour)}
		pod.Spec.Containers, pod.Status.ContainerStatuses = append(pod.Spec.Containers, container), append(pod.Status.ContainerStatuses, status)
	}
	return pod
}

func TestHasWorkedGoesByTheMainContainer(t *testing.T) {
	t.Parallel()
	for containers, worked := range map[string]bool{
		"postgres? !exporter": true, "!exporter postgres?": true, "!metrics? postgres": true, "!logs shop": true,
		"istio-proxy !server": false, "istio-proxy? !server?": false, "gateway !server?": false, "!app cache?": false,
	} {
		NewWithT(t).Expect(withContainers(strings.Fields(containers)...).HasWorked(rollouttest.Now())).To(Equal(worked), containers)
	}
}

func TestSecondContainerWithDataOfItsOwnHasWorked(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		second         string
		shared, worked bool
	}{{"consumer", false, true}, {"consumer", true, false}, {"istio-proxy", false, false}, {"!consumer", false, false}} {
		pod, mounts := withContainers("!api?", tc.second), []corev1.VolumeMount{{Name: "spool", MountPath: "/spool"}}
		pod.Spec.Volumes = []corev1.Volume{{Name: "spool", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		if pod.Spec.Containers[1].VolumeMounts = mounts; tc.shared {
			pod.Spec.Containers[0].VolumeMounts = mounts
		}
		NewWithT(t).Expect(pod.HasWorked(rollouttest.Now())).To(Equal(tc.worked), "%+v", tc)
	}
}

func TestSideWriters(t *testing.T) {
	t.Parallel()
	pod, claim := withContainers("!app?", "reindex", "backup", "exporter"), &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
	for i := range pod.Spec.Containers {
		pod.Spec.Containers[i].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data", ReadOnly: pod.Spec.Containers[i].Name == "backup"}}
	}
	NewWithT(t).Expect(pod.SideWriters(rollouttest.Now())).To(HaveExactElements("reindex"))
}

func TestContainerWithoutAProbeThatCrashedFromTheStart(t *testing.T) {
	t.Parallel()
	for age, worked := range map[time.Duration]bool{2 * time.Minute: false, 24 * time.Hour: true} {
		pod := rollouttest.Pod("app-0", "a", rollouttest.UnreadyFor(time.Second),
			rollouttest.Container(3, rollouttest.WaitingFor("CrashLoopBackOff"), rollouttest.Exited(1, 3*time.Second, time.Second)))
		pod.CreationTimestamp, pod.Status.StartTime = rollouttest.Ago(age), new(rollouttest.Ago(age))
		NewWithT(t).Expect(pod.HasWorked(rollouttest.Now())).To(Equal(worked), "%s old", age)
	}
}

func TestRestartOfTheNodeIsNoCrash(t *testing.T) {
	t.Parallel()
	lost := rollouttest.Exited(255, time.Second, time.Second)
	lost.Terminated.Reason = "Unknown"
	pod := rollouttest.Pod("app-0", "a", rollouttest.UnreadyFor(time.Minute), rollouttest.Container(5, rollouttest.RunningFor(time.Second), lost))
	NewWithT(t).Expect(pod.Health(rollouttest.Now()).State).To(Equal(rollout.Unready))
}

func TestDataVolumes(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		mount           corev1.VolumeMount
		byInit, counted bool
	}{
		"data":                    {mount: corev1.VolumeMount{Name: "v", MountPath: "/var/lib/app"}, counted: true},
		"a path that only begins": {mount: corev1.VolumeMount{Name: "v", MountPath: "/runs"}, counted: true},
		"data under /tmp":         {mount: corev1.VolumeMount{Name: "v", MountPath: "/tmp/kafka-logs"}, counted: true},
		"named as data":           {mount: corev1.VolumeMount{Name: "redis-data", MountPath: "/cache"}, counted: true},
		"/tmp":                    {mount: corev1.VolumeMount{Name: "v", MountPath: "/tmp"}},
		"a socket":                {mount: corev1.VolumeMount{Name: "v", MountPath: "/var/run/postgresql"}},
		"a cache":                 {mount: corev1.VolumeMount{Name: "v", MountPath: "/home/app/.cache"}},
		"read-only":               {mount: corev1.VolumeMount{Name: "v", MountPath: "/data", ReadOnly: true}},
		"an init container's":     {mount: corev1.VolumeMount{Name: "v", MountPath: "/data"}, byInit: true},
	} {
		pod, mounts := rollouttest.Pod("app-0", "a"), []corev1.VolumeMount{tc.mount}
		pod.Spec.Volumes = []corev1.Volume{{Name: tc.mount.Name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		if tc.byInit {
			pod.Spec.InitContainers = []corev1.Container{{Name: "seed", VolumeMounts: mounts}}
		} else {
			pod.Spec.Containers[0].VolumeMounts = mounts
		}
		NewWithT(t).Expect(rollouttest.StatefulSet(1, "a", "b", pod).DataVolumes(pod) != nil).To(Equal(tc.counted), name)
	}
}

func TestScratchSpaceThatAProgramIsToldToKeepDataIn(t *testing.T) {
	t.Parallel()
	for flag, counted := range map[string]bool{
		"--storage.path=/tmp/loki": true, "--data-dir=/tmp": true, "--data-dir=/tmpfs": false, "--pid-file=/tmp/pid": false,
	} {
		pod := rollouttest.Pod("app-0", "a")
		pod.Spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		pod.Spec.Containers[0].Args, pod.Spec.Containers[0].VolumeMounts = []string{flag}, []corev1.VolumeMount{{Name: "tmp", MountPath: "/tmp"}}
		NewWithT(t).Expect(rollouttest.StatefulSet(1, "a", "b", pod).DataVolumes(pod) != nil).To(Equal(counted), flag)
	}
}

func TestAFolderNamedAfterThePodIsItsOwnData(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		field, path     string
		member, counted bool
	}{
		"the pod's name":              {field: "metadata.name", path: "/data", counted: true},
		"the pod's UID":               {field: "metadata.uid", path: "/data", counted: true},
		"the namespace":               {field: "metadata.namespace", path: "/data"},
		"logs":                        {field: "metadata.name", path: "/var/log/app"},
		"a member, whose name stays":  {field: "metadata.name", path: "/data", member: true},
		"a member, whose UID changes": {field: "metadata.uid", path: "/data", member: true, counted: true},
	} {
		pod := rollouttest.Pod("app-0", "a")
		pod.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}}}
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "OWN", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: tc.field}}}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "v", MountPath: tc.path, SubPathExpr: "pods/$(OWN)"}}
		snapshot := rollouttest.StatefulSet(1, "a", "b", pod)
		if !tc.member {
			snapshot = rollouttest.Deployment(pod)
		}
		NewWithT(t).Expect(snapshot.DataVolumes(pod) != nil).To(Equal(tc.counted), name)
	}
}

func TestShownImage(t *testing.T) {
	t.Parallel()
	for image, want := range map[string]string{
		"https://ci:plum@tree@registry.invalid/app:2": "https://ci:***@registry.invalid/app:2", "ci:plum@registry.invalid/app": "ci:***@registry.invalid/app",
		"registry.invalid:5000/app:2@sha256:00": "registry.invalid:5000/app:2@sha256:00", "app:2@sha256:00": "app:2@sha256:00",
	} {
		NewWithT(t).Expect(rollout.ShownImage(image)).To(Equal(want))
	}
}
