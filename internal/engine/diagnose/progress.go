package diagnose

import "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"

// Progress describes a workload that is not stuck.
type Progress int

// The kinds of progress.
const (
	// Unexamined is a workload that is missing, or whose guard cannot work.
	Unexamined Progress = iota
	// Healthy has all its pods available on the target revision.
	Healthy
	// Progressing has pods that are still to be created, replaced or become Ready.
	Progressing
	// WaitingForMinReady has all its pods Ready, some for less than minReadySeconds.
	WaitingForMinReady
)

func (in Input) progress() Progress {
	workload := in.Workload
	active := in.PodsWhere(rollout.Pod.Active)
	progress := Healthy
	if !workload.StatusIsCurrent() || len(active) != workload.Replicas() || len(in.TargetPods()) != len(active) {
		progress = Progressing
	}
	for _, pod := range active {
		if !pod.Ready() {
			return Progressing
		}
		if !pod.Available(workload.MinReady(), in.Clock) {
			progress = WaitingForMinReady
		}
	}
	return progress
}
