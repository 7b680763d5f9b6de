package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/recreate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// state is a condition without its type, generation and time.
type state struct {
	status  metav1.ConditionStatus
	reason  string
	message string
}

// conditions returns the guard's conditions. Ready stays True while the workload is stuck, because a
// GitOps tool that waits for the guard would otherwise hold back the very commit that fixes the workload.
func (r Report) conditions() []metav1.Condition {
	conditions := slices.Clone(r.Guard.Status.Conditions)
	set := func(kind string, s state) {
		meta.SetStatusCondition(&conditions, metav1.Condition{
			Type:               kind,
			Status:             s.status,
			Reason:             s.reason,
			Message:            Shorten(s.message, v1alpha1.MaxMessageLength),
			ObservedGeneration: r.Guard.Generation,
			LastTransitionTime: metav1.NewTime(r.Now),
		})
	}
	if problem := r.Resolution.Problem; problem != nil {
		set(v1alpha1.ConditionReady, state{metav1.ConditionFalse, problem.Reason, problem.Message})
		set(v1alpha1.ConditionStuck, state{metav1.ConditionUnknown, problem.Reason, problem.Message})
		set(v1alpha1.ConditionNeedsAttention, state{metav1.ConditionTrue, problem.Reason, problem.Message})
		set(v1alpha1.ConditionStalled, state{metav1.ConditionTrue, problem.Reason, problem.Message})
		return conditions
	}
	set(v1alpha1.ConditionReady, r.ready())
	set(v1alpha1.ConditionStuck, r.stuck())
	set(v1alpha1.ConditionNeedsAttention, r.needsAttention())
	meta.RemoveStatusCondition(&conditions, v1alpha1.ConditionStalled)
	return conditions
}

func (r Report) ready() state {
	target, release := r.Guard.Spec.TargetRef, r.Resolution.Policy.Release
	switch {
	case len(r.Resolution.SharedWith) > 0:
		return state{metav1.ConditionTrue, v1alpha1.ReasonSharedTarget, fmt.Sprintf(
			"%s is also guarded by %s. This guard is the oldest and acts, in the most cautious of their modes. Keep only one of them.",
			target, strings.Join(r.Resolution.SharedWith, ", "))}
	case r.Snapshot.Workload == nil:
		return state{metav1.ConditionTrue, v1alpha1.ReasonTargetNotFound, r.targetNotFound()}
	case r.Resolution.OptedOut:
		return state{metav1.ConditionTrue, v1alpha1.ReasonOptedOut, fmt.Sprintf(
			"The labels no longer opt %s in, so this guard does nothing. It keeps its settings and history for a day, in case they do again.", target)}
	case r.Resolution.SuspendedBy != "":
		return state{metav1.ConditionTrue, v1alpha1.ReasonSuspended, fmt.Sprintf(
			"%s is watched, but no remedy starts, because RolloutGuard %s is suspended. Resume or delete that guard.", target, r.Resolution.SuspendedBy)}
	case r.Resolution.Policy.Suspend:
		return state{metav1.ConditionTrue, v1alpha1.ReasonSuspended, fmt.Sprintf(
			"%s is watched, but no remedy starts. Set spec.suspend to false to resume.", target)}
	case !r.ReleasesWatched && (r.Resolution.Policy.Action(v1alpha1.SettingReleaseLoop) == v1alpha1.ActionHold || release.PruneSecrets || release.Name != ""):
		return state{metav1.ConditionTrue, v1alpha1.ReasonReleasesNotWatched, fmt.Sprintf(
			"%s is guarded, but its Helm release is not. Set helmReleases.enabled in the guardian's chart, and have helmReleases.namespaces include %s.",
			target, r.Guard.Namespace)}
	case r.Resolution.Policy.Action(v1alpha1.SettingFailingRevision) == v1alpha1.ActionFail && !r.Resolution.Policy.MayWriteStatus:
		return state{metav1.ConditionTrue, v1alpha1.ReasonCannotFailRollouts, fmt.Sprintf(
			"%s is guarded, but a failing rollout is only reported. Set failRollouts.enabled in the guardian's chart.", target)}
	case r.Decision.Background.FailedRollout != nil && r.Decision.Background.FailedRollout.Error != "":
		return state{metav1.ConditionTrue, v1alpha1.ReasonCannotFailRollouts, fmt.Sprintf(
			"%s is guarded, but its status cannot be written. Remove the cause. The API server said: %s", target, r.Decision.Background.FailedRollout.Error)}
	default:
		return state{metav1.ConditionTrue, v1alpha1.ReasonGuarding, fmt.Sprintf("%s is guarded.", target)}
	}
}

