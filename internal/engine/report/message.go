package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
)

func (r Report) findingMessage(v gate.Verdict) string {
	sentences := []string{v.Summary, ptr.Deref(bounded(v.Cause), v1alpha1.Cause{}).Message, rollbackAdvice(v.Cause)}
	if !v.MayBeSlowUntil.IsZero() {
		sentences = append(sentences, MayBeSlow(v.MayBeSlowUntil))
	}
	var approval string
	switch {
	case v.Active != nil:
		sentences = append(sentences, v.Active.Message)
	case v.Due():
		sentences = append(sentences, fmt.Sprintf("The guardian will %s.", v.Proposal))
	case v.Allowed():
		sentences = append(sentences, fmt.Sprintf("The guardian waits for %s before it may %s.", v.WaitingFor, v.Proposal))
	default:
		for _, veto := range v.Vetoes {
			sentences = append(sentences, veto.Advice)
		}
		if v.Approvable() {
			approval = approvalAdvice(r.Guard, v.ID)
		}
	}
	sentences = slices.DeleteFunc(append(sentences, v.PermanentFix, approval), func(sentence string) bool { return sentence == "" })
	return Shorten(strings.Join(sentences, " "), v1alpha1.MaxMessageLength)
}

// MayBeSlow says that a finding does not fail the rollout yet.
func MayBeSlow(until time.Time) string {
	return fmt.Sprintf("The pod may only be slow, so the rollout does not count as failed until %s.", until.UTC().Format(time.RFC3339))
}

func rollbackAdvice(cause *v1alpha1.Cause) string {
	if cause == nil || cause.Rollback == "" {
		return ""
	}
	return "To take the release back, run `" + cause.Rollback + "`."
}

func approvalAdvice(guard *v1alpha1.RolloutGuard, findingID string) string {
	return fmt.Sprintf("To approve, run: kubectl annotate --overwrite -n %s rolloutguard %s %s=%s",
		guard.Namespace, guard.Name, v1alpha1.AnnotationApprove, findingID)
}

// WithoutApproval returns a message of a guard's status without the command that approves one of its findings.
func WithoutApproval(guard *v1alpha1.RolloutGuard, message string) string {
	for _, finding := range guard.Status.Findings {
		message = strings.TrimSuffix(message, " "+approvalAdvice(guard, finding.ID))
	}
	return message
}

// next fills the NEXT column.
func (r Report) next() string {
	switch {
	case r.Decision.Remedy != nil:
		return remedyNext(r.Decision.Remedy)
	case r.Resolution.Problem != nil:
		return r.Resolution.Problem.Next
	case r.Snapshot.Workload == nil:
		return "Wait for the target"
	case r.failedWithoutFinding() != nil:
		return "Read the history"
	case len(r.Decision.Verdicts) == 0:
		return "Nothing"
	}
	verdict := r.Decision.Verdicts[0]
	if verdict.Active != nil {
		return verdict.Active.Next
	}
	if verdict.Allowed() {
		if verdict.WaitingFor != "" {
			return "Wait for " + verdict.WaitingFor
		}
		return capitalize(verdict.Proposal)
	}
	veto := firstToResolve(verdict.Vetoes)
	if veto.Reason == v1alpha1.VetoAwaitingApproval {
		return veto.Next + " " + verdict.ID
	}
	return verdict.NextStep(veto)
}

func remedyNext(remedy *v1alpha1.Remedy) string {
	switch remedy.Step {
	case v1alpha1.StepRemovePod:
		return fmt.Sprintf("%s %s", remedy.Action, remedy.Pod)
	case v1alpha1.StepAwaitReplacement:
		if diagnose.TraitsOf(remedy.Type).Ends == diagnose.PodGone {
			return "Wait for " + remedy.Pod + " to go"
		}
		return "Wait for the new " + remedy.Pod
	case v1alpha1.StepAwaitRecovery:
		return "Verify the new pod"
	case v1alpha1.StepRehearse:
		if remedy.InPreflight() && remedy.Handover.Preflight.Check == v1alpha1.CheckNewImages {
			return "Pull the new images"
		}
		if remedy.InPreflight() {
			return "Check the old revision"
		}
		return "Restart one new pod as a test"
	case v1alpha1.StepProbation:
		return "Watch the successor"
	case v1alpha1.StepRetireStandbys, v1alpha1.StepRetireHolder, v1alpha1.StepRetireFailed:
		return "Retire old pods"
	case v1alpha1.StepAwaitRelease:
		return "Wait for old pods to go"
	case v1alpha1.StepRestartWaiters, v1alpha1.StepVerify:
		return "Verify the successor"
	case v1alpha1.StepFinish:
		return "Finish the remedy"
	default:
		return "Bring the old revision back"
	}
}

// failedWithoutFinding returns the last remedy if it failed and left the workload unhealthy in a
// way that no detector explains.
func (r Report) failedWithoutFinding() *v1alpha1.RemedyRecord {
	last := cmp.Or(r.Decision.Ended, gate.LastPodRemedy(r.Guard.Status.History))
	if last == nil || last.Outcome != v1alpha1.OutcomeFailed || r.Decision.Remedy != nil || slices.ContainsFunc(r.Decision.Verdicts, explainsItself) ||
		r.Diagnosis.Progress != diagnose.Progressing || last.Evidence.TargetRevision != r.Snapshot.Workload.TargetRevision() {
		return nil
	}
	return last
}

func explainsItself(v gate.Verdict) bool { return !v.LastResort }

// firstToResolve picks the veto to deal with first. It prefers a veto that will not end by itself.
func firstToResolve(vetoes []diagnose.Veto) diagnose.Veto {
	return vetoes[max(0, slices.IndexFunc(vetoes, func(veto diagnose.Veto) bool { return !veto.Temporary }))]
}

func capitalize(text string) string {
	if text == "" {
		return ""
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

// Shorten makes text from the cluster safe to show: at most limit bytes of valid
// UTF-8, without control characters.
func Shorten(text string, limit int) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, text)
	if len(text) <= limit {
		return text
	}
	const ellipsis = "..."
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}
