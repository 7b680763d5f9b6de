package cause_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/cause"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func nodes(all ...*corev1.Node) fact {
	return func(snapshot *rollout.Snapshot) { snapshot.Evidence.AllNodes, snapshot.Evidence.Nodes = true, all }
}

func node(name, pool string, taints ...string) *corev1.Node {
	built := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": pool}}}
	for _, key := range taints {
		built.Spec.Unschedulable = key == corev1.TaintNodeUnschedulable
		built.Spec.Taints = append(built.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
	return built
}

func TestWhatThePodAsksOfTheNodes(t *testing.T) {
	t.Parallel()
	const controlTaint = "1 node(s) had untolerated taint {node-role.kubernetes.io/control-plane: }"
	const mismatch = "2 node(s) didn't match Pod's node affinity/selector"
	control := node("a-control", "", "node-role.kubernetes.io/control-plane")
	selects := func(key, value string) PodOption {
		return func(pod *rollout.Pod) { pod.Spec.NodeSelector = map[string]string{key: value} }
	}
	tolerates := func(pod *rollout.Pod) { pod.Spec.Tolerations = []corev1.Toleration{{Key: "dedicatd"}} }
	full := node("w", "", corev1.TaintNodeDiskPressure)
	full.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue}}
	cordoned, tainted := app(turnedDown(controlTaint+", 2 node(s) were unschedulable")), turnedDown("3 node(s) had untolerated taint(s)")
	podCases{
		"cordoned workers": {
			explain(cordoned, nodes(control, node("w", "", corev1.TaintNodeUnschedulable))),
			want{reason: "NodeCordoned", object: "Node/w"},
		},
		"the same, without nodes": {explain(cordoned), want{reason: "NodeCordoned"}},
		"only a control plane":    {explain(app(turnedDown(controlTaint)), nodes(control)), want{reason: "UntoleratedTaint", object: "Node/a-control"}},
		"the nearest value": {
			explain(app(turnedDown(mismatch), selects("pool", "larg")), nodes(node("a", "small"), node("b", "large"))),
			want{reason: "NodeSelectorMismatch", says: texts{"nearest value is large"}},
		},
		"a typo in a key": {
			explain(app(turnedDown(mismatch), selects("pol", "large")), nodes(node("b", "large"))),
			want{reason: "NodeSelectorMismatch", says: texts{"nearest label is pool"}},
		},
		"a selector behind a taint": {explain(app(tainted, selects("pool", "gpu")), nodes(node("b", "large", "dedicated"))), want{reason: "NodeSelectorMismatch"}},
		"a typo in a toleration": {
			explain(app(tainted, tolerates), nodes(control, node("w", "", "dedicated"))),
			want{"UntoleratedTaint", "Node/w", texts{"tolerates only dedicatd"}, nil},
		},
		"a full disk": {explain(app(tainted), nodes(control, full)), want{"UntoleratedTaint", "Node/w", texts{"disk is nearly full"}, nil}},
	}.run(t)
}

func TestWhyNoVolumeBinds(t *testing.T) {
	t.Parallel()
	size := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(amount)}
	}
	for says, spoil := range map[string]func(*corev1.PersistentVolumeClaim, *corev1.PersistentVolume){
		"has 10Gi, which is too small": func(_ *corev1.PersistentVolumeClaim, v *corev1.PersistentVolume) { v.Spec.Capacity = size("10Gi") },
		`has the class "other"`:        func(_ *corev1.PersistentVolumeClaim, v *corev1.PersistentVolume) { v.Spec.StorageClassName = "other" },
		"allows only [ReadWriteOnce]": func(c *corev1.PersistentVolumeClaim, _ *corev1.PersistentVolume) {
			c.Spec.AccessModes[0] = corev1.ReadWriteMany
		},
		"selector disk=a": func(c *corev1.PersistentVolumeClaim, _ *corev1.PersistentVolume) {
			c.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"disk": "a"}}
		},
		"is taken by claim a/b": func(_ *corev1.PersistentVolumeClaim, v *corev1.PersistentVolume) {
			v.Spec.ClaimRef, v.Status.Phase = &corev1.ObjectReference{Namespace: "a", Name: "b"}, corev1.VolumeBound
		},
		"is Released": func(_ *corev1.PersistentVolumeClaim, v *corev1.PersistentVolume) {
			v.Spec.ClaimRef, v.Status.Phase = &corev1.ObjectReference{Name: "data", UID: "earlier"}, corev1.VolumeReleased
		},
		"waits for the provisioner": func(c *corev1.PersistentVolumeClaim, _ *corev1.PersistentVolume) {
			c.Spec.StorageClassName, c.Annotations = new("dynamic"), map[string]string{"volume.kubernetes.io/selected-node": "a"}
		},
	} {
		t.Run(says, func(t *testing.T) {
			t.Parallel()
			claim, volume := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data"}}, corev1.PersistentVolume{}
			claim.Spec.StorageClassName, claim.Spec.Resources.Requests = new("static"), size("20Gi")
			volume.Name, volume.Spec.StorageClassName, volume.Spec.Capacity = "disk", "static", size("20Gi")
			claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
			volume.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
			spoil(claim, &volume)
			pod := app(unscheduled, func(pod *rollout.Pod) {
				pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
			})
			want{"ClaimNotBound", "PersistentVolumeClaim/data", texts{says}, nil}.check(t, explain(pod, func(snapshot *rollout.Snapshot) {
				e := &snapshot.Evidence
				e.Claims, e.Volumes, e.AllVolumes = map[string]*corev1.PersistentVolumeClaim{"data": claim}, []corev1.PersistentVolume{volume}, true
				e.StorageClasses = []storagev1.StorageClass{
					{ObjectMeta: metav1.ObjectMeta{Name: "static"}, Provisioner: "kubernetes.io/no-provisioner"}, {ObjectMeta: metav1.ObjectMeta{Name: "dynamic"}},
				}
			}))
		})
	}
}

