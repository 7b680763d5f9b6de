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
	connects, ports := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{}}}, []corev1.ContainerPort{{HostPort: 80}}
	for name, tc := range map[string]struct {
		old, next corev1.Container
		want      string
	}{
		"dropped":               {corev1.Container{ReadinessProbe: &corev1.Probe{}}, corev1.Container{}, "UntriedRevision"},
		"now a startup probe":   {corev1.Container{ReadinessProbe: &corev1.Probe{}}, corev1.Container{StartupProbe: &corev1.Probe{}}, "acts"},
		"now only connects":     {corev1.Container{ReadinessProbe: &corev1.Probe{}}, corev1.Container{ReadinessProbe: connects}, "UntriedRevision"},
		"always only connected": {corev1.Container{ReadinessProbe: connects}, corev1.Container{ReadinessProbe: connects}, "acts"},
		"none, with clients":    {corev1.Container{Ports: ports}, corev1.Container{Ports: ports}, "UntriedRevision"},
		"never had one":         {corev1.Container{}, corev1.Container{}, "acts"},
	} {
		w := heldDevice("1")
		eachTemplate(w, func(spec *corev1.PodSpec, isNew bool) {
			spec.Containers = []corev1.Container{map[bool]corev1.Container{false: tc.old, true: tc.next}[isNew]}
			spec.Containers[0].Name = "app"
		})

		NewWithT(t).Expect(w.outcome()).To(Equal(tc.want), name)
	}
}

func hook(command string) *corev1.Lifecycle {
	return &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{command}}}}
}

func TestSuccessorWithAPostStartHook(t *testing.T) {
	t.Parallel()
	sleeps := &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 1}}}
	for name, tc := range map[string]struct {
		old, next corev1.Container
		want      string
	}{
		"a new hook":          {corev1.Container{}, corev1.Container{Lifecycle: hook("wait")}, "UntriedRevision"},
		"a new image":         {corev1.Container{Lifecycle: hook("wait")}, corev1.Container{Image: "app:2", Lifecycle: hook("wait")}, "UntriedRevision"},
		"the same container":  {corev1.Container{Lifecycle: hook("wait")}, corev1.Container{Lifecycle: hook("wait")}, "acts"},
		"a hook that sleeps":  {corev1.Container{}, corev1.Container{Lifecycle: sleeps}, "acts"},
		"a hook that is gone": {corev1.Container{Lifecycle: hook("wait")}, corev1.Container{}, "acts"},
	} {
		w := heldDevice("1")
		eachTemplate(w, func(spec *corev1.PodSpec, isNew bool) {
			spec.Containers = []corev1.Container{map[bool]corev1.Container{false: tc.old, true: tc.next}[isNew]}
			spec.Containers[0].Name = "app"
		})

		NewWithT(t).Expect(w.outcome()).To(Equal(tc.want), name)
	}
}

func TestLongGracePeriod(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		world         *world
		old, next     int64
		verifyTimeout time.Duration
		want          string
	}{
		"two minutes":            {heldDevice("1"), 120, 120, time.Minute, "acts"},
		"the old pod's":          {heldDevice("1"), 600, 30, 2 * time.Minute, "StillServing"},
		"the successor's":        {heldDevice("1"), 30, 600, 2 * time.Minute, "StillServing"},
		"behind a lock":          {lockedOut(), 600, 600, 2 * time.Minute, "StillServing"},
		"the guard accepts that": {heldDevice("1"), 600, 600, 10 * time.Minute, "acts"},
		"another pod serves":     {heldDevice("1", Pod("app-other", "a")), 600, 600, 2 * time.Minute, "acts"},
	} {
		w := tc.world
		w.Policy.VerifyTimeout, w.Snapshot.Pods[0].Spec.TerminationGracePeriodSeconds = tc.verifyTimeout, &tc.old
		w.Snapshot.Workload.Template().Spec.TerminationGracePeriodSeconds = &tc.next

		NewWithT(t).Expect(w.outcome()).To(Equal(tc.want), name)
	}
}

func TestOldRevisionBesideAStore(t *testing.T) {
	t.Parallel()
	script := func(text string) []string { return []string{"sh", "-c", text} }
	for name, tc := range map[string]struct {
		old, next corev1.Container
		readOnly  bool
		want      string
	}{
		"another image":         {next: corev1.Container{Image: "app:2"}, want: "acts"},
		"a dropped hook":        {old: corev1.Container{Lifecycle: hook("load")}, want: "NoWayBack"},
		"a shorter script":      {old: corev1.Container{Command: script("load; serve")}, next: corev1.Container{Command: script("serve")}, want: "NoWayBack"},
		"a new switch":          {next: corev1.Container{Args: []string{"--skip-bootstrap"}}, want: "NoWayBack"},
		"another folder":        {next: corev1.Container{VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data", SubPath: "app"}}}, want: "NoWayBack"},
		"something else writes": {readOnly: true, want: "NoWayBack"},
	} {
		w := heldDevice("1")
		eachTemplate(w, func(spec *corev1.PodSpec, isNew bool) {
			c := map[bool]corev1.Container{false: tc.old, true: tc.next}[isNew]
			if c.Name = "app"; c.VolumeMounts == nil {
				c.VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data", ReadOnly: tc.readOnly}}
			}
			spec.Containers, spec.Volumes = []corev1.Container{c}, []corev1.Volume{{Name: "data", VolumeSource: hostPath("/srv/data")}}
		})

		NewWithT(t).Expect(w.outcome()).To(Equal(tc.want), name)
	}
}
