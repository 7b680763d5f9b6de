package stage

import (
	"fmt"
	"slices"
	"strings"

	"github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/scan"
)

// Guard is a RolloutGuard on a stage.
type Guard struct {
	stage *Stage
	Name  string
}

// GuardOption adjusts a guard's spec.
type GuardOption func(*v1alpha1.RolloutGuardSpec)

// InMode sets the mode.
func InMode(mode v1alpha1.Mode) GuardOption {
	return func(spec *v1alpha1.RolloutGuardSpec) { spec.Mode = mode }
}

// StuckAfter sets stuckAfter.
func StuckAfter(duration v1alpha1.Duration) GuardOption {
	return func(spec *v1alpha1.RolloutGuardSpec) { spec.StuckAfter = duration }
}

// UnreadyAfter sets staleRevision.unreadyAfter.
func UnreadyAfter(duration v1alpha1.Duration) GuardOption {
	return func(spec *v1alpha1.RolloutGuardSpec) { spec.StaleRevision.UnreadyAfter = duration }
}

// OnStale sets staleRevision.action.
func OnStale(action v1alpha1.Action) GuardOption {
	return func(spec *v1alpha1.RolloutGuardSpec) { spec.StaleRevision.Action = action }
}

// Proactive chooses the built-in profile.
func Proactive(spec *v1alpha1.RolloutGuardSpec) { spec.Profile = v1alpha1.ProfileProactive }

// Suspended sets suspend.
func Suspended(suspend bool) GuardOption {
	return func(spec *v1alpha1.RolloutGuardSpec) { spec.Suspend = suspend }
}

// Guard creates a guard with a stuckAfter of two seconds, and a verifyTimeout of thirty.
func (s *Stage) Guard(name string, target v1alpha1.TargetReference, options ...GuardOption) Guard {
	s.T.Helper()
	guard := &v1alpha1.RolloutGuard{ObjectMeta: s.Meta(name), Spec: v1alpha1.RolloutGuardSpec{TargetRef: target}}
	guard.Spec.StuckAfter, guard.Spec.VerifyTimeout = "2s", "30s"
	for _, option := range options {
		option(&guard.Spec)
	}
	s.Create(guard)
	return Guard{stage: s, Name: name}
}

// AwaitGuard waits for a guard that somebody else creates.
func (s *Stage) AwaitGuard(name string) Guard {
	s.T.Helper()
	guard := Guard{stage: s, Name: name}
	s.Eventually(s.Read(guard.Object())).Should(gomega.Succeed())
	return guard
}

// Object returns an object with only the guard's name.
func (g Guard) Object() *v1alpha1.RolloutGuard {
	return &v1alpha1.RolloutGuard{ObjectMeta: g.stage.Meta(g.Name)}
}

// Get reads the guard.
func (g Guard) Get() *v1alpha1.RolloutGuard {
	g.stage.T.Helper()
	guard := g.Object()
	g.stage.Expect(g.stage.Read(guard)()).To(gomega.Succeed())
	return guard
}

// Status waits until the controller has seen the guard's latest spec, and returns the status.
func (g Guard) Status() (status v1alpha1.RolloutGuardStatus) {
	g.stage.T.Helper()
	g.stage.Eventually(func() bool {
		guard := g.Get()
		status = guard.Status
		return status.ObservedGeneration == guard.Generation
	}).Should(gomega.BeTrue(), "the controller has not seen guard %s", g.Name)
	return status
}

// Edit changes the spec.
func (g Guard) Edit(change GuardOption) {
	g.stage.T.Helper()
	guard := g.Object()
	g.stage.Edit(guard, func() { change(&guard.Spec) })
}

// Approve sets the approval annotation.
func (g Guard) Approve(id string) {
	g.stage.T.Helper()
	guard := g.Object()
	g.stage.Edit(guard, func() { metav1.SetMetaDataAnnotation(&guard.ObjectMeta, v1alpha1.AnnotationApprove, id) })
}

// AwaitGone waits until the guard no longer exists.
func (g Guard) AwaitGone() {
	g.stage.T.Helper()
	g.stage.Eventually(g.stage.Read(g.Object())).Should(gomega.MatchError(gomega.ContainSubstring("not found")))
}

