package change

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file finds the last revision that worked before the latest template. That is not always the previous revision, which may have failed too.

// LastWorking returns the newest earlier revision that is known to have worked. It needs whole objects and the evidence.
func LastWorking(snapshot rollout.Snapshot, now time.Time) (rollout.Revision, bool) {
	earlier := slices.DeleteFunc(snapshot.Revisions(), func(r rollout.Revision) bool { return isLatest(r, snapshot) })
	slices.Reverse(earlier)
	tests := []func(rollout.Revision) bool{
		func(r rollout.Revision) bool { return serves(r, snapshot, now) },
		func(r rollout.Revision) bool {
			return !fails(r, snapshot, now) && workedUntilStopped(r, snapshot)
		},
	}
	if set := snapshot.StatefulSet(); set != nil && set.CurrentRevision() != set.TargetRevision() {
		tests = []func(rollout.Revision) bool{func(r rollout.Revision) bool {
			return r.Name == set.CurrentRevision() && rolledOut(r, earlier, snapshot, now)
		}}
		if len(snapshot.ActivePodsOf(set.CurrentRevision())) == 0 {
			// Under OnDelete the current revision may not have moved on, although every pod has.
			tests = slices.Insert(tests, 0, func(r rollout.Revision) bool { return set.OnDelete() && serves(r, snapshot, now) })
		}
	}
	for _, worked := range tests {
		if i := slices.IndexFunc(earlier, worked); i >= 0 {
			return earlier[i], true
		}
	}
	return rollout.Revision{}, false
}

// isLatest reports whether a revision has the latest template. It may compare templates, since a DaemonSet has no target revision until it has a pod.
func isLatest(revision rollout.Revision, snapshot rollout.Snapshot) bool {
	if target := snapshot.Workload.TargetRevision(); target != "" {
		return revision.Name == target
	}
	return len(rollout.Differences(revision.Template, snapshot.Workload.Template())) == 0
}

// serves reports whether a revision has working pods, or was seen to have some, and has no more failing pods than working pods.
func serves(revision rollout.Revision, snapshot rollout.Snapshot, now time.Time) bool {
	working, broken := 0, 0
	for _, pod := range snapshot.Pods {
		switch health := pod.Health(now); {
		case pod.Revision != revision.Name || pod.Finished():
		case health.State == rollout.Working:
			working++
		case health.Broken() && pod.Active():
			broken++
		}
	}
	return (working > 0 || slices.Contains(snapshot.Evidence.SeenServing, revision.Name)) && working >= broken
}

func fails(revision rollout.Revision, snapshot rollout.Snapshot, now time.Time) bool {
	return slices.ContainsFunc(snapshot.ActivePodsOf(revision.Name), func(pod rollout.Pod) bool { return pod.Health(now).Broken() || !pod.HasWorked(now) })
}

// rolledOut reports whether a StatefulSet's current revision worked. Kubernetes makes a revision current once all its
// pods are Ready. The first template needs more proof, because it is current from the start.
func rolledOut(current rollout.Revision, earlier []rollout.Revision, snapshot rollout.Snapshot, now time.Time) bool {
	if serves(current, snapshot, now) {
		return true
	}
	isFirst := !slices.ContainsFunc(earlier, func(r rollout.Revision) bool { return r.CreatedAt.Before(current.CreatedAt) })
	worked, failed := departures(current, snapshot)
	return !fails(current, snapshot, now) && (!isFirst || worked > 0 || failed == 0)
}

func workedUntilStopped(revision rollout.Revision, snapshot rollout.Snapshot) bool {
	worked, failed := departures(revision, snapshot)
	return worked > failed
}

// departures counts a revision's pods that were working when the rollout stopped them, and the pods that were failing.
func departures(revision rollout.Revision, snapshot rollout.Snapshot) (worked, failed int) {
	for _, events := range snapshot.Evidence.Departed {
		has := func(reason string) bool {
			return slices.ContainsFunc(events, func(event corev1.Event) bool { return event.Reason == reason })
		}
		switch {
		case revisionOf(events, snapshot) != revision.Name:
		case endedWell(events):
			worked++
		case slices.ContainsFunc(events, rollout.IsStop) || has("BackOff") || !has("Started") && slices.ContainsFunc(events, isWarning):
			failed++
		}
	}
	return worked, failed
}

// revisionOf works out a departed pod's revision from its Events. Only a Deployment's pods have the revision in their name.
// Any other pod was made from the template that was the latest when the pod was created.
func revisionOf(events []corev1.Event, snapshot rollout.Snapshot) (name string) {
	const eventsLast = time.Hour
	var latest time.Time
	born := rollout.EventTime(&events[0])
	if rollout.IsStop(events[0]) {
		born = born.Add(-eventsLast)
	}
	for i := range events {
		born = rollout.Earliest(born, events[i].FirstTimestamp.Time)
	}
	for _, revision := range snapshot.Revisions() {
		if snapshot.Deployment() != nil && strings.HasPrefix(events[0].InvolvedObject.Name, rollout.PodNamePrefix(revision.Name)) {
			return revision.Name
		}
		for _, since := range []time.Time{revision.CreatedAt, revision.UsedAt} {
			if snapshot.Deployment() == nil && !since.After(born) && !since.Before(latest) {
				name, latest = revision.Name, since
			}
		}
	}
	return name
}

// endedWell reports whether a pod's Events show a container that ran until it was stopped, and was not failing just before.
func endedWell(events []corev1.Event) bool {
	// The kubelet repeats an Event 25 times, and after that only every five minutes.
	const throttledAt, throttledTo, justBefore = 20, 6 * time.Minute, 15 * time.Second
	stop := slices.IndexFunc(events, rollout.IsStop)
	if stop < 0 {
		return false
	}
	stoppedAt := rollout.EventTime(&events[stop])
	return !slices.ContainsFunc(events, func(event corev1.Event) bool {
		age := stoppedAt.Sub(rollout.EventTime(&event))
		switch event.Reason {
		case "BackOff":
			return age < throttledTo
		case "Unhealthy": // A healthy pod fails a few probes too, while it starts and while it stops.
			began := event.FirstTimestamp.Time.Before(stoppedAt)
			return began && (event.Count >= 3 && age < justBefore || event.Count >= throttledAt && age < throttledTo)
		default:
			return false
		}
	})
}

func isWarning(event corev1.Event) bool { return event.Type == corev1.EventTypeWarning }
