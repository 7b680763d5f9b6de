package rollout_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func TestAnswersTo(t *testing.T) {
	t.Parallel()
	const id = "0b1f5c1e-8a52-4c0c-9d0e-3f4a5b6c7d8e"
	long := strings.Repeat("a", 62) + "-suffix"
	plain := func(*rollout.Pod) {}
	for name, tc := range map[string]struct {
		pod     PodOption
		yes, no []string
	}{
		"its name": {
			plain,
			[]string{"zk-1", "zk-1_" + id, "zk-1-" + id, "zk-1-external-cert-manager-controller", "zk-1-external-manager", "zk-1@a", "zk-1:7", "zk-1.zk"},
			[]string{"", "_", id, "zk", "zk-10_" + id, "zk-1-0", "zk-1-0-manager", "zk-1-replica-0_" + id, "zk-1-backup-x7k2p", "x-zk-1", "node_" + id},
		},
		"a generated name": {func(p *rollout.Pod) { p.Name = "app-5d4f-x7k2p" }, []string{"app-5d4f-x7k2p-1234"}, []string{"app-5d4f-x7k2pq", "app-5d4f"}},
		"spec.hostname":    {func(p *rollout.Pod) { p.Spec.Hostname = "h" }, []string{"h_" + id, "zk-1"}, []string{"h2"}},
		"hostnameOverride": {func(p *rollout.Pod) { p.Spec.HostnameOverride = new("h.example") }, []string{"h.example_" + id}, []string{"h"}},
		"its full name": {
			func(p *rollout.Pod) { p.Spec.Subdomain = "zk" }, []string{"zk-1.zk.ns.svc.cluster.local_" + id}, []string{"zk-1.zk.other.svc.cluster.local"},
		},
		"a name that is cut": {func(p *rollout.Pod) { p.Name = long }, []string{long[:62] + "_" + id}, []string{long[:61]}},
		"the host's network": {
			func(p *rollout.Pod) { p.Spec.HostNetwork, p.Spec.NodeName = true, "n1.internal" },
			[]string{"n1_" + id, "n1.internal", "n1-internal"},
			[]string{"n", "n10", "n1-other"},
		},
	} {
		pod, g := Pod("zk-1", "a", tc.pod), NewWithT(t)
		g.Expect(tc.yes).To(HaveEach(Satisfy(pod.AnswersTo)), name)
		g.Expect(tc.no).NotTo(ContainElement(Satisfy(pod.AnswersTo)), name)
	}
}

func TestConfigMapLock(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	owner := metav1.OwnerReference{Kind: "Pod", UID: "uid"}
	controller := metav1.OwnerReference{Kind: "Pod", UID: "uid", Controller: new(true)}
	annotated := func(text string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Annotations: map[string]string{rollout.AnnotationLeader: text}}
	}
	holds := func(meta metav1.ObjectMeta, named bool) bool {
		_, held := rollout.ConfigMapLock(&meta, named)
		return held
	}
	labelled := metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{owner}, Labels: map[string]string{"a": "b"}}

	g.Expect(holds(metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{owner}}, false)).To(BeTrue())
	g.Expect(holds(labelled, true)).To(BeTrue())
	for _, meta := range []metav1.ObjectMeta{
		{},
		labelled,
		{OwnerReferences: []metav1.OwnerReference{controller}},
		{OwnerReferences: []metav1.OwnerReference{owner, owner}},
		{OwnerReferences: []metav1.OwnerReference{{Kind: "Job", UID: "uid"}}},
		annotated(""), annotated("null"), annotated(`{"holderIdentity": ""}`), annotated(strings.Repeat("[", 100000)),
		annotated(`{"holderIdentity": "` + strings.Repeat("a", 513) + `"}`),
	} {
		g.Expect(holds(meta, false)).To(BeFalse(), "%.200v", meta)
	}
	record := annotated(`{"holderIdentity":"a_b","leaseDurationSeconds":15,"acquireTime":"2026-03-01T12:00:00Z","renewTime":null,"leaderTransitions":2}`)
	lock, held := rollout.ConfigMapLock(&record, false)
	g.Expect(held).To(BeTrue())
	g.Expect(lock).To(And(HaveField("Identity", "a_b"), HaveField("Duration", 15*time.Second), HaveField("AcquiredAt", Now())))
}

func TestExitsByItself(t *testing.T) {
	t.Parallel()
	liveness := func(pod *rollout.Pod) {
		pod.Spec.Containers[0].LivenessProbe = &corev1.Probe{InitialDelaySeconds: 15, PeriodSeconds: 20, FailureThreshold: 3}
	}
	for ran, want := range map[time.Duration]bool{0: true, 30 * time.Second: true, 55 * time.Second: false, 105 * time.Second: false, time.Hour: true} {
		pod := Pod("app-1", "b", liveness, Container(3, WaitingFor("CrashLoopBackOff"), Exited(2, ran, 0)))
		NewWithT(t).Expect(pod.ExitsByItself(rollout.NewClock(Now()))).To(Equal(want), "after %s", ran)
	}
}
