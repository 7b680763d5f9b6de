package rollout

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// This file says whether a pod does its job, has ever done its job, or is still starting up.

// AnnotationDefaultContainer names a pod's main container. Sidecar injectors set it.
const AnnotationDefaultContainer = "kubectl.kubernetes.io/default-container"

// helperName matches the usual names of containers that only assist another one.
var helperName = regexp.MustCompile(`(^|-)(sidecar|proxy|envoy|daprd|exporter|metrics|reloader|fluent\w*|filebeat|promtail|otel|vault-agent)($|-)`)

// isHelper reports whether the container is a native sidecar, or is named like a sidecar.
func (c Container) isHelper() bool { return c.Init || helperName.MatchString(c.Spec.Name) }

// probed reports whether the container has a readiness or startup probe. Without either, Ready means only that the container runs.
func (c Container) probed() bool { return c.Spec.ReadinessProbe != nil || c.Spec.StartupProbe != nil }

// mainContainer returns the container that does the pod's job. In order, it prefers kubectl's default container, a container
// named app, main or after the pod, a non-helper with a probe or a data volume, any non-helper, and the first container.
func (p Pod) mainContainer() Container {
	containers := p.Containers()[len(p.Spec.InitContainers):]
	for _, isMain := range []func(Container) bool{
		func(c Container) bool { return c.Spec.Name == p.Annotations[AnnotationDefaultContainer] },
		func(c Container) bool {
			return c.Spec.Name == "app" || c.Spec.Name == "main" || strings.HasPrefix(p.Name, c.Spec.Name+"-")
		},
		func(c Container) bool { return !c.isHelper() && (c.probed() || p.mountsData(c)) },
		func(c Container) bool { return !c.isHelper() },
		func(Container) bool { return true },
	} {
		if i := slices.IndexFunc(containers, isMain); i >= 0 {
			return containers[i]
		}
	}
	return Container{}
}

// HasWorked reports whether the pod has ever done its job. A Ready main container counts, because a database
// serves its clients even if its exporter has crashed from the start.
func (p Pod) HasWorked(now time.Time) bool {
	main := p.mainContainer()
	return main.isUp(now) || p.WasEverReady() && !p.crashedFromTheStart(main) ||
		slices.ContainsFunc(p.Containers(), func(c Container) bool { return c.isUp(now) && p.hasDataOfItsOwn(c, main) })
}

// hasDataOfItsOwn reports whether a container that is not a helper can write to a volume which the main container does
// not use. Such a container, for example a queue's consumer, does a job of its own.
func (p Pod) hasDataOfItsOwn(c, main Container) bool {
	return !c.isHelper() && slices.ContainsFunc(p.Spec.Volumes, func(volume corev1.Volume) bool {
		return holdsData(&volume) && slices.ContainsFunc(c.mountsOf(volume.Name), takesData) && len(main.mountsOf(volume.Name)) == 0
	})
}

// MayHaveWorked reports whether the pod has ever been Ready, or the container that kubectl would choose is Ready.
func (p Pod) MayHaveWorked(now time.Time) bool {
	chosen := p.Annotations[AnnotationDefaultContainer]
	if chosen == "" && len(p.Spec.Containers) > 0 {
		chosen = p.Spec.Containers[0].Name
	}
	return p.WasEverReady() || slices.Contains(p.ReadyContainers(now), chosen)
}