func TestWhatTheProbeAsks(t *testing.T) {
	t.Parallel()
	pod := app(NewFor(time.Hour), readinessProbe)
	answer := func(text string) fact { return warning("Unhealthy", "Readiness probe failed: "+text) }
	refused := answer("dial tcp 192.0.2.1:8080: connect: connection refused")
	declares := func(pod *rollout.Pod) { pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 3000}} }
	says := func(text string) want { return want{reason: "ReadinessProbeFailed", says: texts{text}} }
	worksElsewhere := func(snapshot *rollout.Snapshot) { snapshot.Pods = append(snapshot.Pods, Pod("app-2", "b")) }
	podCases{
		"another declared port":   {explain(app(NewFor(time.Hour), readinessProbe, declares), refused), says("declares port 3000")},
		"another port in the log": {explain(pod, refused, logged("app", "12:00:01 Listening on :3000")), says("listens on port 3000, not 8080")},
		"only localhost":          {explain(pod, refused, logged("app", "Running on http://127.0.0.1:8080")), says("only on localhost")},
		"gRPC":                    {explain(pod, answer(`malformed HTTP response "\x00\x00\x06\x04"`)), says("speaks gRPC")},
		"TLS":                     {explain(pod, answer(`malformed HTTP response "\x15\x03\x01"`)), says("speaks TLS")},
		"no TLS":                  {explain(pod, answer("http: server gave HTTP response to HTTPS client")), says("speaks plain HTTP")},
		"it has started elsewhere": {
			explain(pod, refused, logged("app", "Could not determine the host's name\nReady to accept connections\n")), says("nothing listens on port 8080"),
		},
		"another shell": {explain(pod, answer("sh: 30: [[: not found")), says("does not have a command that the probe uses")},
		"a slow answer": {explain(pod, answer("context deadline exceeded")), says("timeoutSeconds")},
		"it passes only on the leader": {
			explain(pod, worksElsewhere, refused, func(snapshot *rollout.Snapshot) { snapshot.Locks = []rollout.Lock{Lease("lock", "app-2")} }),
			want{reason: "ReadinessProbeFailed", says: texts{"may be a standby"}, omits: texts{"DNS"}},
		},
		"it passes on other pods": {
			explain(pod, worksElsewhere, refused), want{reason: "ReadinessProbeFailed", says: texts{"is unchanged"}, omits: texts{"orrect the probe"}},
		},
		"a budget shorter than the start": {
			explain(app(NewFor(time.Hour), Container(4, WaitingFor("CrashLoopBackOff"), Exited(137, 30*time.Second, time.Second)), func(pod *rollout.Pod) {
				pod.Spec.Containers[0].LivenessProbe = httpProbe()
			}), func(snapshot *rollout.Snapshot) {
				snapshot.Pods = append(snapshot.Pods, Pod("app-0", "a", NewFor(time.Hour), ReadyFor(58*time.Minute)))
			}),
			want{reason: "LivenessProbeFailed", says: texts{"took 2m", "covers the start"}},
		},
	}.run(t)
}

