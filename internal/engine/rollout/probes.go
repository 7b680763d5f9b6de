package rollout

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// ProbeBudget returns how long a probe can keep failing before the kubelet kills the container.
func ProbeBudget(probe *corev1.Probe) time.Duration {
	if probe == nil {
		return 0
	}
	perTry := int64(max(probe.PeriodSeconds, probe.TimeoutSeconds))
	return boundedSeconds(int64(probe.InitialDelaySeconds) + int64(probe.FailureThreshold)*perTry)
}

// earliestKill returns the shortest life of a container that fails a probe from the start.
func earliestKill(probe *corev1.Probe) time.Duration {
	return boundedSeconds(int64(probe.InitialDelaySeconds) + int64(probe.FailureThreshold-1)*int64(probe.PeriodSeconds))
}

// StartupEnds returns when the last of the pod's startup probes runs out of budget, or zero. A
// container that has already used up one whole budget without being Ready does not get a second budget.
func (p Pod) StartupEnds() time.Time {
	var ends time.Time
	for _, c := range p.Containers() {
		budget, exit := ProbeBudget(c.Spec.StartupProbe), c.LastExit()
		usedUp := exit != nil && RunTime(exit) >= budget && !p.ReadinessSince().After(exit.StartedAt.Time)
		if budget > 0 && !usedUp {
			ends = Latest(ends, Latest(c.lastChange(), p.CreationTimestamp.Time).Add(budget))
		}
	}
	return ends
}

// StartAllowance returns how long a pod's probes allow it to take to become Ready. The budgets of native
// sidecars' startup probes add up, because the kubelet starts no later container until such a probe passes.
func StartAllowance(spec *corev1.PodSpec) time.Duration {
	var sidecars, longest time.Duration
	for i := range spec.InitContainers {
		c := &spec.InitContainers[i]
		sidecars += ProbeBudget(c.StartupProbe)
		longest = max(longest, ProbeBudget(c.ReadinessProbe))
	}
	for i := range spec.Containers {
		c := &spec.Containers[i]
		longest = max(longest, ProbeBudget(c.StartupProbe)+ProbeBudget(c.ReadinessProbe))
	}
	return sidecars + longest
}

// InitTime returns how long the pod's completed init containers ran.
func (p Pod) InitTime() (total time.Duration) {
	for _, c := range p.Containers() {
		if c.Completed() {
			total += max(0, RunTime(c.State.Terminated))
		}
	}
	return total
}

// InitializedAt returns when the last of the pod's init containers completed, or zero if none has.
func (p Pod) InitializedAt() (last time.Time) {
	for _, c := range p.Containers() {
		if c.Completed() {
			last = Latest(last, c.State.Terminated.FinishedAt.Time)
		}
	}
	return last
}

// SettleTime returns how long the pod must stay Ready, without a restart, to show that it works.
// The time is long enough for a liveness probe that fails from the start to kill a container.
func (p Pod) SettleTime(minReady time.Duration) time.Duration {
	const shortest = 5 * time.Second
	settle := max(shortest, minReady)
	for _, c := range p.Containers() {
		if budget := ProbeBudget(c.Spec.LivenessProbe); budget > 0 {
			settle = max(settle, budget+p.killGrace(c.Spec.LivenessProbe))
		}
	}
	return settle
}

// OutOfMemory reports whether a container's last run ended in an OOM kill.
func (p Pod) OutOfMemory() bool {
	for _, c := range p.Containers() {
		if exit := c.LastExit(); exit != nil && exit.Reason == "OOMKilled" {
			return true
		}
	}
	return false
}

// Launched reports whether all the pod's main containers have run.
func (p Pod) Launched() bool {
	for _, c := range p.Containers() {
		exit := c.LastExit()
		hasRun := c.State.Running != nil || exit != nil && exit.StartedAt.Unix() > 0
		if !hasRun || c.startError() != "" && c.startError() != reasonCrashLoop {
			return false
		}
	}
	return true
}

// Placed reports whether the pod has its node and its volumes, whether or not it works.
func (p Pod) Placed(clock *Clock) bool {
	return p.Spec.NodeName != "" && clock.Health(p).State != Starting
}

// ExitsByItself reports whether a container keeps ending in a way that no probe explains.
//
// It goes by how long the container ran. The exit code tells nothing: a Go program that its
// probe kills can show exit code 2 and the reason Error, just like one that panics.
func (p Pod) ExitsByItself(clock *Clock) bool {
	for _, c := range p.Containers() {
		exit := c.LastExit()
		if exit == nil || c.OneShot || c.State.Running != nil && clock.Reached(c.outlivesLastRunAt()) {
			continue
		}
		if !p.ProbeExplains(c.Spec.StartupProbe, exit) && !p.ProbeExplains(c.Spec.LivenessProbe, exit) {
			return true
		}
	}
	return false
}