// AwaitFinding waits for a finding of this type with exactly these vetoes, and checks that the
// plugin's scan comes to the same type by itself.
func (g Guard) AwaitFinding(kind v1alpha1.FindingType, blockedBy ...v1alpha1.VetoReason) (finding v1alpha1.Finding) {
	g.stage.T.Helper()
	g.stage.Eventually(g.Status).Should(gomega.HaveField("Findings", gomega.ContainElement(gomega.Satisfy(func(f v1alpha1.Finding) bool {
		finding = f
		return f.Type == kind && slices.Equal(slices.Sorted(slices.Values(f.BlockedBy)), slices.Sorted(slices.Values(blockedBy)))
	}))), "expected a %s finding blocked by %v", kind, blockedBy)
	if kind != v1alpha1.FindingReleaseLoop { // That one takes a watch.
		g.stage.AwaitScan(kind, "")
	}
	return finding
}

// AwaitCause waits for a finding with a cause whose message has each of some texts, in the guard's status
// and in the plugin's own scan.
func (g Guard) AwaitCause(kind v1alpha1.FindingType, reason v1alpha1.CauseReason, texts ...string) (finding v1alpha1.Finding) {
	g.stage.T.Helper()
	says := func(message string) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(message, text) })
	}
	g.stage.Eventually(g.Status).Should(gomega.HaveField("Findings", gomega.ContainElement(gomega.Satisfy(func(f v1alpha1.Finding) bool {
		finding = f
		return f.Type == kind && f.Cause != nil && f.Cause.Reason == reason && says(f.Message)
	}))), "expected a %s finding with the cause %s, which says %q", kind, reason, texts)
	g.stage.Eventually(g.stage.Scan).WithArguments("", "").Should(gomega.ContainElement(gomega.Satisfy(func(f scan.Finding) bool {
		return f.Type == kind && f.RootCause != nil && f.RootCause.Reason == reason && says(f.Cause+" "+f.Cure)
	})), "scan must name the same cause")
	return finding
}

// AwaitCondition waits for a condition, and returns its message.
func (g Guard) AwaitCondition(kind string, status metav1.ConditionStatus, reason string) (message string) {
	g.stage.T.Helper()
	g.stage.Eventually(func() string {
		condition := meta.FindStatusCondition(g.Status().Conditions, kind)
		if condition == nil {
			return "absent"
		}
		message = condition.Message
		return fmt.Sprint(condition.Status, " ", condition.Reason)
	}).Should(gomega.Equal(fmt.Sprint(status, " ", reason)), "condition %s", kind)
	return message
}

// AwaitStep waits until the remedy in flight is at a step that takes a while.
func (g Guard) AwaitStep(step v1alpha1.RemedyStep) {
	g.stage.T.Helper()
	g.stage.Eventually(g.Get).Should(gomega.HaveField("Status.Remedy", gomega.And(gomega.Not(gomega.BeNil()), gomega.HaveField("Step", step))))
}

// AwaitHistory waits until the remedies so far have ended like this, oldest first, and returns the last.
func (g Guard) AwaitHistory(outcomes ...v1alpha1.Outcome) v1alpha1.RemedyRecord {
	g.stage.T.Helper()
	var history []v1alpha1.RemedyRecord
	g.stage.Eventually(func() int {
		history = g.Status().History
		return len(history)
	}).Should(gomega.BeNumerically(">=", len(outcomes)), "too few remedies have ended")
	var got []v1alpha1.Outcome
	for _, record := range slices.Backward(history) {
		got = append(got, record.Outcome)
	}
	g.stage.Expect(got).To(gomega.Equal(outcomes))
	return history[0]
}

// AwaitOutcome waits until the latest remedy has ended like this, whatever came before it.
func (g Guard) AwaitOutcome(outcome v1alpha1.Outcome) {
	g.stage.T.Helper()
	g.stage.Eventually(func() bool {
		status := g.Status()
		return status.Remedy == nil && len(status.History) > 0 && status.History[0].Outcome == outcome
	}).Should(gomega.BeTrue(), "no remedy ended as %s", outcome)
}

// ExpectQuiet checks that the guard comes to rest, and is then not rewritten.
func (g Guard) ExpectQuiet() {
	g.stage.T.Helper()
	g.Status()
	version := g.Get().ResourceVersion
	g.stage.Consistently(g.Get).Should(gomega.HaveField("ResourceVersion", version))
}

// ApprovalCommand returns the kubectl arguments with which a finding's message says to approve it.
func ApprovalCommand(finding v1alpha1.Finding) string {
	_, command, _ := strings.Cut(finding.Message, "To approve, run: kubectl ")
	return command
}
