package plan

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
)

const (
	// stepTimeout is how long a step may take, beyond any grace period that it waits out.
	stepTimeout = 2 * time.Minute
	// retryInterval spaces out requests that the API server turned down for the moment.
	retryInterval = 5 * time.Second

	unknownStep = "A later release began this remedy, and this one cannot carry it on. Check the workload."
)

// transition is the result of a step function: the remedy goes on, perhaps with an effect, or
// ends. One that ends can hand over to a sequel.
type transition struct {
	remedy *v1alpha1.Remedy
	effect Effect
	ended  *v1alpha1.RemedyRecord
}

func (p planner) intent(v Verdict) v1alpha1.Intent {
	workload := p.Snapshot.Workload()
	intent := v1alpha1.Intent{
		FindingID: v.ID,
		Type:      v.Type,
		Action:    v.Action,
		TargetUID: workload.GetUID(),
		Evidence: v1alpha1.Evidence{
			Reason:          fmt.Sprintf("%.64s", v.Health.Reason),
			Container:       v.Health.Container,
			ExitCode:        v.Health.ExitCode,
			Waiter:          v.Waiter,
			Held:            v.Held,
			Release:         v.Release,
			OperatorError:   v.OperatorError,
			PodRevision:     v.Pod.Revision,
			CurrentRevision: workload.CurrentRevision(),
			TargetRevision:  workload.TargetRevision(),
		},
		Waived:    v.BlockedBy(),
		Since:     metav1.NewTime(v.Since),
		StartedAt: p.now(),
	}
	intent.Pod, intent.PodUID = v.Subject()
	return intent
}

// start writes down the intent of a pod remedy.
func (p planner) start(v Verdict) *v1alpha1.Remedy {
	remedy := &v1alpha1.Remedy{Intent: p.intent(v)}
	switch {
	case v.Type == v1alpha1.FindingStaleRevision:
		p.enter(remedy, v1alpha1.StepRemovePod, stepTimeout)
	case v.Type == v1alpha1.FindingTerminatedLockHolder:
		remedy.Handover = &v1alpha1.Handover{Lock: &v.Lock.LockReference}
		p.enter(remedy, v1alpha1.StepRemovePod, stepTimeout)
	case v.LockEvidence == diagnose.Retaken:
		undone := p.Guard.Status.Undone
		remedy.Handover = &v1alpha1.Handover{Lock: undone.Lock, Fallback: undone.Fallback}
		if undone.Lock == nil {
			remedy.Handover.Turn = &v1alpha1.Turn{Successors: 1}
		}
		p.enter(remedy, v1alpha1.StepVerify, p.verifyTimeout())
	case p.Snapshot.Deployment != nil:
		remedy.Handover = &v1alpha1.Handover{Fallback: p.fallback(v.Pod.Revision)}
		if v.Lock != nil {
			remedy.Handover.Lock = &v.Lock.LockReference
		}
		p.beginRecreate(remedy, v)
	default:
		remedy.Handover = &v1alpha1.Handover{Lock: &v.Lock.LockReference, Fallback: v.Pod.Revision}
		p.enter(remedy, v1alpha1.StepRetireStandbys, p.shutdownTimeout())
	}
	return remedy
}

// advance runs the step function of the remedy, which it may modify.
func (p planner) advance(remedy *v1alpha1.Remedy, verdicts []Verdict) transition {
	if workload := p.Snapshot.Workload(); workload == nil || workload.GetUID() != remedy.TargetUID || workload.GetDeletionTimestamp() != nil {
		return p.end(remedy, v1alpha1.OutcomeCancelled, "The workload was deleted.")
	}
	if remedy.Handover != nil {
		return p.hand(remedy, verdicts)
	}
	switch remedy.Step {
	case v1alpha1.StepRemovePod:
		return p.removePod(remedy, verdicts)
	case v1alpha1.StepAwaitReplacement:
		return p.awaitReplacement(remedy)
	default:
		return p.end(remedy, v1alpha1.OutcomeCancelled, unknownStep)
	}
}

// enter moves a remedy to a step.
func (p planner) enter(remedy *v1alpha1.Remedy, step v1alpha1.RemedyStep, timeout time.Duration) {
	remedy.Step, remedy.Deadline = step, p.after(timeout)
	remedy.RetryAt, remedy.LastError, remedy.Denied = nil, "", false
}

// givenUp reports whether a step is out of time, or was denied and so would only fail again.
func (p planner) givenUp(remedy *v1alpha1.Remedy) bool {
	return remedy.Denied || p.clock.Reached(remedy.Deadline.Time)
}

// apply asks for an effect, unless the last request failed only a moment ago.
func (p planner) apply(remedy *v1alpha1.Remedy, effect Effect) transition {
	if remedy.RetryAt != nil && !p.clock.Reached(remedy.RetryAt.Time) {
		return transition{remedy: remedy}
	}
	return transition{remedy: remedy, effect: effect}
}

// applyAfresh gives what follows an effect its full time, unless the effect is being retried. It
// leaves a deadline that is nearly right, so that the status need not be stored before each effect.
func (p planner) applyAfresh(remedy *v1alpha1.Remedy, effect Effect, timeout time.Duration) transition {
	const slack = 15 * time.Second
	if remedy.LastError == "" && remedy.Deadline.Add(slack).Before(p.Now.Add(timeout)) {
		p.enter(remedy, remedy.Step, timeout)
	}
	return p.apply(remedy, effect)
}

func (p planner) end(remedy *v1alpha1.Remedy, outcome v1alpha1.Outcome, message string) transition {
	return transition{ended: &v1alpha1.RemedyRecord{Intent: remedy.Intent, FinishedAt: p.now(), Outcome: outcome, Message: message}}
}

// AfterFailure returns a guard's status after an effect failed.
func AfterFailure(status v1alpha1.RolloutGuardStatus, effect Effect, answer string, denied bool, now time.Time) v1alpha1.RolloutGuardStatus {
	if remedy := ownerOf(&status, effect); *remedy != nil {
		*remedy = Setback(*remedy, answer, denied, now)
	}
	return status
}

// AfterSuccess returns a guard's status after an effect worked, without the error of an earlier try.
func AfterSuccess(status v1alpha1.RolloutGuardStatus, effect Effect) v1alpha1.RolloutGuardStatus {
	status = *status.DeepCopy()
	if remedy := *ownerOf(&status, effect); remedy != nil {
		remedy.LastError, remedy.Denied, remedy.RetryAt = "", false, nil
		if _, rescaled := effect.(Rescale); rescaled {
			remedy.Handover.Rescales++
		}
	}
	return status
}

// ownerOf returns the field of a status that holds the remedy behind an effect.
func ownerOf(status *v1alpha1.RolloutGuardStatus, effect Effect) **v1alpha1.Remedy {
	switch effect.(type) {
	case Nudge: // It has none: the operator tries again by itself in the end.
		return new(*v1alpha1.Remedy)
	case DeleteSecrets:
		return &status.Pruning
	default:
		return &status.Remedy
	}
}

// Setback returns the remedy after its effect failed.
func Setback(remedy *v1alpha1.Remedy, answer string, denied bool, now time.Time) *v1alpha1.Remedy {
	next := remedy.DeepCopy()
	next.LastError, next.Denied = answer, denied
	next.RetryAt = new(metav1.NewTime(now.Add(retryInterval)).Rfc3339Copy())
	return next
}
