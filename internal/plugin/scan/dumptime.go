package scan

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// dumpTime works out when a dump was taken.
type dumpTime struct {
	latest time.Time
	// ticks is true if it has objects that are written all the time, so that latest is close to the truth.
	ticks bool
	// failing is true if a pod shows a definite error.
	failing bool
	// piped is true if it came from standard input.
	piped bool
}

func (d *dumpTime) observe(object client.Object) {
	d.latest = rollout.Latest(d.latest, latestTimestamp(object))
	switch typed := object.(type) {
	case *corev1.Event:
		d.ticks = true
	case *corev1.Node, *coordinationv1.Lease:
		d.ticks = d.ticks || latestTimestamp(object).After(object.GetCreationTimestamp().Time)
	case *corev1.Pod:
		pod := rollout.Pod{Pod: typed}
		d.failing = d.failing || pod.Active() && pod.Health(d.latest).Broken()
	}
}

// taken returns the dump's latest timestamp, or zero for the present.
//
// A stuck pod's timestamps stand still, so without anything that ticks the latest may be when it began to fail. Then
// what is piped in and recent is taken to come from kubectl just now, and otherwise such a pod is given stuckAfter.
func (d *dumpTime) taken() time.Time {
	const recent = 7 * 24 * time.Hour
	switch {
	case d.ticks || d.latest.IsZero():
		return d.latest
	case d.piped && time.Since(d.latest) < recent:
		return time.Time{}
	case d.failing:
		return d.latest.Add(policy.Default("").StuckAfter)
	default:
		return d.latest
	}
}

// latestTimestamp leaves out a deletionTimestamp, which lies in the future.
func latestTimestamp(object client.Object) time.Time {
	times := []time.Time{object.GetCreationTimestamp().Time}
	switch typed := object.(type) {
	case *corev1.Event:
		times = append(times, rollout.EventTime(typed))
	case *coordinationv1.Lease:
		lock, _ := rollout.LeaseLock(typed)
		times = append(times, lock.RenewedAt)
	case *corev1.Node:
		for _, condition := range typed.Status.Conditions {
			times = append(times, condition.LastHeartbeatTime.Time, condition.LastTransitionTime.Time)
		}
	case *appsv1.Deployment:
		for _, condition := range typed.Status.Conditions {
			times = append(times, condition.LastUpdateTime.Time, condition.LastTransitionTime.Time)
		}
	case *corev1.Pod:
		times = append(times, rollout.Pod{Pod: typed}.SteadySince())
	}
	return slices.MaxFunc(times, time.Time.Compare)
}
