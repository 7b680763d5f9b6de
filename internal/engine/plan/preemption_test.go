package plan_test

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func TestWaiterWhoseReplacementCouldPreempt(t *testing.T) {
	t.Parallel()
	const acts, asks = "acts", "WouldPreempt"
	for name, tc := range map[string]struct {
		cores, pods      string
		priority, others int32
		owner            string
		never, unread    bool
		want             string
	}{
		"a Job below it on a full node":       {cores: "2", others: -10, owner: "Job", want: asks},
		"a node with its most pods":           {cores: "9", pods: "2", others: -10, owner: "Job", want: asks},
		"a node with room":                    {cores: "3", others: -10, owner: "Job", want: acts},
		"a Job of the same priority":          {cores: "2", owner: "Job", want: acts},
		"a placeholder":                       {cores: "2", others: -10, owner: "ReplicaSet", want: acts},
		"a high priority on a full node":      {cores: "2", priority: 100, others: 100, owner: "ReplicaSet", want: asks},
		"a high priority with room":           {cores: "3", priority: 100, owner: "Job", want: acts},
		"a high priority that never preempts": {cores: "2", priority: 100, owner: "Job", never: true, want: acts},
		"a high priority on an unread node":   {cores: "9", priority: 100, unread: true, want: asks},
		"the default one on an unread node":   {cores: "9", unread: true, want: acts},
	} {
		w, other := lockedOut(), Pod("other", "x")
		waiter := w.Snapshot.Pods[1]
		for _, pod := range []rollout.Pod{waiter, other} {
			pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
		}
		waiter.Spec.Priority, other.Spec.Priority = &tc.priority, &tc.others
		other.OwnerReferences = []metav1.OwnerReference{{Kind: tc.owner, Controller: new(true)}}
		if tc.never {
			waiter.Spec.PreemptionPolicy = new(corev1.PreemptNever)
		}
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: waiter.Spec.NodeName}}
		node.Status.Allocatable = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(tc.cores)}
		if tc.pods != "" {
			node.Status.Allocatable[corev1.ResourcePods] = resource.MustParse(tc.pods)
		}
		if w.Snapshot.Prerequisites.Nodes = []*corev1.Node{node}; !tc.unread {
			w.Snapshot.Prerequisites.NodePods = map[string][]corev1.Pod{node.Name: {*waiter.Pod, *other.Pod}}
		}

		NewWithT(t).Expect(w.outcome()).To(Equal(tc.want), name)
	}
}