// killGrace returns how long a container has to stop after it has failed a probe.
func (p Pod) killGrace(probe *corev1.Probe) time.Duration {
	if probe.TerminationGracePeriodSeconds != nil {
		return boundedSeconds(*probe.TerminationGracePeriodSeconds)
	}
	return p.GracePeriod()
}

// ProbeExplains reports whether a container ran for as long as it would if a probe never passed.
func (p Pod) ProbeExplains(probe *corev1.Probe, exit *corev1.ContainerStateTerminated) bool {
	if probe == nil {
		return false
	}
	const rounding, slowKubelet = time.Second, 30 * time.Second
	ran := RunTime(exit)
	return ran >= max(earliestKill(probe)-rounding, rounding) && ran <= ProbeBudget(probe)+p.killGrace(probe)+slowKubelet
}

// KilledAtStartup reports whether a container's startup probe killed its last run, and has not passed since.
func (p Pod) KilledAtStartup(c Container) bool {
	exit := c.LastExit()
	return exit != nil && exit.Reason != "OOMKilled" && !ptr.Deref(c.Started, false) && p.ProbeExplains(c.Spec.StartupProbe, exit) &&
		!p.ReadinessSince().After(exit.StartedAt.Add(time.Second))
}

// KilledWithin reports whether a container that fails its probes would be killed within d.
func (p Pod) KilledWithin(d time.Duration) bool {
	return slices.ContainsFunc(p.Containers(), func(c Container) bool {
		probe := cmp.Or(c.Spec.StartupProbe, c.Spec.LivenessProbe)
		return probe != nil && earliestKill(probe) < d
	})
}

// CanWait reports whether a pod that waits for a lock lives for at least d.
func (p Pod) CanWait(d time.Duration) bool {
	for _, c := range p.Containers() {
		if exit := c.LastExit(); exit != nil && !c.OneShot && RunTime(exit) < d {
			return false
		}
	}
	return true
}

// StartTime returns how long a Ready pod took from the start of its containers to being Ready, rounded up. The
// result is too long for a pod that has been unready since then, which only makes the guardian wait longer.
func (p Pod) StartTime() time.Duration {
	var started time.Time
	for _, c := range p.Containers() {
		started = Latest(started, c.lastChange())
	}
	if !p.Ready() || started.IsZero() {
		return 0
	}
	return max(0, p.ReadinessSince().Sub(started)) + p.InitTime() + time.Second
}

// Handlers returns the handlers of the container's startup, readiness and liveness probes.
func (c Container) Handlers() (handlers []corev1.ProbeHandler) {
	for _, probe := range []*corev1.Probe{c.Spec.StartupProbe, c.Spec.ReadinessProbe, c.Spec.LivenessProbe} {
		handlers = append(handlers, ptr.Deref(probe, corev1.Probe{}).ProbeHandler)
	}
	return handlers
}

// ReadinessProbeNotIn names one of the pod's containers that has a readiness probe, and that in the next pod has neither a readiness nor a startup
// probe, or has replaced a request by a check for an open port.
func (p Pod) ReadinessProbeNotIn(next Pod) (name string, found bool) {
	for _, c := range p.Containers() {
		unprobed := func(same Container) bool {
			return same.Spec.Name == c.Spec.Name && (!same.probed() || same.onlyConnects() && !c.onlyConnects())
		}
		if c.Spec.ReadinessProbe != nil && !c.isHelper() && slices.ContainsFunc(next.Containers(), unprobed) {
			return c.Spec.Name, true
		}
	}
	return "", false
}

// probes reports whether one of the pod's probes asks a port.
func (p Pod) probes(port intstr.IntOrString) bool {
	asks := func(handler corev1.ProbeHandler) bool {
		return handler.HTTPGet != nil && handler.HTTPGet.Port == port || handler.TCPSocket != nil && handler.TCPSocket.Port == port ||
			handler.GRPC != nil && intstr.FromInt32(handler.GRPC.Port) == port
	}
	return slices.ContainsFunc(p.Containers(), func(c Container) bool { return slices.ContainsFunc(c.Handlers(), asks) })
}

func (c Container) onlyConnects() bool {
	return c.Spec.ReadinessProbe != nil && c.Spec.ReadinessProbe.TCPSocket != nil
}

// Probed reports whether one of the pod's containers, other than a helper, has a readiness or a startup probe.
func (p Pod) Probed() bool {
	return slices.ContainsFunc(p.Containers(), func(c Container) bool { return c.probed() && !c.isHelper() })
}
