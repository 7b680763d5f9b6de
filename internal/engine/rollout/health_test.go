package rollout_test

import (
	"math"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func initContainer(restarts int32, state corev1.ContainerState) PodOption {
	return func(pod *rollout.Pod) {
		pod.Spec.InitContainers = []corev1.Container{{Name: "init"}}
		pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "init", RestartCount: restarts, State: state}}
	}
}

func TestHealth(t *testing.T) {
	t.Parallel()
	const second, minute, hour = time.Second, time.Minute, time.Hour
	var none corev1.ContainerState
	failedToStart := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{StartedAt: metav1.Unix(0, 0), FinishedAt: Ago(0)}}
	initializing := PendingFor(hour, "PodInitializing")
	type options = []PodOption
	for name, tc := range map[string]struct {
		pod   options
		state rollout.State
		since time.Duration
	}{
		"Ready, with old crashes":           {options{ReadyFor(hour), Container(9, RunningFor(hour), Exited(1, second, hour))}, rollout.Working, hour},
		"recovering after one crash":        {options{UnreadyFor(hour), Container(1, RunningFor(second), Exited(137, minute, second))}, rollout.Unready, hour},
		"recovering after a rare crash":     {options{UnreadyFor(hour), Container(9, RunningFor(second), Exited(1, hour, second))}, rollout.Unready, hour},
		"down after its first crash":        {options{UnreadyFor(hour), Container(0, Exited(1, minute, 0), none)}, rollout.Unready, hour},
		"down after a rare crash":           {options{UnreadyFor(hour), Container(9, Exited(1, hour, 0), none)}, rollout.Unready, hour},
		"has outlived its crash loop":       {options{UnreadyFor(hour), Container(9, RunningFor(minute), Exited(1, second, minute))}, rollout.Unready, hour},
		"down after its second crash":       {options{UnreadyFor(hour), Container(1, Exited(0, second, 0), none)}, rollout.CrashLooping, hour},
		"Ready between two crashes":         {options{ReadyFor(second), Container(2, RunningFor(second), Exited(1, second, minute))}, rollout.CrashLooping, second},
		"command that cannot be run":        {options{UnreadyFor(hour), Container(1, failedToStart, none)}, rollout.CrashLooping, hour},
		"crashing since before it was seen": {options{CrashingFor(second), func(p *rollout.Pod) { p.CrashingSince = Ago(hour).Time }}, rollout.CrashLooping, hour},
		"long init container":               {options{initializing, initContainer(0, RunningFor(hour))}, rollout.Unready, hour},
		"just past a long init container":   {options{initializing, initContainer(3, Exited(0, minute, second))}, rollout.Starting, second},
		"crashing init container":           {options{initializing, initContainer(3, Exited(1, second, second))}, rollout.CrashLooping, hour},
		"invalid image name":                {options{PendingFor(hour, "InvalidImageName")}, rollout.CannotStart, hour},
		"node whose clock is behind":        {options{PendingFor(second, "ErrImagePull"), UnreadyFor(hour)}, rollout.CannotStart, second},
		"no status yet":                     {options{NewFor(second), func(p *rollout.Pod) { p.Status = corev1.PodStatus{} }}, rollout.Starting, second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			health := Pod("zk-0", "a", tc.pod...).Health(Now())
			NewWithT(t).Expect(health).To(And(HaveField("State", tc.state), HaveField("Since", Ago(tc.since).Time)))
		})
	}
}

func TestBothPullErrorsReadTheSame(t *testing.T) {
	t.Parallel()
	health := func(reason string) rollout.Health {
		return Pod("zk-0", "a", PendingFor(time.Hour, reason)).Health(Now())
	}
	NewWithT(t).Expect(health("ErrImagePull")).To(Equal(health("ImagePullBackOff")))
}

func TestStartupEnds(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	probe := func(period, failures int32) PodOption {
		return func(pod *rollout.Pod) {
			pod.Spec.Containers[0].StartupProbe = &corev1.Probe{InitialDelaySeconds: 60, PeriodSeconds: period, FailureThreshold: failures}
		}
	}
	killedByIt := Container(1, RunningFor(time.Minute), Exited(137, 22*time.Minute, time.Minute))

	g.Expect(Pod("zk-0", "a", NewFor(time.Minute)).StartupEnds()).To(BeZero())
	g.Expect(Pod("zk-0", "a", NewFor(time.Minute), probe(10, 120)).StartupEnds()).To(Equal(Now().Add(20 * time.Minute)))
	g.Expect(Pod("zk-0", "a", NewFor(time.Hour), killedByIt, probe(10, 120)).StartupEnds()).To(BeZero(), "one budget was used up")
	g.Expect(Pod("zk-0", "a", UnreadyFor(time.Minute), killedByIt, probe(10, 120)).StartupEnds()).
		To(Equal(Now().Add(20*time.Minute)), "its last run became Ready")
	g.Expect(Pod("zk-0", "a", probe(math.MaxInt32, math.MaxInt32)).StartupEnds()).To(BeTemporally(">", Now().AddDate(1, 0, 0)))
}
