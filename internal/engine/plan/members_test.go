package plan_test

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// These tests are about a stale member that is not Ready.

func TestPreStopHookThatTheOwnerHasWithdrawn(t *testing.T) {
	t.Parallel()
	hook := func(command ...string) *corev1.Lifecycle {
		return &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: command}}}
	}
	for name, tc := range map[string]struct {
		pods, templates *corev1.Lifecycle
		state           PodOption
		vetoed          bool
	}{
		"dropped":              {hook("leave-cluster"), nil, NewFor(time.Hour), true},
		"changed":              {hook("leave-cluster"), hook("flush"), NewFor(time.Hour), true},
		"kept":                 {hook("leave-cluster"), hook("leave-cluster"), NewFor(time.Hour), false},
		"it only sleeps":       {hook("/bin/sh", "-c", "sleep 5"), nil, NewFor(time.Hour), false},
		"nothing would run it": {hook("leave-cluster"), nil, PendingFor(time.Hour, "ImagePullBackOff"), false},
	} {
		pod := Pod("zk-0", "b", tc.state)
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: claimOfData()}}
		pod.Spec.Containers[0].VolumeMounts, pod.Spec.Containers[0].Lifecycle = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}, tc.pods
		w := newWorld(StatefulSet(1, "a", "a", pod))
		w.Snapshot.Workload.Template().Spec.Containers = []corev1.Container{{Name: "app", Lifecycle: tc.templates}}

		next := w.decide()

		NewWithT(t).Expect(slices.Contains(next.Judged[0].BlockedBy(), v1alpha1.VetoLocalData)).To(Equal(tc.vetoed), name)
		NewWithT(t).Expect(next.Effect == nil).To(Equal(tc.vetoed), name)
	}
}

func TestUnreadyMemberThatAQuorumMayNeed(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		peers          int
		probe          string
		target, images string
		vetoed         bool
	}{
		"an untried image":           {1, "/moved", "c", "app:c", true},
		"a revert":                   {1, "/moved", "a", "app:a", false},
		"a fix with the same image":  {1, "/moved", "c", "app:b", false},
		"a majority without the pod": {2, "/moved", "c", "app:c", false},
		"the probe has not changed":  {1, "/ready", "c", "app:c", false},
	} {
		probed := func(path string) PodOption {
			return func(pod *rollout.Pod) {
				pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path}}}
			}
		}
		names := []string{"zk-0", "zk-1", "zk-2"}
		var pods []rollout.Pod
		for _, peer := range names[:tc.peers] {
			pods = append(pods, Pod(peer, "a", probed("/ready")))
		}
		pods = append(pods, Pod(names[tc.peers], "b", NewFor(time.Hour), probed(tc.probe)))
		w := newWorld(StatefulSet(int32(len(pods)), "a", tc.target, pods...))
		w.Snapshot.Workload.Template().Spec.Containers = []corev1.Container{{Name: "app", Image: tc.images}}

		next := w.decide()

		NewWithT(t).Expect(slices.Contains(next.Judged[0].BlockedBy(), v1alpha1.VetoUntriedRevision)).To(Equal(tc.vetoed), name)
		NewWithT(t).Expect(next.Effect == nil).To(Equal(tc.vetoed), name)
	}
}

func withItsClaim(pod *rollout.Pod) {
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: claimOfData()}}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
}

func TestMemberThatMayBeBusyWithItsData(t *testing.T) {
	t.Parallel()
	restarted := Container(1, RunningFor(time.Hour), Exited(137, 20*time.Hour, time.Hour))
	for name, tc := range map[string]struct {
		options []PodOption
		vetoed  bool
	}{
		"it has served, and restarted": {[]PodOption{UnreadyFor(time.Hour), restarted, withItsClaim}, true},
		"it has no stored data":        {[]PodOption{UnreadyFor(time.Hour), restarted}, false},
		"it hangs without a restart":   {[]PodOption{UnreadyFor(time.Hour), withItsClaim}, false},
		"it was never Ready":           {[]PodOption{NewFor(22 * time.Hour), restarted, withItsClaim}, false},
	} {
		next := newWorld(StatefulSet(1, "a", "c", Pod("zk-0", "b", tc.options...))).decide()

		NewWithT(t).Expect(slices.Contains(next.Judged[0].BlockedBy(), v1alpha1.VetoMayBeRecovering)).To(Equal(tc.vetoed), name)
		NewWithT(t).Expect(next.Effect == nil).To(Equal(tc.vetoed), name)
	}
}

