package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// schedulePods binds each pending pod to the emptiest node that takes it. The pod that has waited longest
// usually comes first, but the real scheduler's back-off can change that order.
func (w *world) schedulePods() {
	pending := where(w.pods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
	slices.SortFunc(pending, func(a, b *corev1.Pod) int { return cmp.Compare(a.UID, b.UID) })
	if w.jitter("queue", 0, 3*time.Second) < time.Second {
		slices.Reverse(pending)
	}
	for _, pod := range pending {
		switch node, why := w.findNode(); {
		case node != "":
			edit(w, pod, func(pod *corev1.Pod) {
				pod.Spec.NodeName = node
				w.setCondition(pod, corev1.PodScheduled, true, "", "")
			})
		case condition(pod, corev1.PodScheduled).Message != why:
			edit(w, pod, func(pod *corev1.Pod) {
				w.setCondition(pod, corev1.PodScheduled, false, corev1.PodReasonUnschedulable, why)
			})
		}
	}
}

// findNode returns a node, or else the scheduler's message. A pod keeps its place until it has ended.
func (w *world) findNode() (best, why string) {
	nodes, fewest, cordoned := list[*corev1.Node](w), 0, 0
	for _, node := range nodes {
		count := len(where(w.pods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node.Name && !finished(pod) }))
		switch {
		case node.Spec.Unschedulable:
			cordoned++
		case count > 0 && w.Workload == OnePerNode:
		case best == "" || count < fewest:
			best, fewest = node.Name, count
		}
	}
	why = fmt.Sprintf("0/%d nodes are available:", len(nodes))
	if cordoned < len(nodes) {
		why += fmt.Sprintf(" %d node(s) didn't match pod anti-affinity rules,", len(nodes)-cordoned)
	}
	if cordoned > 0 {
		why += fmt.Sprintf(" %d node(s) were unschedulable,", cordoned)
	}
	return best, why[:len(why)-1] + "."
}
