package plan

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// A step function that forgets every check is stopped, whichever effect it uses.
func TestGateStopsACarelessStep(t *testing.T) {
	t.Parallel()
	optOut := func(pod *rollout.Pod) { pod.Labels[v1alpha1.LabelEnabled] = "false" }
	member := func(options ...PodOption) rollout.Snapshot {
		return StatefulSet(2, "a", "b", Pod("zk-0", "a", append([]PodOption{CrashingFor(time.Hour)}, options...)...))
	}
	untried, noWayBack, released := member(), Deployment(Pod("zk-0", "a")), Deployment(Pod("zk-0", "a", optOut))
	untried.Pods = append(untried.Pods, Pod("zk-1", "c", CrashingFor(time.Hour)))
	noWayBack.Prerequisites = rollout.Prerequisites{NamespaceLabels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}
	released.Deployment().Old[0].DeletionTimestamp = new(Ago(0))

	pod, set := effects.Object{UID: "zk-0@a"}, effects.Object{Name: "a"}
	ofPods := []effects.Effect{effects.EvictPod{Pod: pod}, effects.DeletePod{Pod: pod}}
	ofSets := []effects.Effect{
		effects.ScaleDown{ReplicaSet: set}, effects.Rescale{ReplicaSet: set}, effects.DeleteReplicaSet{ReplicaSet: set}, effects.DeletePod{Pod: pod},
	}
	for _, tc := range []struct {
		veto     v1alpha1.VetoReason
		snapshot rollout.Snapshot
		writes   []effects.Effect
		waivable bool
	}{
		{"PodOptedOut", member(optOut), ofPods, false},
		{"PodOptedOut", Deployment(Pod("zk-0", "a", optOut)), ofSets, false},
		{"PodOptedOut", released, []effects.Effect{effects.SetFinalizers{ReplicaSet: set}}, false},
		{"WouldDeleteClaim", member(func(pod *rollout.Pod) { pod.OwnedClaims = []string{"data"} }), ofPods, false},
		{"StillServing", member(func(pod *rollout.Pod) {
			pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "db"})
			pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{Name: "db", Ready: true, State: RunningFor(time.Hour)})
		}), ofPods, true},
		{"LocalData", member(func(pod *rollout.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}}}
		}), ofPods, true},
		{"UntriedRevision", untried, ofPods, true},
		{"NoWayBack", noWayBack, ofSets, true},
	} {
		g, checks := NewWithT(t), gate.Gate{Input: diagnose.Input{Guard: &v1alpha1.RolloutGuard{}, Snapshot: tc.snapshot, Clock: rollout.NewClock(Now())}}
		trail := &step.Trail{Clock: checks.Clock}
		for _, effect := range tc.writes {
			stopped := checked(checks, trail, step.Result{Remedy: &v1alpha1.Remedy{}, Effect: effect})
			g.Expect(stopped.Effect).To(BeNil(), "%s %T", tc.veto, effect)
			g.Expect(stopped.Ended.Message).To(ContainSubstring(string(tc.veto)))

			approved := &v1alpha1.Remedy{Intent: v1alpha1.Intent{Waived: []v1alpha1.VetoReason{tc.veto}}}
			g.Expect(checked(checks, trail, step.Result{Remedy: approved, Effect: effect}).Effect != nil).To(Equal(tc.waivable), "%s %T", tc.veto, effect)
		}
	}
}
