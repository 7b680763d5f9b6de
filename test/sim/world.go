package sim

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// world is one cluster with one workload.
type world struct {
	clock
	Setup

	objects objects
	// version is the last resource version, and names the count of generated names and UIDs.
	version, names int

	// workloadController is that of the Deployment or the StatefulSet.
	workloadController, replicaSetController, garbageCollector, disruptionController, scheduler *task
	// retries holds the back-off of each controller whose pods are refused, by the name of its object.
	retries map[string]retry
	// workers has the kubelet's state of each pod that has a node.
	workers []*podWorker
	// guardian is nil in a run without one.
	guardian *guardian

	owner        owner
	rival        rival
	interference interference
	judge        judge

	// trace is nil unless what happens is written down.
	trace *[]string
}

func newWorld(schedule Schedule, trace *[]string) *world {
	w := &world{clock: clock{races: schedule.Races}, Setup: schedule.Setup, objects: objects{}, retries: map[string]retry{}, trace: trace}
	if w.Workload == Members {
		w.workloadController = w.newTask("statefulset", w.syncStatefulSet)
	} else {
		w.workloadController = w.newTask("deployment", w.syncDeployment)
	}
	w.replicaSetController = w.newTask("replicaset", w.syncReplicaSets)
	w.garbageCollector = w.newTask("collector", w.collectGarbage)
	w.disruptionController = w.newTask("disruption", w.syncBudget)
	w.scheduler = w.newTask("scheduler", w.schedulePods)
	w.install()
	return w
}

// changed plays the watches. One of the two versions is nil for an object that is created or removed.
func (w *world) changed(before, after client.Object) {
	object := after
	if after == nil {
		object = before
		w.notify(w.garbageCollector)
	}
	switch typed := object.(type) {
	case *corev1.Pod:
		w.notify(w.replicaSetController, w.disruptionController, w.scheduler)
		if w.Workload == Members {
			w.notify(w.workloadController)
		}
		if before == nil || after == nil {
			w.judge.moved(w.now)
		}
		if !ofAPreflight(typed) {
			w.tellKubelet(typed)
		}
		if w.syncQuota(); w.rival.waits {
			w.rival.task.wakeAt(w.now)
		}
	case *appsv1.ReplicaSet:
		w.notify(w.workloadController, w.replicaSetController, w.garbageCollector)
	case *appsv1.Deployment, *appsv1.StatefulSet:
		w.notify(w.workloadController, w.disruptionController)
	case *corev1.PersistentVolumeClaim:
		w.notify(w.workloadController)
	case *corev1.Node:
		w.notify(w.scheduler)
	case *corev1.ConfigMap, *coordinationv1.Lease:
		if holderOf(before) != holderOf(after) || before == nil {
			w.wakeWaiters()
		}
	case *corev1.ResourceQuota, *corev1.Event:
		return // The guardian does not watch these.
	case *v1alpha1.RolloutGuard:
	}
	if w.guardian != nil {
		w.guardian.cache.send(before, after)
	}
}

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		*w.trace = append(*w.trace, fmt.Sprintf("%9.3f ", w.now.Seconds())+fmt.Sprintf(format, args...))
	}
}

// retry is the back-off of a controller's work queue.
type retry struct {
	delay, at time.Duration
	// version is that of the object at the last try. A change to it is tried at once.
	version string
}

// backOff notes a failed try, and wakes the controller for the next.
func (w *world) backOff(controller *task, object client.Object) {
	const first, longest = 5 * time.Millisecond, 1000 * time.Second
	delay := min(max(2*w.retries[object.GetName()].delay, first), longest)
	w.retries[object.GetName()] = retry{delay: delay, at: w.now + delay, version: object.GetResourceVersion()}
	controller.wakeAt(w.now + delay)
}

// backingOff reports whether a controller has yet to try an object again.
func (w *world) backingOff(controller *task, object client.Object) bool {
	last := w.retries[object.GetName()]
	if last.version != object.GetResourceVersion() || w.now >= last.at {
		return false
	}
	controller.wakeAt(last.at)
	return true
}

// lastRetryAfter returns when each controller that was backing off at a time has tried again. A run is not over before that.
func (w *world) lastRetryAfter(changedAt time.Duration) time.Duration {
	last := changedAt
	for _, pending := range w.retries {
		if pending.at-pending.delay <= changedAt {
			last = max(last, pending.at)
		}
	}
	return last
}
