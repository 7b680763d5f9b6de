package scan

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// findings are the scan's own. The guard adds what only the controller can know: the installation's
// limits, and the loops that its watch has counted.
func (e examination) findings() (findings []Finding) {
	stored := e.guard.Status.Findings
	for _, v := range e.verdicts {
		if v.Type == v1alpha1.FindingReleaseLoop {
			continue
		}
		pod, _ := v.Subject()
		finding := Finding{
			Type: v.Type, Pod: pod, Since: metav1.NewTime(v.Since), Cause: v.Summary, Cure: v.Cure, ByHand: e.byHand(v), Guardian: e.wouldDo(v),
			Evidence: v1alpha1.Evidence{
				Reason: v.Health.Reason, Container: v.Health.Container, ExitCode: v.Health.ExitCode, Waiter: v.Waiter, Held: v.Held, Release: v.Release,
			},
		}
		for _, veto := range v.Vetoes {
			finding.BlockedBy = append(finding.BlockedBy, Veto{veto.Reason, veto.Advice})
		}
		if i := slices.IndexFunc(stored, func(f v1alpha1.Finding) bool { return f.Type == v.Type && f.Pod == pod }); i >= 0 {
			finding = e.asTheGuardSees(finding, stored[i])
		}
		findings = append(findings, finding)
	}
	for _, loop := range stored {
		if loop.Type == v1alpha1.FindingReleaseLoop {
			findings = append(findings, e.asTheGuardSees(Finding{Type: loop.Type, Since: loop.Since, Cause: loop.Message}, loop))
		}
	}
	return findings
}

func (e examination) wouldDo(v plan.Verdict) string {
	who := "The guardian would"
	if e.Guard == "" {
		who = "It has no guard. With one, the guardian would"
	}
	switch remedy := e.guard.Status.Remedy; {
	case remedy != nil:
		return fmt.Sprintf("The guardian is applying %s, and is at step %s.", remedy.Action, remedy.Step)
	case v.Proposal == "":
		return "No remedy applies."
	case !v.Allowed():
		return fmt.Sprintf("%s %s if nothing blocked it.", who, v.Proposal)
	case v.WaitingFor != "":
		return fmt.Sprintf("%s wait for %s, and then %s.", who, v.WaitingFor, v.Proposal)
	default:
		return fmt.Sprintf("%s %s.", who, v.Proposal)
	}
}

func (e examination) asTheGuardSees(finding Finding, stored v1alpha1.Finding) Finding {
	own := finding.BlockedBy
	finding.BlockedBy = nil
	for _, reason := range stored.BlockedBy {
		veto := Veto{reason, "RolloutGuard " + e.Guard + " says: " + stored.Message}
		if i := slices.IndexFunc(own, func(v Veto) bool { return v.Reason == reason }); i >= 0 {
			veto = own[i]
		} else if stored.Message == finding.Cause {
			veto.Advice = "See above."
		}
		finding.BlockedBy = append(finding.BlockedBy, veto)
	}
	if stored.Approvable {
		finding.ApprovalID = stored.ID
	}
	if finding.Guardian == "" || len(own) != len(stored.BlockedBy) || len(own) == 0 {
		finding.Guardian = fmt.Sprintf("RolloutGuard %s has this next: %s.", e.Guard, e.guard.Status.Next)
	}
	return finding
}

// byHand gives a command that removes something only if all that holds the guardian back is policy.
// Otherwise it gives those that show more.
func (e examination) byHand(v plan.Verdict) []string {
	kubectl := func(format string, args ...any) string {
		return "kubectl -n " + e.Namespace + " " + fmt.Sprintf(format, args...)
	}
	pod, _ := v.Subject()
	if pod == "" {
		return []string{"helm -n " + e.Namespace + " history " + v.Release}
	}
	if v.Type == v1alpha1.FindingSplitBrain || e.guard.Status.Remedy != nil || slices.ContainsFunc(v.Vetoes, aboutSafety) {
		if v.Waiter != "" {
			pod = v.Waiter
		}
		return []string{kubectl("describe pod %s", pod), kubectl("logs %s --all-containers", pod)}
	}
	commands := []string{kubectl("delete pod %s", pod)}
	switch {
	case v.Type == v1alpha1.FindingHeldResource:
		return []string{kubectl("scale replicaset %s --replicas=%d", v.Pod.Revision, max(0, rollout.WantedPods(e.snapshot.Deployment.Set(v.Pod.Revision))-1))}
	case v.LockEvidence == diagnose.Retaken:
		return []string{kubectl("rollout undo deployment/%s", e.Name)}
	case v.Type == v1alpha1.FindingLeaderLock:
		commands = e.handOver(v, kubectl)
	}
	// A StatefulSet's next pod may have taken the Lease by then.
	if v.Lock != nil && v.Lock.Kind == v1alpha1.LockLease && e.snapshot.Deployment != nil {
		commands = append(commands, kubectl("delete lease %s", v.Lock.Name))
	}
	return commands
}

// handOver has the order of a Recreate: standbys, the holder, then the waiters.
func (e examination) handOver(v plan.Verdict, kubectl func(string, ...any) string) (commands []string) {
	var standbys, waiters, sets []string
	for _, pod := range e.snapshot.OldPods() {
		if !pod.Is(v.Pod) {
			standbys = append(standbys, pod.Name)
		}
		if pod.Revision != v.Pod.Revision && !slices.Contains(sets, pod.Revision) {
			sets = append(sets, pod.Revision)
		}
	}
	if e.snapshot.StatefulSet != nil {
		for _, pod := range append(standbys, v.Pod.Name) {
			commands = append(commands, kubectl("delete pod %s", pod))
		}
		return commands
	}
	for _, set := range append(sets, v.Pod.Revision) {
		commands = append(commands, kubectl("scale replicaset %s --replicas=0", set))
		for _, pod := range e.snapshot.OldPods() {
			if pod.Revision == set {
				commands = append(commands, kubectl("wait --for=delete --timeout=5m pod/%s", pod.Name))
			}
		}
	}
	for _, pod := range e.snapshot.TargetPods() {
		waiters = append(waiters, pod.Name)
	}
	return append(commands, kubectl("delete pod %s", strings.Join(waiters, " ")))
}

func aboutSafety(veto plan.Veto) bool {
	return !slices.Contains([]v1alpha1.BlockReason{
		v1alpha1.BlockAwaitingApproval, v1alpha1.BlockObserveMode, v1alpha1.BlockReportOnly, v1alpha1.BlockSuspended, v1alpha1.BlockStopped,
		v1alpha1.BlockNamespaceExcluded, v1alpha1.BlockOutsideWindow, v1alpha1.BlockOnDeleteStrategy,
	}, veto.Reason)
}
