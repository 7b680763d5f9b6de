package sim

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
)

// interference is how far a schedule has come.
type interference struct {
	// queue has the faults that are yet to come. The first is due at a time, or after some more points.
	queue  []Fault
	timer  *task
	points int
	// played are the faults so far, each with the time at which it came.
	played []playedFault

	// lasting counts the faults of each kind that have not ended, and since has when that began.
	lasting map[Kind]int
	since   map[Kind]time.Duration
	// cordons counts the faults that keep each node cordoned.
	cordons map[string]int
	// until is when the last fault so far ends, and hinderedUntil the last that keeps the guardian from acting.
	until, hinderedUntil time.Duration
}

type playedFault struct {
	Fault

	at time.Duration
}

func (i *interference) active(kind Kind) bool { return i.lasting[kind] > 0 }

func (w *world) beginInterference(faults []Fault) {
	w.interference = interference{queue: faults, lasting: map[Kind]int{}, since: map[Kind]time.Duration{}, cordons: map[string]int{}}
	w.interference.timer = w.newTask("faults", w.playNext)
	w.awaitNext()
}

func (w *world) awaitNext() {
	if i := &w.interference; len(i.queue) > 0 {
		i.timer.due, i.points = w.now+i.queue[0].after(), i.queue[0].AtPoint
	} else {
		i.timer.due, i.points = never, 0
	}
}

// reachPoint is called at each point of a remedy.
func (w *world) reachPoint() {
	w.judge.outcome.PointsAfterLastFault++
	if w.interference.points--; w.interference.points == 0 {
		w.playNext()
	}
}

func (w *world) playNext() {
	i := &w.interference
	fault := i.queue[0]
	i.queue, w.judge.outcome.PointsAfterLastFault = i.queue[1:], 0
	w.play(fault)
	w.awaitNext()
}

func (w *world) play(fault Fault) {
	i := &w.interference
	w.logf("FAULT: %s %s n=%d for %ds", fault.Kind, fault.Release, fault.N, fault.Seconds)
	i.played, i.until = append(i.played, playedFault{fault, w.now}), max(i.until, w.now+fault.lasts())
	if w.playOwner(fault) || w.playInputs(fault) || w.playCluster(fault) || w.playOnPod(fault) || w.guardian != nil && w.playOnGuardian(fault) {
		w.judge.outcome.Faults++
	}
}

// last keeps a kind of fault active for its time. It calls toggle, if there is one, when the first begins and the last ends.
func (w *world) last(fault Fault, toggle func(on bool)) {
	i := &w.interference
	if toggle == nil {
		toggle = func(bool) {}
	}
	if i.lasting[fault.Kind]++; i.lasting[fault.Kind] == 1 {
		i.since[fault.Kind] = w.now
		toggle(true)
	}
	w.later(fault.lasts(), func() {
		if i.lasting[fault.Kind]--; i.lasting[fault.Kind] == 0 {
			w.logf("%s ends", fault.Kind)
			toggle(false)
		}
	})
}

// strikes uses up a fault that waits for a write.
func (w *world) strikes(kind Kind) bool {
	if !w.interference.active(kind) {
		return false
	}
	w.logf("%s strikes", kind)
	w.interference.lasting[kind]--
	w.hinder(0)
	w.judge.outcome.Faults++
	return true
}

// hinder notes that the guardian cannot act for a time, and until its next try after that.
func (w *world) hinder(lasts time.Duration) {
	w.interference.hinderedUntil = max(w.interference.hinderedUntil, w.now+lasts+step.RetryInterval)
}

// Each of the following reports whether the fault was its own, and changed something.

func (w *world) playOwner(fault Fault) bool {
	switch latest := w.owner.latest; {
	case fault.Kind == Apply:
		w.apply(w.newRelease(fault.Release, ""))
	case fault.Kind == Restart:
		w.apply(w.newRelease(latest.behaviour, latest.config))
	case fault.Kind == Revert && w.owner.previous != nil:
		w.apply(w.owner.previous)
	case fault.Kind == Scale && fault.N != w.owner.replicas:
		w.editSpec(func(_ *corev1.PodTemplateSpec, replicas *int32) { *replicas = fault.N })
	case fault.Kind == Pause:
		w.last(fault, w.setPaused)
	case fault.Kind == Reapply:
		w.reapply()
	default:
		return fault.Kind == Prune && w.prune()
	}
	return true
}

