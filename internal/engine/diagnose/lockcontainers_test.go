package diagnose_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func TestWhichContainerMustBeUnready(t *testing.T) {
	t.Parallel()
	plain := func(name string) corev1.Container { return corev1.Container{Name: name} }
	probed := func(name string) corev1.Container {
		return corev1.Container{Name: name, ReadinessProbe: &corev1.Probe{}}
	}
	type containers = []corev1.Container
	const notTheLock, proven, unproven = "not the lock", "proven", "unproven"
	for name, tc := range map[string]struct {
		template   containers
		annotation string
		// ready is the one of app and proxy that is Ready in the new pod.
		ready string
		want  string
	}{
		"an injected sidecar is not Ready":    {containers{plain("app")}, "", "app", notTheLock},
		"an injected sidecar is":              {containers{plain("app")}, "", "proxy", proven},
		"a proxy with no probe comes first":   {containers{plain("proxy"), probed("app")}, "", "proxy", proven},
		"the first of two is Ready":           {containers{probed("app"), probed("proxy")}, "", "app", unproven},
		"the default container is Ready":      {containers{probed("proxy"), probed("app")}, "app", "app", notTheLock},
		"the default container is the waiter": {containers{probed("proxy"), probed("app")}, "app", "proxy", proven},
	} {
		both := func(pod *rollout.Pod) {
			pod.Spec.Containers, pod.Status.ContainerStatuses = containers{plain("app"), plain("proxy")}, nil
			for _, c := range pod.Spec.Containers {
				status := corev1.ContainerStatus{Name: c.Name, Ready: c.Name == tc.ready, State: RunningFor(time.Hour)}
				pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, status)
			}
		}
		snapshot := Deployment(Pod("app-old", "a", both), Pod("app-new", "b", NewFor(time.Hour), both))
		snapshot.Locks = []rollout.Lock{Lease("lock", "app-old")}
		snapshot.Workload.Template().Spec.Containers = tc.template
		snapshot.Workload.Template().Annotations = map[string]string{rollout.AnnotationDefaultContainer: tc.annotation}
		in := inputOf(snapshot)
		in.Policy.Lock = &snapshot.Locks[0].LockReference

		got := notTheLock
		if finding := diagnose.Diagnose(in, diagnose.Detectors()).Findings[0]; finding.Type == v1alpha1.FindingLeaderLock {
			got = map[bool]string{true: proven, false: unproven}[len(finding.OwnVetoes) == 0]
		}
		NewWithT(t).Expect(got).To(Equal(tc.want), name)
	}
}