func TestWhichPartOfANodeFails(t *testing.T) {
	t.Parallel()
	lost := func(status corev1.ConditionStatus, message string) *v1alpha1.Cause {
		return explain(app(Unreachable), func(snapshot *rollout.Snapshot) {
			conditions := []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, Message: message}}
			snapshot.Evidence.NodesOfPods = map[string]*corev1.Node{"node": {Status: corev1.NodeStatus{Conditions: conditions}}}
		})
	}
	creating := app(waiting("ContainerCreating", ""))
	podCases{
		"the kubelet": {lost("Unknown", ""), want{reason: "NodeNotReady", says: texts{"kubelet has stopped"}}},
		"the runtime": {lost("False", "container runtime is down"), want{reason: "NodeNotReady", says: texts{"runtime does not answer"}}},
		"the network": {lost("False", "container runtime network not ready"), want{reason: "NodeNotReady", says: texts{"network plugin"}}},
		"a sandbox that is OOM-killed": {
			explain(creating, warning("FailedCreatePodSandBox", "runc create failed: container init was OOM-killed (memory limit too low?)")),
			want{reason: "OutOfMemory", omits: texts{"network"}},
		},
		"a sandbox that runc refuses": {
			explain(creating, warning("FailedCreatePodSandBox", "runc create failed: invalid sysctl")), want{reason: "SandboxFailed", says: texts{"container runtime"}},
		},
		"a sandbox that CNI refuses": {
			explain(creating, warning("FailedCreatePodSandBox", "cni plugin not initialized")), want{reason: "SandboxFailed", says: texts{"network plugin"}},
		},
		"a start that is OOM-killed": {explain(app(crashing("StartError", 128, "container init was OOM-killed"))), want{reason: "OutOfMemory"}},
		"a reason at the end of a long message": {
			explain(creating, warning("FailedCreatePodSandBox", "multus failed: "+strings.Repeat("args of the plugin, ", 150)+"no such network storage")),
			want{reason: "SandboxFailed", says: texts{"no such network storage"}},
		},
	}.run(t)
}

func TestOvertakenEvidenceNeverWins(t *testing.T) {
	t.Parallel()
	creating, noNetwork := app(waiting("ContainerCreating", "")), warning("FailedCreatePodSandBox", "failed to setup network")
	liveness := func(pod *rollout.Pod) { pod.Spec.Containers[0].LivenessProbe = httpProbe() }
	endedBy := func(code int32) rollout.Pod {
		return app(NewFor(time.Hour), Container(70, WaitingFor("CrashLoopBackOff"), Exited(code, 31*time.Second, time.Second)), liveness)
	}
	failed, backOff := warning("Unhealthy", "Liveness probe failed: HTTP probe failed with statuscode: 404"), warning("BackOff", "Back-off restarting")
	lost := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "ContainerStatusUnknown"}}
	never := func(pod *rollout.Pod) { pod.Spec.Containers[0].RestartPolicy = new(corev1.ContainerRestartPolicyNever) }
	podCases{
		"a sandbox, then a pull": {explain(creating, noNetwork, normal("Pulling", `Pulling image "app:b"`)), want{reason: "SlowImagePull"}},
		"Multi-Attach, then attached": {
			explain(creating, warning("FailedAttachVolume", `Multi-Attach error for volume "pv"`), normal("SuccessfulAttachVolume", `succeeded for volume "pv"`)),
			want{reason: "MountFailed", says: texts{"is attached"}, omits: texts{"Multi-Attach"}},
		},
		"Multi-Attach, and another volume attached": {
			explain(creating, warning("FailedAttachVolume", `Multi-Attach error for volume "pv"`), normal("SuccessfulAttachVolume", `succeeded for volume "b"`)),
			want{reason: "VolumeInUse"},
		},
		"the summary of an old kubelet": {
			explain(creating, warning("FailedMount", `secret "keys" not found`), warning("FailedMount", `Unable to mount volumes for pod "a": timeout expired`)),
			want{reason: "MissingSecret"},
		},
		"a kubelet that has done nothing": {
			explain(app(waiting("ContainerCreating", ""), func(pod *rollout.Pod) { pod.Status.Phase = corev1.PodPending }), normal("Scheduled", "assigned")),
			want{reason: "Unknown", says: texts{"whose kubelet has reported no pull"}},
		},
		"a kill whose Event has expired": {explain(endedBy(0), failed, backOff), want{reason: "LivenessProbeFailed"}},
		"a crash beside a failing probe": {explain(endedBy(1), failed, backOff), want{reason: "ContainerCrashed"}},
		"a node's restart": {
			explain(app(UnreadyFor(time.Hour), Container(1, lost, corev1.ContainerState{})), noNetwork), want{reason: "SandboxFailed", says: texts{"restarted"}},
		},
		"a container with its own restartPolicy": {
			explain(app(UnreadyFor(time.Hour), Container(0, Exited(0, time.Minute, time.Hour), corev1.ContainerState{}), never)),
			want{reason: "ContainerCompleted", says: texts{"leaves it stopped"}},
		},
	}.run(t)
}

func TestAStoredCauseOutlivesItsEvent(t *testing.T) {
	t.Parallel()
	g, pod := NewWithT(t), app(waiting("ContainerCreating", ""))
	stored, snapshot := explain(pod, normal("Pulling", `Pulling image "app:b"`)), Deployment(pod)
	g.Expect(cause.Outlives(stored, explain(pod), cause.NewCase(snapshot, pod, Now()))).To(BeTrue())
	normal("Pulled", "Successfully pulled")(&snapshot)
	g.Expect(cause.Outlives(stored, explain(pod), cause.NewCase(snapshot, pod, Now()))).To(BeFalse(), "it has been overtaken")
}