func TestMemberWhoseClaimAnotherPodUses(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		change PodOption
		vetoed bool
	}{
		"it writes":     {func(*rollout.Pod) {}, true},
		"it only reads": {func(pod *rollout.Pod) { pod.Spec.Containers[0].VolumeMounts[0].ReadOnly = true }, false},
		"it has ended":  {Container(0, Exited(0, time.Minute, time.Minute), corev1.ContainerState{}), false},
		"another claim": {func(pod *rollout.Pod) { pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName = "other" }, false},
	} {
		w := newWorld(StatefulSet(1, "a", "a", Pod("zk-0", "b", PendingFor(time.Hour, "ImagePullBackOff"), withItsClaim)))
		w.Snapshot.ClaimUsers = []corev1.Pod{*Pod("restore", "", withItsClaim, tc.change).Pod}

		NewWithT(t).Expect(w.decide().Effect == nil).To(Equal(tc.vetoed), name)
	}
}

func TestMemberThatWouldGetNoReplacement(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]PodOption{
		"a finalizer":    func(pod *rollout.Pod) { pod.Finalizers = []string{"example.com/keep"} },
		"a changed node": func(pod *rollout.Pod) { pod.NodeChange = "is cordoned" },
	} {
		worked := func(pod *rollout.Pod) { pod.Status.StartTime = new(Ago(24 * time.Hour)) }
		g, crashing := NewWithT(t), CrashingFor(time.Hour)
		g.Expect(newWorld(StatefulSet(1, "a", "b", Pod("zk-0", "a", crashing, worked))).outcome()).To(Equal("acts"), name)
		g.Expect(newWorld(StatefulSet(1, "a", "b", Pod("zk-0", "a", crashing, worked, change))).outcome()).To(Equal("NoWayBack"), name)
		g.Expect(newWorld(StatefulSet(1, "a", "a", Pod("zk-0", "b", PendingFor(time.Hour, "ImagePullBackOff"), change))).outcome()).To(Equal("acts"),
			"a pod that never worked, with "+name)
	}
}

func TestSidecarThatMayBeFillingANewClaim(t *testing.T) {
	t.Parallel()
	crashes := Container(5, WaitingFor("CrashLoopBackOff"), Exited(1, time.Second, time.Minute))
	for name, tc := range map[string]struct {
		main    PodOption
		sidecar string
		isNew   bool
		want    string
	}{
		"the main container crashes":   {crashes, "restore", true, "MayBeRecovering"},
		"the claim has been in use":    {crashes, "restore", false, "acts"},
		"the sidecar is an exporter":   {crashes, "exporter", true, "acts"},
		"the main container never ran": {PendingFor(time.Hour, "ImagePullBackOff"), "restore", true, "acts"},
	} {
		pod := Pod("zk-0", "b", NewFor(time.Hour), tc.main, withItsClaim)
		sidecar := corev1.Container{Name: tc.sidecar, VolumeMounts: pod.Spec.Containers[0].VolumeMounts}
		pod.Spec.Containers, pod.ClaimsAreNew = append(pod.Spec.Containers, sidecar), tc.isNew
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{Name: tc.sidecar, Ready: true, State: RunningFor(time.Hour)})
		w := newWorld(StatefulSet(1, "a", "a", pod))
		w.Snapshot.Workload.Template().Spec.Containers = pod.Spec.Containers

		NewWithT(t).Expect(w.outcome()).To(Equal(tc.want), name)
	}
}

