package rollout

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Pod is a pod of the workload.
type Pod struct {
	*corev1.Pod

	// Revision is the ControllerRevision or ReplicaSet that the pod was made from.
	Revision string
	// NodeUnreachable is true when the pod's node is gone or not Ready. The pod's status may
	// then be out of date, and its processes may outlive a deletion.
	NodeUnreachable bool
	// NodeChange completes "Node x ..." with why the pod's node would take neither this pod again, nor a pod of the latest template. Only a live read sets it.
	NodeChange string
	// CrashingSince is when the guard first saw the pod crash-loop, or zero.
	CrashingSince time.Time
	// OwnedClaims are the claims that name the pod as an owner, other than its own ephemeral ones.
	// The garbage collector deletes them with the pod.
	OwnedClaims []string
	// OwnedConfigMaps are the ConfigMaps that would be garbage-collected with the pod, other than its leader lock.
	OwnedConfigMaps []string
	// OwnedWorkloads are the running pods and the workloads that would be garbage-collected with the pod, as in "StatefulSet db".
	// Only the read before a remedy fills this in.
	OwnedWorkloads []string
	// DeletedClaims are the pod's claims that have been deleted. Kubernetes keeps such a claim only while a pod uses it.
	DeletedClaims []string
	// PublishedBy names a Service that sends clients to the pod although the pod is not Ready. It is set only for a running pod of a StatefulSet.
	PublishedBy string
	// ClaimsAreNew is true if every claim of the pod was created empty together with it.
	ClaimsAreNew bool
}

// Is reports whether two values stand for the same pod.
func (p Pod) Is(other Pod) bool { return p.UID == other.UID }

// EndReason says why a finished pod ended.
func (p Pod) EndReason() string { return cmp.Or(p.Status.Reason, string(p.Status.Phase)) }

// Terminating reports whether the pod has been deleted.
func (p Pod) Terminating() bool { return p.DeletionTimestamp != nil }

// DeletedAt returns when a terminating pod was deleted. Its deletionTimestamp is the end of its grace period.
func (p Pod) DeletedAt() time.Time {
	return p.DeletionTimestamp.Add(-boundedSeconds(ptr.Deref(p.DeletionGracePeriodSeconds, 0)))
}

// Finished reports whether the pod's containers have ended for good.
func (p Pod) Finished() bool {
	return p.Status.Phase == corev1.PodFailed || p.Status.Phase == corev1.PodSucceeded
}

// Rejected reports whether the kubelet refused the pod, so that none of its containers ever ran.
func (p Pod) Rejected() bool {
	return p.Status.Phase == corev1.PodFailed && p.Status.Reason != "" && !slices.ContainsFunc(p.Containers(), func(c Container) bool {
		return c.State.Running != nil || c.RestartCount > 0 || c.LastExit() != nil && c.LastExit().StartedAt.Unix() > 0
	})
}

// Forced reports whether the pod was deleted with no grace period while a container ran.
func (p Pod) Forced() bool {
	return ptr.Deref(p.DeletionGracePeriodSeconds, 1) == 0 && p.Running()
}

// Running reports whether a container runs.
func (p Pod) Running() bool {
	return slices.ContainsFunc(p.Containers(), func(c Container) bool { return c.State.Running != nil })
}

// AllExitedSince reports whether every container has ended at t or later, even if it runs again.
func (p Pod) AllExitedSince(t time.Time) bool {
	return !slices.ContainsFunc(p.Containers(), func(c Container) bool {
		exit := c.LastExit()
		return !c.OneShot && (exit == nil || exit.FinishedAt.Time.Before(t))
	})
}

// Active reports whether the pod is neither terminating nor finished.
func (p Pod) Active() bool { return !p.Terminating() && !p.Finished() }

// Ready reports whether the pod is Ready at this moment.
func (p Pod) Ready() bool {
	return p.condition(corev1.PodReady).Status == corev1.ConditionTrue
}

// ReadinessSince returns when the pod last became Ready or not Ready. It is never before the
// pod's creation, whatever the node's clock says.
func (p Pod) ReadinessSince() time.Time {
	return Latest(p.CreationTimestamp.Time,
		p.condition(corev1.PodScheduled).LastTransitionTime.Time,
		p.condition(corev1.PodReady).LastTransitionTime.Time)
}

// Available reports whether the pod's controller counts it as working.
func (p Pod) Available(minReady time.Duration, clock *Clock) bool {
	return p.Active() && p.Ready() && (minReady == 0 || clock.Reached(p.ReadinessSince().Add(minReady)))
}

// WasEverReady reports whether the pod is or has been Ready. The kubelet sets the start time and
// the first Ready=False together, so a later transition means that the pod was Ready in between.
func (p Pod) WasEverReady() bool {
	const rounding = time.Second
	return p.Ready() || p.Status.StartTime != nil && p.ReadinessSince().After(p.Status.StartTime.Add(rounding))
}

// Exits counts how often the pod's long-running containers have ended.
func (p Pod) Exits() int32 {
	var exits int32
	for _, c := range p.Containers() {
		if c.OneShot {
			continue
		}
		if exits += c.RestartCount; c.State.Running == nil && c.LastExit() != nil {
			exits++
		}
		if LostWithNode(c.LastExit()) {
			exits--
		}
	}
	return exits
}

// ExitedAfter reports whether a long-running container ended after t.
func (p Pod) ExitedAfter(t time.Time) bool {
	return slices.ContainsFunc(p.Containers(), func(c Container) bool {
		return !c.OneShot && c.LastExit() != nil && c.LastExit().FinishedAt.After(t)
	})
}

// ContainerReady reports whether one container is Ready.
func (p Pod) ContainerReady(name string) bool {
	return slices.ContainsFunc(p.Containers(), func(c Container) bool { return c.Spec.Name == name && c.Ready })
}

// GracePeriod returns how long the pod may take to shut down.
func (p Pod) GracePeriod() time.Duration {
	return boundedSeconds(ptr.Deref(p.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
}

// SteadySince returns when the pod's readiness last changed, or a container last started or ended.
func (p Pod) SteadySince() time.Time {
	since := p.ReadinessSince()
	for _, c := range p.Containers() {
		since = Latest(since, c.lastChange())
	}
	return since
}

// SchedulerMessage returns why the scheduler turned the pod down, or "".
func (p Pod) SchedulerMessage() string {
	if scheduled := p.condition(corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse {
		return scheduled.Message
	}
	return ""
}

// LacksADevice reports whether the scheduler finds no device for one of the pod's ResourceClaims.
func (p Pod) LacksADevice() bool {
	return strings.Contains(p.SchedulerMessage(), "cannot allocate all claims")
}

// VolumesMounted reports whether the kubelet says that it has mounted the pod's volumes. False proves
// nothing: an image may still be pulling, and before Kubernetes 1.29 the kubelet does not set the condition.
func (p Pod) VolumesMounted() bool {
	return p.condition(corev1.PodReadyToStartContainers).Status == corev1.ConditionTrue
}

func (p Pod) condition(kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range p.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// boundedSeconds converts a number from a user's manifest without overflowing.
func boundedSeconds(n int64) time.Duration {
	const tenYears = 10 * 365 * 24 * 60 * 60
	return time.Duration(min(n, tenYears)) * time.Second
}
