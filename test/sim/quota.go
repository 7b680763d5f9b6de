package sim

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// This file follows the ResourceQuota admission plugin for a limit on pods, and a Job that competes for it.

// rival is the Job. Its pod is not modelled beyond its share of the quota.
type rival struct {
	task          *task
	waits, hasPod bool
}

func (w *world) installQuota() {
	hard := int64(w.Replicas)
	if w.Quota {
		hard++
	}
	limit := corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(hard, resource.DecimalSI)}
	w.create(&corev1.ResourceQuota{ObjectMeta: named(name), Spec: corev1.ResourceQuotaSpec{Hard: limit}})
	w.rival.task = w.newTask("job", w.syncRival)
}

// usedPods counts a pod until it has ended, even if it has been deleted.
func (w *world) usedPods() int64 {
	used := int64(len(where(w.pods(), func(pod *corev1.Pod) bool { return !finished(pod) })) + len(w.preflightPods()))
	if w.rival.hasPod {
		used++
	}
	return used
}

// syncQuota brings the quota's status up to date.
func (w *world) syncQuota() {
	if quota := get[*corev1.ResourceQuota](w, name); quota != nil && quota.Status.Used.Pods().Value() != w.usedPods() {
		edit(w, quota, func(quota *corev1.ResourceQuota) {
			quota.Status.Used = corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(w.usedPods(), resource.DecimalSI)}
		})
	}
}

func (w *world) admitToQuota() error {
	quota := get[*corev1.ResourceQuota](w, name)
	if quota == nil || w.usedPods() < quota.Spec.Hard.Pods().Value() {
		return nil
	}
	return fmt.Errorf("pods is forbidden: exceeded quota: %s, requested: pods=1, used: pods=%d, limited: pods=%s", name, w.usedPods(), quota.Spec.Hard.Pods())
}

// startRival reports whether there was none yet.
func (w *world) startRival() bool {
	if !w.hasQuota() || w.rival.waits || w.rival.hasPod {
		return false
	}
	w.rival.waits = true
	w.noteLostWayBack()
	w.syncRival()
	return true
}

// syncRival tries to create the Job's pod. It is quicker than a ReplicaSet when a pod goes, and repeats its Event meanwhile.
func (w *world) syncRival() {
	const repeatEvent = 5 * time.Minute
	if !w.rival.waits {
		return
	}
	refusal := w.admitToQuota()
	if refusal == nil {
		w.logf("the Job takes a share of the quota")
		w.rival.waits, w.rival.hasPod = false, true
		w.syncQuota()
		return
	}
	event := &corev1.Event{
		ObjectMeta: named("job.refused"), InvolvedObject: corev1.ObjectReference{Kind: "Job", Name: "job"},
		Type: corev1.EventTypeWarning, Reason: "FailedCreate", Message: "Error creating: " + refusal.Error(), LastTimestamp: stamp(w.now),
	}
	w.store(event)
	w.rival.task.wakeAt(w.now + repeatEvent)
}