func TestOnlyMemberThatGetsClientsDespiteItsProbe(t *testing.T) {
	t.Parallel()
	larger := corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("512Gi")}}
	probe := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready"}}}
	for name, tc := range map[string]struct {
		service string
		latest  corev1.Container
		want    string
	}{
		"another probe and image":  {"zk", corev1.Container{Image: "app:c", ReadinessProbe: probe}, "UntriedRevision"},
		"another probe":            {"zk", corev1.Container{Image: "app:b", ReadinessProbe: probe}, "acts"},
		"another probe and size":   {"zk", corev1.Container{Image: "app:b", ReadinessProbe: probe, Resources: larger}, "UntriedRevision"},
		"another probe and Secret": {"zk", corev1.Container{Image: "app:b", ReadinessProbe: probe, EnvFrom: fromSecret(false)[0].EnvFrom}, "UntriedRevision"},
		"another image":            {"zk", corev1.Container{Image: "app:c"}, "acts"},
		"no Service publishes it":  {"", corev1.Container{Image: "app:c", ReadinessProbe: probe}, "acts"},
	} {
		pod := Pod("zk-0", "b", NewFor(time.Hour))
		pod.PublishedBy, tc.latest.Name = tc.service, "app"
		w := newWorld(StatefulSet(1, "a", "c", pod))
		w.Snapshot.Workload.Template().Spec.Containers = []corev1.Container{tc.latest}

		NewWithT(t).Expect(w.outcome()).To(Equal(tc.want), name)
	}
}

func TestRevertThatBringsBackOneOffWork(t *testing.T) {
	t.Parallel()
	mounts := []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	for name, tc := range map[string]struct {
		init, main corev1.Container
		target     string
		want       string
	}{
		"an init container with the claim": {init: corev1.Container{Name: "load", VolumeMounts: mounts}, target: "a", want: "LocalData"},
		"an init container without it":     {init: corev1.Container{Name: "wait"}, target: "a", want: "acts"},
		"a postStart hook":                 {main: corev1.Container{Lifecycle: hook("load")}, target: "a", want: "LocalData"},
		"a restore switch":                 {main: corev1.Container{Args: []string{"--restore"}}, target: "a", want: "LocalData"},
		"another switch":                   {main: corev1.Container{Args: []string{"--tls"}}, target: "a", want: "acts"},
		"a new template asks for it":       {init: corev1.Container{Name: "load", VolumeMounts: mounts}, target: "c", want: "acts"},
	} {
		w := newWorld(StatefulSet(1, "a", tc.target, Pod("zk-0", "b", PendingFor(time.Hour, "ImagePullBackOff"), withItsClaim)))
		spec := &w.Snapshot.Workload.Template().Spec
		tc.main.Name, tc.main.VolumeMounts = "app", mounts
		if spec.Containers = []corev1.Container{tc.main}; tc.init.Name != "" {
			spec.InitContainers = []corev1.Container{tc.init}
		}

		NewWithT(t).Expect(w.outcome()).To(Equal(tc.want), name)
	}
}

func TestMemberThatMayHaveTakenWorkDespiteItsProbe(t *testing.T) {
	t.Parallel()
	probe := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready"}}}
	for name, tc := range map[string]struct {
		path   string
		latest *corev1.Probe
		state  PodOption
		want   string
	}{
		"the probe was changed": {"/var/spool/jobs", probe, NewFor(time.Hour), "LocalData"},
		"the probe is the same": {"/var/spool/jobs", nil, NewFor(time.Hour), "acts"},
		"scratch space":         {"/tmp", probe, NewFor(time.Hour), "acts"},
		"it never started":      {"/var/spool/jobs", probe, PendingFor(time.Hour, "ImagePullBackOff"), "acts"},
	} {
		pod := Pod("zk-0", "b", tc.state)
		pod.Spec.Volumes = []corev1.Volume{{Name: "files", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "files", MountPath: tc.path}}
		w := newWorld(StatefulSet(1, "a", "a", pod))
		w.Snapshot.Workload.Template().Spec.Containers = []corev1.Container{{Name: "app", ReadinessProbe: tc.latest}}

		NewWithT(t).Expect(w.outcome()).To(Equal(tc.want), name)
	}
}