func (r Report) targetNotFound() string {
	return fmt.Sprintf("%s does not exist in namespace %s. The guard starts work when it does; if the name is wrong, recreate the guard.",
		r.Guard.Spec.TargetRef, r.Guard.Namespace)
}

func (r Report) stuck() state {
	if verdicts := r.Decision.Verdicts; len(verdicts) > 0 {
		return state{metav1.ConditionTrue, string(verdicts[0].Type), r.findingMessage(verdicts[0])}
	}
	if setback := r.setback(); setback != "" {
		return state{metav1.ConditionTrue, string(r.Decision.Remedy.Type), setback}
	}
	if remedy := r.Decision.Remedy; remedy != nil && remedy.Handover != nil && remedy.Step != v1alpha1.StepProbation {
		return state{metav1.ConditionTrue, string(remedy.Type), fmt.Sprintf(
			"The guardian is replacing the old pods that hold %s (%s, step %s). You need not do anything.", remedy.Evidence.Held, remedy.Action, remedy.Step)}
	}
	if r.Resolution.OptedOut {
		return state{metav1.ConditionUnknown, v1alpha1.ReasonOptedOut, "The labels no longer opt the workload in, so it is not looked at."}
	}
	switch r.Diagnosis.Progress {
	case diagnose.Healthy:
		return state{metav1.ConditionFalse, v1alpha1.ReasonHealthy, "Every pod is available on the latest template."}
	case diagnose.WaitingForMinReady:
		return state{
			metav1.ConditionFalse, v1alpha1.ReasonWaitingForMinReady,
			"A pod is Ready, but not yet for minReadySeconds. Kubernetes goes on by itself; there is nothing to do.",
		}
	case diagnose.Progressing:
		return state{
			metav1.ConditionFalse, v1alpha1.ReasonProgressing,
			"Not every pod is available on the latest template, but the workload has not stalled.",
		}
	default:
		return state{metav1.ConditionFalse, v1alpha1.ReasonTargetNotFound, r.targetNotFound()}
	}
}

func (r Report) needsAttention() state {
	if owed := recreate.BorrowedAdvice(r.Snapshot.Deployment(), r.Decision.Remedy); owed != "" && r.Decision.Remedy.Step == v1alpha1.StepFinish {
		return state{metav1.ConditionTrue, v1alpha1.ReasonRemedyFailed, owed + " The guard starts no other remedy until then."}
	}
	if remedy := r.Decision.Remedy; remedy != nil && remedy.Step == v1alpha1.StepFinish && remedy.LastError != "" {
		return state{
			metav1.ConditionTrue, v1alpha1.ReasonRemedyFailed,
			"The remedy cannot finish. Remove the cause, and it goes on by itself. The API server said: " + remedy.LastError,
		}
	}
	if setback := r.setback(); setback != "" {
		return state{metav1.ConditionTrue, v1alpha1.ReasonRemedyFailed, setback}
	}
	if failed := r.failedWithoutFinding(); failed != nil {
		return state{metav1.ConditionTrue, v1alpha1.ReasonRemedyFailed, failed.Message}
	}
	for _, verdict := range r.Decision.Verdicts {
		if verdict.Active != nil && verdict.Action == v1alpha1.ActionHold {
			return state{metav1.ConditionTrue, v1alpha1.ReasonReleaseHeld, r.findingMessage(verdict)}
		}
		if verdict.Allowed() {
			continue
		}
		if veto := firstToResolve(verdict.Vetoes); !veto.Temporary {
			return state{metav1.ConditionTrue, string(veto.Reason), r.findingMessage(verdict)}
		}
	}
	if failed := r.failedRecreate(); failed != nil {
		return state{metav1.ConditionTrue, v1alpha1.ReasonRemedyFailed, failed.Message + " The guardian will try again."}
	}
	return state{metav1.ConditionFalse, v1alpha1.ReasonNothingToDo, "Nobody needs to act."}
}

