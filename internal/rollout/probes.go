package rollout

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// probeBudget returns how long a probe can keep failing before the kubelet kills the container.
func probeBudget(probe *corev1.Probe) time.Duration {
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

// StartupEnds returns when the last of the pod's startup probes runs out of budget, or zero.
// A container that has already used up one whole budget without being Ready gets no second.
func (p Pod) StartupEnds() time.Time {
	var ends time.Time
	for _, c := range p.containers() {
		budget, exit := probeBudget(c.spec.StartupProbe), c.lastExit()
		usedUp := exit != nil && runTime(exit) >= budget && !p.ReadinessSince().After(exit.StartedAt.Time)
		if budget > 0 && !usedUp {
			ends = Latest(ends, Latest(c.lastChange(), p.CreationTimestamp.Time).Add(budget))
		}
	}
	return ends
}

// StartAllowance returns how long a pod's own probes say that it may take to become Ready. The
// kubelet starts nothing else until a native sidecar passes its startup probe, so those add up.
func StartAllowance(spec *corev1.PodSpec) time.Duration {
	var sidecars, longest time.Duration
	for i := range spec.InitContainers {
		c := &spec.InitContainers[i]
		sidecars += probeBudget(c.StartupProbe)
		longest = max(longest, probeBudget(c.ReadinessProbe))
	}
	for i := range spec.Containers {
		c := &spec.Containers[i]
		longest = max(longest, probeBudget(c.StartupProbe)+probeBudget(c.ReadinessProbe))
	}
	return sidecars + longest
}

// InitTime returns how long the pod's completed init containers ran.
func (p Pod) InitTime() (total time.Duration) {
	for _, c := range p.containers() {
		if c.completed() {
			total += max(0, runTime(c.State.Terminated))
		}
	}
	return total
}

// SettleTime returns how long the pod must stay Ready, without a restart, to show that it works.
// That is until a liveness probe which failed from the start would have killed it.
func (p Pod) SettleTime(minReady time.Duration) time.Duration {
	const shortest = 5 * time.Second
	settle := max(shortest, minReady)
	for _, c := range p.containers() {
		if budget := probeBudget(c.spec.LivenessProbe); budget > 0 {
			settle = max(settle, budget+p.GracePeriod())
		}
	}
	return settle
}

// OutOfMemory reports whether a container's last run ended in an OOM kill.
func (p Pod) OutOfMemory() bool {
	for _, c := range p.containers() {
		if exit := c.lastExit(); exit != nil && exit.Reason == "OOMKilled" {
			return true
		}
	}
	return false
}

// Launched reports whether all the pod's main containers have run.
func (p Pod) Launched() bool {
	for _, c := range p.containers() {
		exit := c.lastExit()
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
	for _, c := range p.containers() {
		exit := c.lastExit()
		if exit == nil || c.oneShot || c.State.Running != nil && clock.Reached(c.outlivesLastRunAt()) {
			continue
		}
		if !p.explains(c.spec.StartupProbe, exit) && !p.explains(c.spec.LivenessProbe, exit) {
			return true
		}
	}
	return false
}

func (p Pod) explains(probe *corev1.Probe, exit *corev1.ContainerStateTerminated) bool {
	if probe == nil {
		return false
	}
	const rounding, slowKubelet = time.Second, 30 * time.Second
	ran := runTime(exit)
	return ran >= max(earliestKill(probe)-rounding, rounding) && ran <= probeBudget(probe)+p.GracePeriod()+slowKubelet
}

// KilledWithin reports whether a container that fails its probes would be killed within d.
func (p Pod) KilledWithin(d time.Duration) bool {
	return slices.ContainsFunc(p.containers(), func(c container) bool {
		probe := cmp.Or(c.spec.StartupProbe, c.spec.LivenessProbe)
		return probe != nil && earliestKill(probe) < d
	})
}

// CanWait reports whether a pod that waits for a lock lives for at least d.
func (p Pod) CanWait(d time.Duration) bool {
	for _, c := range p.containers() {
		if exit := c.lastExit(); exit != nil && !c.oneShot && runTime(exit) < d {
			return false
		}
	}
	return true
}
