package plan_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// outcome sums up a decision as "acts", "fences", "holds", "waits", its first veto, or "no finding".
func (w *world) outcome() string {
	switch decision := w.decide(); {
	case decision.Effect != nil || decision.Background.Effect != nil:
		return "acts"
	case decision.Background.FencedPods != nil:
		return "fences"
	case decision.Background.Hold != nil:
		return "holds"
	case len(decision.Verdicts) == 0:
		return "no finding"
	case len(decision.Verdicts[0].Vetoes) > 0:
		return string(decision.Verdicts[0].Vetoes[0].Reason)
	default:
		return "waits"
	}
}

func TestWhatOtherPodsSayAboutADiscoveredLease(t *testing.T) {
	t.Parallel()
	standby := Pod("app-standby", "a", NewFor(time.Hour))
	for name, tc := range map[string]struct {
		others []rollout.Pod
		want   string
	}{
		"a standby has never been Ready":   {[]rollout.Pod{standby}, "acts"},
		"an old pod has only just started": {[]rollout.Pod{Pod("app-2", "a", NewFor(time.Second))}, "LockWaitUnproven"},
		"an old pod has fallen ill":        {[]rollout.Pod{Pod("app-2", "a", UnreadyFor(time.Hour))}, "LockWaitUnproven"},
		"a second new pod is slow":         {[]rollout.Pod{standby, Pod("app-2", "b", PendingFor(time.Hour, "ContainerCreating"))}, "acts"},
		"a second new pod cannot start":    {[]rollout.Pod{standby, Pod("app-2", "b", PendingFor(time.Hour, "ErrImagePull"))}, "NewRevisionBroken"},
	} {
		w := lockedOut()
		w.Policy.Lock, w.Snapshot.Pods = nil, append(w.Snapshot.Pods, tc.others...)
		NewWithT(t).Expect(w.outcome()).To(Equal(tc.want), name)
	}
}

func heldDevice(needs string, others ...rollout.Pod) *world {
	using := func(gpus string) PodOption {
		return func(pod *rollout.Pod) {
			pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"example.com/gpu": resource.MustParse(gpus)}
		}
	}
	turnedDown := func(pod *rollout.Pod) {
		pod.Spec.NodeName, pod.Status = "", corev1.PodStatus{Conditions: []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "1 Insufficient example.com/gpu",
		}}}
	}
	w := newWorld(Deployment(append([]rollout.Pod{Pod("app-old", "a", using("1")), Pod("app-new", "b", using(needs), turnedDown)}, others...)...))
	w.Policy.Actions[v1alpha1.SettingHeldResource], w.Snapshot.Evidence.EventsOf = v1alpha1.ActionRecreate, map[string]bool{"app-new": true}
	return w
}

func TestWhenAHeldDeviceIsWorthAnOldPod(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		needs  string
		others []rollout.Pod
		want   string
	}{
		"it needs as much":             {"1", nil, "acts"},
		"it needs more":                {"2", nil, "CannotRelease"},
		"another new pod works":        {"1", []rollout.Pod{Pod("app-2", "b")}, "acts"},
		"another new pod is starting":  {"1", []rollout.Pod{Pod("app-2", "b", NewFor(time.Second))}, "waits"},
		"another new pod never starts": {"1", []rollout.Pod{Pod("app-2", "b", PendingFor(time.Hour, "ContainerCreating"))}, "NewRevisionBroken"},
	} {
		NewWithT(t).Expect(heldDevice(tc.needs, tc.others...).outcome()).To(Equal(tc.want), name)
	}
}
