package incident

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// recoveredAt returns since when the workload works, once it has done so for long enough to tell that
// from a pod which is Ready between two crashes. Until then it returns zero.
func (r Review) recoveredAt(history []v1alpha1.RemedyRecord) (since time.Time) {
	const longestWait = time.Minute
	if r.workloadIsGone() || r.Diagnosis.Progress == diagnose.Unexamined || r.Decision.Remedy != nil ||
		slices.ContainsFunc(r.Decision.Verdicts, func(v gate.Verdict) bool { return v.AboutRollout }) {
		return time.Time{}
	}
	pods := r.PodsWhere(rollout.Pod.Active)
	if r.Diagnosis.ShortOfSpec != nil {
		if !r.onlyStandbysAreUnready(history) {
			return time.Time{}
		}
		pods = slices.DeleteFunc(pods, func(pod rollout.Pod) bool { return !pod.Ready() })
	}
	for _, pod := range pods {
		wait := max(pod.SettleTime(r.Workload.MinReady()), min(r.Policy.StuckAfter, longestWait))
		if !pod.NodeUnreachable && !pod.SteadyFor(wait, time.Time{}, r.Clock) {
			return time.Time{}
		}
		since = rollout.Latest(since, pod.SteadySince())
	}
	return since
}

// onlyStandbysAreUnready reports whether a lock was passed on to a program of which only the leader is ever Ready.
func (r Review) onlyStandbysAreUnready(history []v1alpha1.RemedyRecord) bool {
	last := gate.LastPodRemedy(history)
	return last != nil && last.Type == v1alpha1.FindingLeaderLock && last.Outcome == v1alpha1.OutcomeSucceeded && r.isForTarget(last) &&
		len(r.OldPods()) == 0 && !slices.ContainsFunc(r.TargetPods(), func(pod rollout.Pod) bool { return r.Clock.Health(pod).Broken() })
}

func (r Review) isForTarget(record *v1alpha1.RemedyRecord) bool {
	return !r.workloadIsGone() && r.Workload.GetUID() == record.TargetUID && r.Workload.TargetRevision() == record.Evidence.TargetRevision
}

// withRecoveries returns the history with what has become of each remedy that succeeded, and how long
// the recoveries took that are new.
func (r Review) withRecoveries(history []v1alpha1.RemedyRecord) (updated []v1alpha1.RemedyRecord, took []time.Duration) {
	updated = slices.Clone(history)
	var longest *time.Duration // Several pods may go for one recovery.
	for i := range updated {
		record, isNew := &updated[i], i < len(r.Decision.Records())
		switch {
		case record.Outcome != v1alpha1.OutcomeSucceeded || record.Action == v1alpha1.ActionPrune:
		case isNew && !gate.RemovesPods(&record.Intent): // A fence or a hold ends when its trouble has.
			record.Recovery, record.RecoveredAt = v1alpha1.RecoveryRecovered, new(record.FinishedAt)
			took = append(took, record.FinishedAt.Sub(record.Since.Time))
		case isNew || r.mayYetRecover(record):
			if record.Recovery, record.RecoveredAt = r.recovery(record, history); record.RecoveredAt != nil {
				longest = new(record.RecoveredAt.Sub(record.Since.Time))
			}
		}
	}
	if longest != nil {
		took = append(took, *longest)
	}
	return updated, took
}

// mayYetRecover is also true of a revision that failed at first, for as long as its incident lasts. Its
// pods may only have been waiting for their peers.
func (r Review) mayYetRecover(record *v1alpha1.RemedyRecord) bool {
	open := r.Guard.Status.Incident
	return record.Recovery == v1alpha1.RecoveryPending ||
		record.Recovery == v1alpha1.RecoveryNotRecovered && open != nil && !record.StartedAt.Before(&open.NoticedAt) && r.isForTarget(record)
}

func (r Review) recovery(record *v1alpha1.RemedyRecord, history []v1alpha1.RemedyRecord) (v1alpha1.Recovery, *metav1.Time) {
	if !r.isForTarget(record) {
		if !r.workloadIsGone() && r.Workload.TargetRevision() == "" {
			return v1alpha1.RecoveryPending, nil // That is not known just now.
		}
		return v1alpha1.RecoveryNotRecovered, nil
	}
	if at := r.recoveredAt(history); !at.IsZero() {
		return v1alpha1.RecoveryRecovered, new(metav1.NewTime(rollout.Latest(at, record.StartedAt.Time)))
	}
	if record.Recovery == v1alpha1.RecoveryNotRecovered ||
		slices.ContainsFunc(r.Decision.Verdicts, func(v gate.Verdict) bool { return v.BlamesTarget }) {
		return v1alpha1.RecoveryNotRecovered, nil
	}
	return v1alpha1.RecoveryPending, nil
}