// crashedFromTheStart reports whether a container without a probe has only ever had short runs, during each
// of which its pod was Ready. The status shows only the last run. So this checks whether runs of that
// length, plus the kubelet's back-off between them, add up to the pod's whole life.
func (p Pod) crashedFromTheStart(c Container) bool {
	const shortRun, imagePull, slowKubelet = 30 * time.Second, time.Minute, 15 * time.Second
	const firstBackOff, longestBackOff = 10 * time.Second, 5 * time.Minute
	exit := c.LastExit()
	if c.probed() || exit == nil || c.RestartCount == 0 || LostWithNode(exit) || RunTime(exit) >= shortRun || p.Status.StartTime == nil {
		return false
	}
	const doublings = 5
	restarts := int64(c.RestartCount)
	backOffs := firstBackOff*(1<<min(restarts-1, doublings)-1) + time.Duration(max(0, restarts-1-doublings))*longestBackOff
	accounted := imagePull + p.InitTime() + time.Duration(restarts+1)*(RunTime(exit)+slowKubelet) + backOffs
	return exit.FinishedAt.Sub(p.Status.StartTime.Time) <= accounted
}

// isUp reports whether the container runs and is Ready. A crash-looping container without a probe is not up, although
// Kubernetes calls it Ready each time that it runs.
func (c Container) isUp(now time.Time) bool {
	looping, _ := c.crashLooping(now)
	return c.Ready && c.State.Running != nil && (c.probed() || !looping)
}

// ReadyContainers names the containers that run and are Ready.
func (p Pod) ReadyContainers(now time.Time) (names []string) {
	for _, c := range p.Containers() {
		if c.isUp(now) {
			names = append(names, c.Spec.Name)
		}
	}
	return names
}

// ServingContainers names the Ready containers that may serve clients by themselves: the main container, and any other
// that has a probe and is not a helper. Helpers are left out because a proxy is Ready even with nothing behind it.
func (p Pod) ServingContainers(now time.Time) (names []string) {
	main := p.mainContainer().Spec.Name
	for _, c := range p.Containers() {
		if c.isUp(now) && (c.Spec.Name == main || c.probed() && !c.isHelper()) {
			names = append(names, c.Spec.Name)
		}
	}
	return names
}

// RunningInit names a running init container, or a container whose postStart hook may be running. The spec
// sets no time limit for either, and either may be in the middle of a migration.
func (p Pod) RunningInit(now time.Time) (name string, running bool) {
	for _, c := range p.Containers() {
		if looping, _ := c.crashLooping(now); c.OneShot && c.State.Running != nil && !looping {
			return c.Spec.Name, true
		}
		// The kubelet reports a container as being created until its hook has returned.
		hasHook := ptr.Deref(c.Spec.Lifecycle, corev1.Lifecycle{}).PostStart != nil
		if hasHook && c.State.Waiting != nil && c.LastExit() == nil && p.VolumesMounted() && !p.Health(now).Broken() {
			return c.Spec.Name, true
		}
	}
	return "", false
}

// SideWriters names the side containers and native sidecars that run and can write to a claim, unless they are named like a helper.
func (p Pod) SideWriters(now time.Time) (names []string) {
	main := p.mainContainer().Spec.Name
	for _, c := range p.Containers() {
		if p.WritesStoredData(c) && c.Spec.Name != main && !c.OneShot && !helperName.MatchString(c.Spec.Name) && (c.isUp(now) || c.mayBeStarting(now)) {
			names = append(names, c.Spec.Name)
		}
	}
	return names
}

// OneOffWriter names a running side container that can write to a claim, and that the other template lacks or defines differently.
// It looks only at pods that have never worked, where such a container may be migrating the data that the main container waits for.
func (p Pod) OneOffWriter(other *corev1.PodTemplateSpec, now time.Time) (name string, running bool) {
	if p.HasWorked(now) {
		return "", false
	}
	main, others := p.mainContainer().Spec.Name, slices.Concat(other.Spec.InitContainers, other.Spec.Containers)
	for _, c := range p.Containers() {
		lasts := slices.ContainsFunc(others, func(same corev1.Container) bool {
			return same.Name == c.Spec.Name && same.Image == c.Spec.Image && slices.Equal(same.Command, c.Spec.Command) && slices.Equal(same.Args, c.Spec.Args)
		})
		if c.Spec.Name != main && !lasts && !helperName.MatchString(c.Spec.Name) && p.WritesStoredData(c) && (c.isUp(now) || c.mayBeStarting(now)) {
			return c.Spec.Name, true
		}
	}
	return "", false
}

