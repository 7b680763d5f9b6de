package sim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// This file follows pkg/kubelet, for the container that has the program. helpers.go has the others.

// podWorker is the kubelet's state of one pod.
type podWorker struct {
	*world

	task    *task
	pod     string
	uid     types.UID
	release *release

	// process is nil unless the container runs.
	process *process
	status  corev1.ContainerStatus
	// startAt is when the container is next started, and backOff the wait after its next exit.
	startAt, backOff time.Duration
	// stopAt is when the container of a deleted pod ends.
	stopAt time.Duration
	// sickUntil is when the program stops crashing for a reason outside its release.
	sickUntil time.Duration
	// worked is true once the program has been Ready.
	worked bool
	// exitedAt is when the program last ended.
	exitedAt time.Duration

	helpers
}

func (w *world) workerOf(pod *corev1.Pod) *podWorker {
	if i := slices.IndexFunc(w.workers, func(p *podWorker) bool { return p.uid == pod.UID }); i >= 0 {
		return w.workers[i]
	}
	return nil
}

// tellKubelet wakes the worker of a pod that has just been bound or deleted.
func (w *world) tellKubelet(pod *corev1.Pod) {
	switch p := w.workerOf(pod); {
	case p == nil && pod.Spec.NodeName != "" && !finished(pod):
		p = &podWorker{world: w, pod: pod.Name, uid: pod.UID, release: w.releaseOf(pod), stopAt: never}
		p.task = w.newTask("kubelet "+p.release.name, p.sync)
		p.startAt = w.now + w.jitter(p.task.name, 300*time.Millisecond, 900*time.Millisecond)
		w.workers = append(w.workers, p)
		w.notify(p.task)
	case p != nil && pod.DeletionTimestamp != nil && p.stopAt == never:
		if p.stopAt = w.now + w.jitter(p.task.name, 100*time.Millisecond, 600*time.Millisecond); w.SlowStop && p.process != nil {
			p.stopAt = w.now + gracePeriod
		}
		w.notify(p.task)
	}
}

// reached reports whether a time has come, and otherwise wakes the worker then.
func (p *podWorker) reached(at time.Duration) bool {
	if p.now < at {
		p.task.wakeAt(at)
	}
	return p.now >= at
}

func (p *podWorker) sync() {
	if p.reached(p.stopAt) {
		p.end(corev1.PodSucceeded, "")
		return
	}
	if p.syncExporter() {
		p.publish()
	}
	if p.process == nil {
		p.start()
	}
	if p.process == nil {
		return
	}
	switch isReady, exited := p.runProgram(); {
	case exited:
		p.exit()
		p.publish()
		p.task.wakeAt(p.now + time.Second)
	case isReady != p.status.Ready || p.started() != ptr.Deref(p.status.Started, false):
		p.status.Ready, p.release.served, p.worked = isReady, p.release.served || isReady, p.worked || isReady
		p.publish()
	}
}

// start starts the container if it is due and can be, and otherwise says why not.
func (p *podWorker) start() {
	due, hasRun := p.reached(p.startAt), p.status.State.Terminated != nil || p.status.LastTerminationState.Terminated != nil
	switch {
	case p.stopAt != never:
	case !due && hasRun:
		p.wait("CrashLoopBackOff")
	case !due:
		p.wait("ContainerCreating")
	case p.release.behaviour == BadImage:
		p.wait("ImagePullBackOff")
	case !p.initialize():
		p.wait("PodInitializing")
	case !p.hasInputs(p.release):
		p.wait("CreateContainerConfigError")
	default:
		if hasRun {
			p.status.RestartCount++
		}
		p.process = p.newProcess()
		p.syncExporter()
		p.enter(corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: stamp(p.now)}})
		p.publish()
	}
}

func (p *podWorker) wait(reason string) {
	if waiting := p.status.State.Waiting; waiting == nil || waiting.Reason != reason {
		p.enter(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}})
		p.publish()
	}
}

func (p *podWorker) enter(state corev1.ContainerState) {
	if p.status.State.Terminated != nil {
		p.status.LastTerminationState = p.status.State
	}
	p.status.State = state
}

// exit ends the process. The first restart comes at once, and the back-off then doubles.
func (p *podWorker) exit() {
	const first, longest, forgottenAfter = 10 * time.Second, 5 * time.Minute, 10 * time.Minute
	if p.now-p.process.startedAt > forgottenAfter {
		p.backOff = 0
	}
	p.enter(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: 1, Reason: "Error", StartedAt: stamp(p.process.startedAt), FinishedAt: stamp(p.now),
	}})
	p.process, p.status.Ready, p.exitedAt = nil, false, p.now
	p.startAt, p.backOff = p.now+max(p.backOff, time.Second), min(max(2*p.backOff, first), longest)
	p.wakeWaiters()
}

// end stops the pod for good, and removes it if it has been deleted.
func (p *podWorker) end(phase corev1.PodPhase, reason string) {
	if p.process != nil {
		p.exit()
	}
	p.publish()
	pod := edit(p.world, get[*corev1.Pod](p.world, p.pod), func(pod *corev1.Pod) { pod.Status.Phase, pod.Status.Reason = phase, reason })
	p.drop(p.task)
	if p.workers = where(p.workers, func(other *podWorker) bool { return other != p }); pod.DeletionTimestamp != nil {
		p.later(p.jitter(p.task.name, 10*time.Millisecond, 200*time.Millisecond), func() {
			p.logf("pod %s is gone", p.pod)
			p.remove(pod)
		})
	}
}

func (p *podWorker) publish() {
	p.status.Name, p.status.Started = "app", new(p.started())
	statuses := append([]corev1.ContainerStatus{p.status}, p.exporterStatus()...)
	allReady := !slices.ContainsFunc(statuses, func(status corev1.ContainerStatus) bool { return !status.Ready })
	edit(p.world, get[*corev1.Pod](p.world, p.pod), func(pod *corev1.Pod) {
		if ready(pod) != allReady {
			p.logf("pod %s is Ready: %t", p.pod, allReady)
		}
		pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses = statuses, p.initStatus()
		if pod.Status.StartTime == nil {
			pod.Status.StartTime = new(stamp(p.now))
		}
		if p.process != nil {
			pod.Status.Phase = corev1.PodRunning
		}
		p.setCondition(pod, corev1.PodReady, allReady, "", "")
	})
}
