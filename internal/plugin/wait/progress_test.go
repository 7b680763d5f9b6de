package wait

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// deployment wants ten pods.
func deployment(pods, updated, available int32, changes ...func(*appsv1.Deployment)) rollout.Workload {
	d := &appsv1.Deployment{Status: appsv1.DeploymentStatus{ObservedGeneration: 2, Replicas: pods, UpdatedReplicas: updated, AvailableReplicas: available}}
	d.UID, d.Generation, d.Spec.Replicas = "one", 2, new(int32(10))
	for _, change := range changes {
		change(d)
	}
	return rollout.AsWorkload(d)
}

func unseen(d *appsv1.Deployment) { d.Status.ObservedGeneration-- }

func paused(d *appsv1.Deployment) { d.Spec.Paused = true }

// statefulSet wants three pods, and is between two revisions.
func statefulSet(updated, ready int32, strategy appsv1.StatefulSetUpdateStrategy) rollout.Workload {
	return rollout.AsWorkload(&appsv1.StatefulSet{
		Spec:   appsv1.StatefulSetSpec{Replicas: new(int32(3)), UpdateStrategy: strategy},
		Status: appsv1.StatefulSetStatus{UpdatedReplicas: updated, ReadyReplicas: ready, CurrentRevision: "a", UpdateRevision: "b"},
	})
}

func daemonSet(updated, available int32, strategy appsv1.DaemonSetUpdateStrategyType) rollout.Workload {
	return rollout.AsWorkload(&appsv1.DaemonSet{
		Spec:   appsv1.DaemonSetSpec{UpdateStrategy: appsv1.DaemonSetUpdateStrategy{Type: strategy}},
		Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 3, UpdatedNumberScheduled: updated, NumberAvailable: available},
	})
}

func TestProgress(t *testing.T) {
	t.Parallel()
	onDelete := appsv1.StatefulSetUpdateStrategy{Type: "OnDelete"}
	partition := func(n int32) appsv1.StatefulSetUpdateStrategy {
		return appsv1.StatefulSetUpdateStrategy{Type: "RollingUpdate", RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: &n}}
	}
	for name, tc := range map[string]struct {
		workload rollout.Workload
		complete bool
		heldBy   string
	}{
		"rolled out":                   {deployment(10, 10, 10), true, ""},
		"the status of an older spec":  {deployment(10, 10, 10, unseen), false, ""},
		"an old pod is left":           {deployment(11, 10, 11), false, ""},
		"a new pod is not available":   {deployment(10, 10, 9), false, ""},
		"paused after the rollout":     {deployment(10, 10, 10, paused), true, ""},
		"paused before it":             {deployment(10, 0, 10, paused), false, ReasonPaused},
		"up to the partition":          {statefulSet(1, 3, partition(2)), true, ""},
		"short of the partition":       {statefulSet(1, 3, partition(1)), false, ""},
		"a partition above every pod":  {statefulSet(0, 3, partition(9)), true, ""},
		"a member is not Ready":        {statefulSet(3, 2, partition(0)), false, ""},
		"no partition, two revisions":  {statefulSet(3, 3, appsv1.StatefulSetUpdateStrategy{Type: "RollingUpdate"}), false, ""},
		"OnDelete with old members":    {statefulSet(1, 3, onDelete), false, ReasonOnDelete},
		"OnDelete while one starts":    {statefulSet(1, 2, onDelete), false, ""},
		"OnDelete with all replaced":   {statefulSet(3, 3, onDelete), true, ""},
		"a DaemonSet is rolled out":    {daemonSet(3, 3, "RollingUpdate"), true, ""},
		"a DaemonSet lacks a pod":      {daemonSet(3, 2, "RollingUpdate"), false, ""},
		"a DaemonSet that is OnDelete": {daemonSet(2, 3, "OnDelete"), false, ReasonOnDelete},
	} {
		p := progressOf(tc.workload)
		NewWithT(t).Expect([]any{p.complete, p.heldBy}).To(HaveExactElements(tc.complete, tc.heldBy), name)
	}
}