// failedRecreate returns the last remedy if it is a Recreate that has failed, and whose deadlock is still there.
func (r Report) failedRecreate() *v1alpha1.RemedyRecord {
	last := cmp.Or(r.Decision.Ended, gate.LastPodRemedy(r.Guard.Status.History))
	if last == nil || last.Action != v1alpha1.ActionRecreate || last.Outcome != v1alpha1.OutcomeFailed || r.Decision.Remedy != nil ||
		!slices.ContainsFunc(r.Decision.Verdicts, func(v gate.Verdict) bool { return v.Allowed() && v.Pod.Pod != nil && v.Pod.UID == last.PodUID }) {
		return nil
	}
	return last
}

// setback is Setback, and also covers cases in which nothing serves while a remedy still waits: the successor's pods are
// refused, a retired pod is slow to end, or the remedy had failed when a new template came.
func (r Report) setback() string {
	remedy, attention := r.Decision.Remedy, meta.FindStatusCondition(r.Guard.Status.Conditions, v1alpha1.ConditionNeedsAttention)
	if setback := Setback(remedy); setback != "" || remedy == nil || remedy.Handover == nil {
		return setback
	}
	if deployment := r.Snapshot.Deployment(); deployment != nil && deployment.New != nil && remedy.Step == v1alpha1.StepVerify &&
		rollout.CreationRefusal(deployment.New) != "" && len(r.Snapshot.PodsWhere(rollout.Pod.Active)) == 0 {
		return fmt.Sprintf("The old pods are gone, and the API server refuses the pods of ReplicaSet %s. Read its Events, and remove the cause. "+
			"The guardian carries on until a pod serves.", deployment.New.Name)
	}
	if pod, slow := r.Snapshot.FindPod(func(pod rollout.Pod) bool {
		return pod.Terminating() && !r.Now.Before(pod.DeletedAt().Add(gate.LongestShutdown))
	}); slow && remedy.Step == v1alpha1.StepAwaitRelease {
		return fmt.Sprintf("Pod %s is still shutting down, and keeps %s until all its containers have ended. Read its logs, and look for a container "+
			"that ignores SIGTERM. The guardian carries on until a pod serves.", pod.Name, remedy.Evidence.Held)
	}
	if remedy.Handover.Retargets > 0 && remedy.Step != v1alpha1.StepFinish && attention != nil && attention.Reason == v1alpha1.ReasonRemedyFailed {
		return fmt.Sprintf("The template was changed after the remedy had failed, and revision %s does not serve yet. "+
			"The guardian carries on until a pod serves. If none does, read the pods' logs.", remedy.Evidence.TargetRevision)
	}
	return ""
}

// Setback says what has gone wrong with a remedy in flight. It returns "" if nothing has, or if a successor serves again.
func Setback(remedy *v1alpha1.Remedy) string {
	switch {
	case remedy == nil || remedy.Handover == nil || remedy.Step == v1alpha1.StepProbation || remedy.Handover.Outcome == v1alpha1.OutcomeSucceeded:
		return ""
	case remedy.Handover.Setback != "":
		return remedy.Handover.Setback + " The guardian carries on until a pod serves."
	case remedy.Handover.UndoReason != "":
		return fmt.Sprintf("%s The guardian is trying to bring revision %s back. Meanwhile, `kubectl guard explain` shows the state of each pod.",
			remedy.Handover.UndoReason, remedy.Handover.Fallback)
	default:
		return ""
	}
}

// Forbidden returns the status of a guard that could not be reviewed for lack of a permission. It
// sets the conditions Ready and NeedsAttention, and keeps the findings and any remedy in flight.
func Forbidden(guard *v1alpha1.RolloutGuard, refusal error) v1alpha1.RolloutGuardStatus {
	status := *guard.Status.DeepCopy()
	message := Shorten("The guardian lacks a permission. Restore its RBAC, with helm upgrade for example. The error was: "+refusal.Error(),
		v1alpha1.MaxMessageLength)
	for _, condition := range []metav1.Condition{
		{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse}, {Type: v1alpha1.ConditionNeedsAttention, Status: metav1.ConditionTrue},
	} {
		condition.Reason, condition.Message, condition.ObservedGeneration = v1alpha1.ReasonMissingPermission, message, guard.Generation
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	status.ObservedGeneration, status.Next = guard.Generation, "Restore the RBAC"
	return status
}
