package plan

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/rollout/rollouttest"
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
	noWayBack.Prerequisites = &rollout.Prerequisites{NamespaceLabels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}
	released.Deployment.Old[0].DeletionTimestamp = new(Ago(0))

	pod, set := Object{UID: "zk-0@a"}, Object{Name: "a"}
	ofPods := []Effect{EvictPod{Pod: pod}, DeletePod{Pod: pod}}
	ofSets := []Effect{ScaleDown{ReplicaSet: set}, Rescale{ReplicaSet: set}, DeleteReplicaSet{ReplicaSet: set}, DeletePod{Pod: pod}}
	for _, tc := range []struct {
		veto     v1alpha1.BlockReason
		snapshot rollout.Snapshot
		effects  []Effect
		waivable bool
	}{
		{"PodOptedOut", member(optOut), ofPods, false},
		{"PodOptedOut", Deployment(Pod("zk-0", "a", optOut)), ofSets, false},
		{"PodOptedOut", released, []Effect{SetFinalizers{ReplicaSet: set}}, false},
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
		g, p := NewWithT(t), newPlanner(Input{Guard: &v1alpha1.RolloutGuard{}, Snapshot: tc.snapshot, Now: Now()})
		for _, effect := range tc.effects {
			stopped := p.gate(transition{remedy: &v1alpha1.Remedy{}, effect: effect})
			g.Expect(stopped.effect).To(BeNil(), "%s %T", tc.veto, effect)
			g.Expect(stopped.ended.Message).To(ContainSubstring(string(tc.veto)))

			approved := &v1alpha1.Remedy{Intent: v1alpha1.Intent{Waived: []v1alpha1.BlockReason{tc.veto}}}
			g.Expect(p.gate(transition{remedy: approved, effect: effect}).effect != nil).To(Equal(tc.waivable), "%s %T", tc.veto, effect)
		}
	}
}