func (w *world) playCluster(fault Fault) bool {
	switch fault.Kind {
	case RefusePods:
		w.last(fault, nil)
	case Restrict:
		w.last(fault, func(on bool) {
			edit(w, get[*corev1.Namespace](w, namespace), func(namespace *corev1.Namespace) {
				if namespace.Labels = nil; on {
					namespace.Labels = map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}
				}
			})
		})
	case DependencyAway:
		w.last(fault, func(bool) {
			for _, worker := range w.workers {
				worker.task.wakeAt(w.now)
			}
		})
	case Rival:
		return w.startRival()
	case StallControllers:
		for _, t := range []*task{w.workloadController, w.replicaSetController, w.garbageCollector, w.disruptionController} {
			t.stoppedUntil = max(t.stoppedUntil, w.now+fault.lasts())
		}
	default:
		return false
	}
	return true
}

// victim picks a pod by its role, so that a fault means the same with and without a guard.
func (w *world) victim(n int32) *corev1.Pod {
	pods := where(w.pods(), func(pod *corev1.Pod) bool {
		return active(pod) && pod.Spec.NodeName != "" && (w.Workload != Members || ordinal(pod) == n)
	})
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.UID, b.UID) })
	switch {
	case len(pods) == 0:
		return nil
	case n == 0:
		return pods[max(0, slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return w.workerOf(pod).leads() }))]
	default:
		return pods[len(pods)-1]
	}
}

func (w *world) playOnPod(fault Fault) bool {
	switch pod := w.victim(fault.N); {
	case pod == nil:
		return false
	case fault.Kind == Cordon:
		w.cordon(pod.Spec.NodeName, fault.lasts())
	case fault.Kind == Drain:
		w.cordon(pod.Spec.NodeName, fault.lasts())
		w.drain(pod.Spec.NodeName, w.now+fault.lasts())
	case fault.Kind == Evict:
		return w.evict(pod)
	case fault.Kind == Sicken:
		worker := w.workerOf(pod)
		worker.sickUntil = max(worker.sickUntil, w.now+fault.lasts())
		worker.task.wakeAt(w.now)
	case fault.Kind == SickenExporter && w.Exporter:
		worker := w.workerOf(pod)
		worker.exporterSickUntil = max(worker.exporterSickUntil, w.now+fault.lasts())
		worker.task.wakeAt(w.now)
	case fault.Kind == EndPod:
		w.logf("the kubelet ends pod %s", pod.Name)
		w.workerOf(pod).end(corev1.PodFailed, "Terminated")
	default:
		return false
	}
	return true
}

func (w *world) evict(pod *corev1.Pod) (evicted bool) {
	if evicted = w.admitEviction(pod, false) == nil; evicted {
		w.deletePod(pod, "an eviction")
	}
	return evicted
}

func (w *world) cordon(node string, lasts time.Duration) {
	count := func(more int) {
		w.interference.cordons[node] += more
		w.logf("node %s has %d cordons", node, w.interference.cordons[node])
		edit(w, get[*corev1.Node](w, node), func(n *corev1.Node) { n.Spec.Unschedulable = w.interference.cordons[node] > 0 })
	}
	count(1)
	w.later(lasts, func() { count(-1) })
}

// drain evicts a node's pods, and tries again as kubectl does.
func (w *world) drain(node string, until time.Duration) {
	const retryAfter = 5 * time.Second
	refused := where(w.pods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node && !w.evict(pod) })
	if len(refused) > 0 && w.now+retryAfter < until {
		w.later(retryAfter, func() { w.drain(node, until) })
	}
}

func (w *world) playOnGuardian(fault Fault) bool {
	switch guard := get[*v1alpha1.RolloutGuard](w, name); {
	case guard == nil:
		return false
	case fault.Kind == LoseRequest || fault.Kind == LoseReply:
		w.interference.lasting[fault.Kind]++
		return false // It counts once it strikes.
	case fault.Kind == RefuseWrites:
		w.hinder(fault.lasts())
		w.last(fault, nil)
	case fault.Kind == StaleCache:
		w.hinder(fault.lasts())
		w.guardian.cache.stall(fault)
	case fault.Kind == KillGuardian:
		w.hinder(fault.lasts())
		w.guardian.kill(fault.lasts())
	case fault.Kind == Suspend:
		w.last(fault, w.setSuspended)
	case fault.Kind == ForceDeleteGuard:
		if w.remove(guard); guard.Status.Remedy != nil {
			w.noteEndOfRemedy(v1alpha1.OutcomeCancelled)
		}
	case fault.Kind == DeleteGuard:
		deleteObject(w, guard, metav1.DeletePropagationBackground)
	default:
		return false
	}
	return true
}

func (w *world) setSuspended(suspend bool) {
	if guard := get[*v1alpha1.RolloutGuard](w, name); guard != nil && guard.DeletionTimestamp == nil {
		edit(w, guard, func(guard *v1alpha1.RolloutGuard) {
			guard.Spec.Suspend = suspend
			guard.Generation++
		})
	}
}
