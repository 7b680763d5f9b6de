package report

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
)

// Event is news about a guard.
type Event struct {
	Warning bool
	Reason  string
	Action  string
	Note    string
	// Related helps to keep Events apart, because client-go merges Events that differ only in their note.
	Related runtime.Object
}

// Events returns what is new since the guard's stored status, so a restart repeats nothing.
func (r Report) Events() []Event {
	var news []Event
	if problem := r.Resolution.Problem; problem != nil {
		if before := meta.FindStatusCondition(r.Guard.Status.Conditions, v1alpha1.ConditionReady); before == nil || before.Reason != problem.Reason {
			news = append(news, Event{Warning: true, Reason: problem.Reason, Action: "Validate", Note: problem.Message})
		}
	}
	for _, verdict := range r.Decision.Verdicts {
		news = append(news, r.findingEvents(verdict)...)
	}
	if remedy := r.Decision.Remedy; remedy != nil && (r.Guard.Status.Remedy == nil || r.Decision.Ended != nil) {
		news = append(news, r.remedyEvent(remedy.Intent, v1alpha1.EventRemedyStarted, startNote(r.Guard.Name, remedy.Intent)))
	}
	for _, intent := range r.Decision.Background.Began {
		news = append(news, r.remedyEvent(intent, v1alpha1.EventRemedyStarted, startNote(r.Guard.Name, intent)))
	}
	if remedy := r.Decision.Remedy; undoReason(remedy) != "" && undoReason(r.Guard.Status.Remedy) == "" {
		event := r.remedyEvent(remedy.Intent, v1alpha1.EventUndoStarted, fmt.Sprintf(
			"%s The guardian is trying to bring revision %s back.", undoReason(remedy), remedy.Handover.Fallback))
		event.Warning = true
		news = append(news, event)
	}
	if failed := r.Decision.Background.FailedRollout; failed != nil && failed.Generation != 0 &&
		failed.Generation != ptr.Deref(r.Guard.Status.FailedRollout, v1alpha1.FailedRollout{}).Generation {
		news = append(news, Event{Warning: true, Reason: v1alpha1.EventRolloutFailed, Action: string(v1alpha1.ActionFail), Note: fmt.Sprintf(
			"RolloutGuard %s marks generation %d of %s as failed, so that the tool which waits for it stops. Fix or revert the template.",
			r.Guard.Name, failed.Generation, r.Guard.Spec.TargetRef)})
	}
	for _, ended := range r.Decision.Records() {
		event := r.remedyEvent(ended.Intent, "Remedy"+string(ended.Outcome), ended.Message)
		event.Warning = ended.Outcome.IsFailure()
		news = append(news, event)
	}
	return news
}

func undoReason(remedy *v1alpha1.Remedy) string {
	if remedy == nil || remedy.Handover == nil {
		return ""
	}
	return remedy.Handover.UndoReason
}

func (r Report) findingEvents(v gate.Verdict) []Event {
	var news []Event
	var knownVetoes []v1alpha1.VetoReason
	pod, podUID := v.Subject()
	before, related := r.Guard.Status.Findings, r.podReference(pod, podUID)
	if i := slices.IndexFunc(before, func(f v1alpha1.Finding) bool { return f.Type == v.Type && f.Pod == pod }); i >= 0 {
		knownVetoes = before[i].BlockedBy
	} else {
		explanation := ptr.Deref(v.Cause, v1alpha1.Cause{}).Summary // Events are often shipped elsewhere.
		note := strings.Join(strings.Fields(v.Summary+" "+explanation+" "+v.PermanentFix), " ")
		news = append(news, Event{Warning: true, Reason: string(v.Type), Action: "Diagnose", Note: note, Related: related})
	}
	for _, veto := range v.Vetoes {
		if !slices.Contains(knownVetoes, veto.Reason) && (pod != "" || v.Release != "") {
			note := fmt.Sprintf("%s is left alone. %s", capitalize(Subject(pod, v.Release)), veto.Advice)
			news = append(news, Event{Warning: !veto.Temporary, Reason: string(veto.Reason), Action: "HoldBack" + string(v.Type), Note: note, Related: related})
		}
	}
	return news
}

func (r Report) remedyEvent(intent v1alpha1.Intent, reason, note string) Event {
	return Event{Reason: reason, Action: string(intent.Action), Note: note, Related: r.podReference(intent.Pod, intent.PodUID)}
}

func (r Report) podReference(name string, uid types.UID) runtime.Object {
	if name == "" {
		return nil
	}
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: r.Guard.Namespace, Name: name, UID: uid}
}

// Subject names what a finding is about: its pod, or else its Helm release.
func Subject(pod, release string) string {
	if pod == "" {
		return "Helm release " + release
	}
	return "pod " + pod
}

func startNote(guard string, intent v1alpha1.Intent) string {
	note := fmt.Sprintf("RolloutGuard %s started the remedy %s for %s, because of %s.",
		guard, intent.Action, Subject(intent.Pod, intent.Evidence.Release), intent.Type)
	if intent.Evidence.Resumed {
		note = fmt.Sprintf("RolloutGuard %s carries on a Recreate that was cut short.", guard)
	}
	if len(intent.Waived) > 0 {
		note += fmt.Sprintf(" An approval waived %v.", intent.Waived)
	}
	if approval := intent.Approval; approval != nil {
		note += " " + Approver(approval)
	}
	return note
}

// Approver says in a sentence who approved. The wording makes clear that the name comes from the approver's client.
func Approver(approval *v1alpha1.Approval) string {
	switch {
	case approval.User != "":
		return fmt.Sprintf("The approver's client named the user %q.", approval.User)
	case approval.Manager != "":
		return fmt.Sprintf("The approver's client called itself %q, and named no user.", approval.Manager)
	default:
		return "Nothing shows who approved."
	}
}