// FirstWriter names one of the SideWriters that may be filling a new claim for the main container, which has run.
// A restore is such work, and often takes half-written data for complete at its next start.
func (p Pod) FirstWriter(now time.Time) (name string, running bool) {
	main, writers := p.mainContainer(), p.SideWriters(now)
	if !p.ClaimsAreNew || len(p.ClaimNames()) == 0 || main.State.Running == nil && main.LastExit() == nil {
		return "", false
	}
	for _, c := range p.Containers() {
		shared := slices.ContainsFunc(p.storesOf(c), func(store string) bool { return slices.Contains(p.storesOf(main), store) })
		if shared && slices.Contains(writers, c.Spec.Name) {
			return c.Spec.Name, true
		}
	}
	return "", false
}

// DebugContainer names an ephemeral container, as kubectl debug adds, that runs or is about to.
func (p Pod) DebugContainer() (name string, running bool) {
	for i := range p.Spec.EphemeralContainers {
		name = p.Spec.EphemeralContainers[i].Name
		if !slices.ContainsFunc(p.Status.EphemeralContainerStatuses, func(status corev1.ContainerStatus) bool {
			return status.Name == name && (status.State.Terminated != nil || Container{ContainerStatus: status}.startError() != "")
		}) {
			return name, true
		}
	}
	return "", false
}

// BudgetEnds returns when the pod's running containers will have used up their startup probes' budgets and readiness delays.
// It is zero if no container is within either. A container that its startup probe has already killed gets no second budget.
func (p Pod) BudgetEnds(now time.Time) time.Time {
	ends := p.ReadinessDelayEnds(now)
	for _, c := range p.Containers() {
		if c.mayBeStarting(now) && c.Spec.StartupProbe != nil && !ptr.Deref(c.Started, false) && !p.KilledAtStartup(c) {
			ends = Latest(ends, c.State.Running.StartedAt.Add(ProbeBudget(c.Spec.StartupProbe)))
		}
	}
	return ends
}

// ReadinessDelayEnds returns when the kubelet will have run each starting container's readiness probe once. It
// is zero if no readiness probe has an initial delay.
func (p Pod) ReadinessDelayEnds(now time.Time) (ends time.Time) {
	for _, c := range p.Containers() {
		if probe := c.Spec.ReadinessProbe; c.mayBeStarting(now) && probe != nil && probe.InitialDelaySeconds > 0 {
			ends = Latest(ends, c.State.Running.StartedAt.Add(boundedSeconds(int64(probe.InitialDelaySeconds)+int64(probe.PeriodSeconds))))
		}
	}
	return ends
}

// LivenessDelayEnds returns when the initial delays of the starting containers' liveness probes are over, or zero. Charts that
// predate startup probes give a slow start its time that way.
func (p Pod) LivenessDelayEnds(now time.Time) (ends time.Time) {
	for _, c := range p.Containers() {
		if probe := c.Spec.LivenessProbe; c.mayBeStarting(now) && probe != nil && c.RestartCount == 0 {
			ends = Latest(ends, c.State.Running.StartedAt.Add(boundedSeconds(int64(probe.InitialDelaySeconds))))
		}
	}
	return ends
}

func (c Container) mayBeStarting(now time.Time) bool {
	looping, _ := c.crashLooping(now)
	return c.State.Running != nil && !c.Ready && !looping
}

// StartedAt returns the earliest start among the current or last runs of the pod's containers. The pod read its
// configuration at that time or later.
func (p Pod) StartedAt() (first time.Time) {
	for _, c := range p.Containers() {
		switch exit := c.LastExit(); {
		case c.State.Running != nil:
			first = Earliest(first, c.State.Running.StartedAt.Time)
		case exit != nil:
			first = Earliest(first, exit.StartedAt.Time)
		}
	}
	return Latest(first, p.CreationTimestamp.Time)
}
