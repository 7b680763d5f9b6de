package sim

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// This file judges whether the guard reports what is stuck.

// stallLimit is the longest that the guard's settings let a stall go unreported, and some slack.
const stallLimit = unreadyAfter + time.Minute + 10*time.Second

// checkStall is called after every step.
func (w *world) checkStall() {
	w.checkUndo()
	if w.guardian == nil || w.now < max(w.judge.movedAt, w.interference.until)+stallLimit {
		return
	}
	guard := get[*v1alpha1.RolloutGuard](w, name)
	if guard == nil || guard.Status.Remedy != nil || len(guard.Status.Findings) > 0 {
		return
	}
	if why := w.whyStalled(); why != "" {
		w.violate(StallReported, "there is no finding, although %s", why)
	}
}

// checkUndo looks at a ReplicaSet that an undo has frozen. That set deletes none of its pods, so they must not depend on
// the guardian to go. And the remedy's plan has failed, so its guard must ask for attention.
func (w *world) checkUndo() {
	const slack = 20 * time.Second
	if w.now < w.judge.nextUndoCheck {
		return
	}
	w.judge.nextUndoCheck = w.now + time.Second
	guard := get[*v1alpha1.RolloutGuard](w, name)
	for _, set := range list[*appsv1.ReplicaSet](w) {
		if set.DeletionTimestamp == nil || !slices.Contains(set.Finalizers, v1alpha1.FinalizerUndo) ||
			w.now < max(sinceStart(set.DeletionTimestamp.Time), w.garbageCollector.stoppedUntil)+slack {
			continue
		}
		if pods := w.activePodsOf(set); w.hasLock() && len(pods) > 0 {
			w.violate(NothingLeft, "pod %s stays in a frozen ReplicaSet, where nothing but the guardian can delete it", pods[0].Name)
		}
		undoing := guard != nil && guard.Status.Remedy != nil && w.releaseOf(&set.Spec.Template) == w.owner.latest && w.owner.appliedAt < w.judge.remedySince
		if undoing && !needsAttention(guard) {
			w.violate(StallReported, "an undo is under way, and the guard does not ask for attention")
		}
	}
}

func needsAttention(guard *v1alpha1.RolloutGuard) bool {
	return meta.IsStatusConditionTrue(guard.Status.Conditions, v1alpha1.ConditionNeedsAttention)
}

// stranded reports whether a remedy rightly goes on, because nothing serves. Its guard must say so.
func (w *world) stranded() bool {
	guard := get[*v1alpha1.RolloutGuard](w, name)
	return stepOf(guard) != "" && needsAttention(guard) && !slices.ContainsFunc(w.pods(), w.serves)
}

// whyStalled says how the workload has been short of its spec for all of stallLimit, or returns "".
func (w *world) whyStalled() string {
	pods := where(w.pods(), active)
	if slices.ContainsFunc(w.pods(), w.withinItsOwnWait) {
		return ""
	}
	if len(pods) != int(w.owner.replicas) {
		return fmt.Sprintf("there are %d pods of %d", len(pods), w.owner.replicas)
	}
	var longUnready []*corev1.Pod
	for _, pod := range pods {
		if w.releaseOf(pod) != w.owner.latest {
			return "pod " + pod.Name + " is not on the latest template"
		}
		if since := condition(pod, corev1.PodReady).LastTransitionTime; !ready(pod) && (since.IsZero() || w.now > sinceStart(since.Time)+stallLimit) {
			longUnready = append(longUnready, pod)
		}
	}
	// Of pods that share a lock, only one can be Ready.
	if len(longUnready) == 0 || w.hasLock() && len(longUnready) < len(pods) {
		return ""
	}
	return "pod " + longUnready[0].Name + " is not Ready"
}

// withinItsOwnWait reports whether a pod is within its startup probe's budget or its grace period, or waits for minReadySeconds.
func (w *world) withinItsOwnWait(pod *corev1.Pod) bool {
	const slack = 2 * time.Second
	if pod.DeletionTimestamp != nil {
		return true
	}
	if ready(pod) {
		return w.now < sinceStart(condition(pod, corev1.PodReady).LastTransitionTime.Time)+time.Duration(w.MinReadySeconds())*time.Second+slack
	}
	worker := w.workerOf(pod)
	return worker != nil && worker.process != nil && worker.now >= worker.sickUntil &&
		worker.release.behaviour == LongStart && w.now < worker.process.firstTry+slack
}
