package diagnose_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/rollout/rollouttest"
)

func TestWhichContainerMustBeUnready(t *testing.T) {
	t.Parallel()
	plain := func(name string) corev1.Container { return corev1.Container{Name: name} }
	probed := func(name string) corev1.Container {
		return corev1.Container{Name: name, ReadinessProbe: &corev1.Probe{}}
	}
	type containers = []corev1.Container
	const notTheLock diagnose.LockEvidence = -1
	for name, tc := range map[string]struct {
		template   containers
		annotation string
		// ready is the one of app and proxy that is Ready in the new pod.
		ready string
		want  diagnose.LockEvidence
	}{
		"an injected sidecar is not Ready":    {containers{plain("app")}, "", "app", notTheLock},
		"an injected sidecar is":              {containers{plain("app")}, "", "proxy", diagnose.WaitProven},
		"a proxy with no probe comes first":   {containers{plain("proxy"), probed("app")}, "", "proxy", diagnose.WaitProven},
		"the first of two is Ready":           {containers{probed("app"), probed("proxy")}, "", "app", diagnose.WaitUnproven},
		"the default container is Ready":      {containers{probed("proxy"), probed("app")}, "app", "app", notTheLock},
		"the default container is the waiter": {containers{probed("proxy"), probed("app")}, "app", "proxy", diagnose.WaitProven},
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
		snapshot.Template().Spec.Containers, snapshot.Template().Annotations = tc.template, map[string]string{rollout.AnnotationDefaultContainer: tc.annotation}
		named := policy.Default(v1alpha1.KindDeployment)
		named.LeaderLock.Lock = &snapshot.Locks[0].LockReference

		got := notTheLock
		if finding := diagnose.Diagnose(snapshot, named, &v1alpha1.RolloutGuardStatus{}, Now()).Findings[0]; finding.Type == v1alpha1.FindingLeaderLock {
			got = finding.LockEvidence
		}
		NewWithT(t).Expect(got).To(Equal(tc.want), name)
	}
}
