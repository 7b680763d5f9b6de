package cause_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/cause"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// want is what a cause must be. An empty object is not checked.
type want struct {
	reason v1alpha1.CauseReason
	object string
	says   texts
	omits  texts
}

type texts []string

func (w want) check(t *testing.T, found *v1alpha1.Cause) {
	t.Helper()
	g := NewWithT(t)
	g.Expect(found).NotTo(BeNil())
	g.Expect(found.Reason).To(Equal(w.reason), found.Message)
	if w.object != "" {
		g.Expect(found.Object).To(Equal(w.object))
	}
	for _, text := range w.says {
		g.Expect(found.Message).To(ContainSubstring(text))
	}
	for _, text := range append(texts{"${", "%!", `: ""`, "  "}, w.omits...) {
		g.Expect(found.Message).NotTo(ContainSubstring(text))
	}
	g.Expect(found.Next).NotTo(BeEmpty())
}

// fact adds to what is known of a workload, whose first pod is the one in question.
type fact func(*rollout.Snapshot)

// explain returns the cause for the first pod of a Deployment.
func explain(pod rollout.Pod, facts ...fact) *v1alpha1.Cause {
	snapshot := Deployment(pod)
	for _, add := range facts {
		add(&snapshot)
	}
	return cause.OfPod(snapshot, pod, Now())
}

func app(options ...PodOption) rollout.Pod { return Pod("app-1", "b", options...) }

func eventAbout(container, kind, reason, message string) fact {
	return func(snapshot *rollout.Snapshot) {
		about := corev1.ObjectReference{UID: snapshot.Pods[0].UID}
		if container != "" {
			about.FieldPath = "spec.containers{" + container + "}"
		}
		at := Ago(time.Minute - time.Duration(len(snapshot.Evidence.Events))*time.Second)
		event := corev1.Event{InvolvedObject: about, Type: kind, Reason: reason, Message: message, LastTimestamp: at}
		snapshot.Evidence.Events = append(snapshot.Evidence.Events, event)
	}
}

func warning(reason, message string) fact {
	return eventAbout("", corev1.EventTypeWarning, reason, message)
}

func normal(reason, message string) fact {
	return eventAbout("", corev1.EventTypeNormal, reason, message)
}

func logged(container, log string) fact {
	return func(snapshot *rollout.Snapshot) {
		snapshot.Evidence.Logs = map[rollout.ContainerID]string{{Pod: snapshot.Pods[0].UID, Container: container}: log}
	}
}

func waiting(reason, message string) PodOption {
	return func(pod *rollout.Pod) {
		PendingFor(time.Hour, reason)(pod)
		pod.Status.ContainerStatuses[0].State.Waiting.Message = message
	}
}

type podCases map[string]struct {
	found *v1alpha1.Cause
	want  want
}

func (cases podCases) run(t *testing.T) {
	t.Helper()
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tc.want.check(t, tc.found)
		})
	}
}

func TestUnknownCause(t *testing.T) {
	t.Parallel()
	pod := app(NewFor(time.Hour))
	unread := func(snapshot *rollout.Snapshot) { snapshot.Evidence.Unread = []string{"Events", "logs"} }
	podCases{
		"nothing is known": {explain(pod), want{"Unknown", "Pod/app-1", texts{"Nothing in its status or Events shows why."}, texts{"could not be read"}}},
		"unread inputs":    {explain(pod, unread), want{reason: "Unknown", says: texts{"These could not be read: Events, logs. Start from Pod/app-1."}}},
		"the latest warning": {
			explain(pod, warning("Old", "an old one"), warning("DNSConfigForming", "Nameserver limits were exceeded"), normal("Started", "Container started")),
			want{reason: "Unknown", says: texts{`is "Nameserver limits were exceeded".`}, omits: texts{"an old one", "Container started"}},
		},
		"a log": {explain(pod, logged("app", "loading\n")), want{reason: "Unknown", says: texts{`Its log has "loading".`}}},
	}.run(t)
}

func TestNodeCauses(t *testing.T) {
	t.Parallel()
	ended := func(reason, message string) PodOption {
		return func(pod *rollout.Pod) {
			pod.Status.Phase, pod.Status.Reason, pod.Status.Message = corev1.PodFailed, reason, message
		}
	}
	finalizer := func(pod *rollout.Pod) { pod.Finalizers = []string{"example.com/keep"} }
	creating, exited := waiting("ContainerCreating", ""), Container(0, Exited(137, time.Hour, time.Minute), corev1.ContainerState{})
	id := strings.Repeat("0a", 32)
	podCases{
		"a lost node comes first":        {explain(app(CrashingFor(time.Hour), Unreachable)), want{reason: "NodeNotReady", object: "Node/node"}},
		"a finalizer":                    {explain(app(exited, Terminating, finalizer)), want{reason: "Finalizer", says: texts{"example.com/keep"}}},
		"a finalizer on a pod that runs": {explain(app(Terminating, finalizer)), want{reason: "KillFailed", object: "Node/node"}},
		"a rejection": {
			explain(app(creating, ended("SysctlForbidden", `Pod was rejected: forbidden sysctl: "net.core.somaxconn" not allowlisted`))),
			want{"KubeletRejected", "Node/node", texts{`(SysctlForbidden): "forbidden sysctl`}, nil},
		},
		"a rejection with no message": {explain(app(creating, ended("OutOfcpu", ""))), want{reason: "KubeletRejected", says: texts{"(OutOfcpu)."}}},
		"an eviction":                 {explain(app(exited, ended("Evicted", "low on resource: memory. "))), want{reason: "Evicted", says: texts{"low on"}}},
		"a sandbox": {
			explain(app(creating), warning("FailedCreatePodSandBox",
				`Failed to create pod sandbox: rpc error: code = Unknown desc = failed to setup network for sandbox "`+id+`": no IP addresses available`)),
			want{"SandboxFailed", "Node/node", texts{"no IP addresses available"}, texts{id, "rpc error"}},
		},
	}.run(t)
}
