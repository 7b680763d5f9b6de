// Package gate decides whether a remedy may start, and whether a remedy in flight may go on. Every remedy
// passes through the gate, so a detector cannot forget the policy, the brakes or what would be lost with a pod.
package gate

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// Gate has everything that is needed to decide whether a remedy may start or go on.
type Gate struct {
	diagnose.Input
	Brakes

	// Attempts, Undone and FailedFixes are the fields of the guard's status, brought up to date
	// for the current target revision.
	Attempts    v1alpha1.Attempts
	Undone      *v1alpha1.Undone
	FailedFixes *v1alpha1.FailedFixes
}

// Judge says what may be done about a finding.
func (g Gate) Judge(finding diagnose.Finding) Verdict {
	v := Verdict{Finding: finding, Action: cmp.Or(finding.Remedy.Action, v1alpha1.ActionReport)}
	if !g.supports(finding) {
		v.Remedy, v.Action = diagnose.Remedy{}, v1alpha1.ActionReport
	}
	v.Proposal = g.proposal(v)
	for _, pod := range g.mayRemove(v) {
		v.Removes = append(v.Removes, pod.Name)
	}
	for _, veto := range g.vetoes(v) {
		if !slices.Contains(v.BlockedBy(), veto.Reason) {
			v.Vetoes = append(v.Vetoes, veto)
		}
	}
	v.ID = g.findingID(v)
	v.Approved = v.Approvable() && strings.TrimSpace(g.Guard.Annotations[v1alpha1.AnnotationApprove]) == v.ID
	if v.Approved && v.Action == v1alpha1.ActionEvict && slices.Contains(v.BlockedBy(), v1alpha1.VetoDisruptionBudget) {
		v.Action = v1alpha1.ActionDelete // An eviction cannot be told to skip the budget.
	}
	v.WaitingFor = g.waitingFor(v)
	if v.Due() && v.CountsTowardsRate() && g.Guard.Status.Remedy == nil {
		if veto := g.startVeto(); veto != nil {
			v.Vetoes, v.Approved = []diagnose.Veto{*veto}, false
		}
	}
	return v
}

// supports reports whether a finding has everything that its remedy needs. If not, the finding is only reported.
func (g Gate) supports(f diagnose.Finding) bool {
	hasPod := f.Pod.Pod != nil
	actionIn := func(actions ...v1alpha1.Action) bool {
		return f.Remedy.Action == v1alpha1.ActionReport || slices.Contains(actions, f.Remedy.Action)
	}
	switch f.Remedy.Kind {
	case diagnose.NoRemedy:
		return true
	case diagnose.RemovePod:
		return hasPod && (f.Lock == nil || f.Pod.Finished()) && actionIn(v1alpha1.ActionEvict, v1alpha1.ActionDelete)
	case diagnose.HandOver:
		old := hasPod && slices.ContainsFunc(g.OldPods(), f.Pod.Is)
		if g.Deployment() != nil {
			return old && g.Deployment().New != nil && actionIn(v1alpha1.ActionRecreate)
		}
		return old && g.StatefulSet() != nil && f.Lock != nil && actionIn(v1alpha1.ActionEvict, v1alpha1.ActionDelete)
	case diagnose.ResumeHandOver:
		return hasPod && g.Deployment() != nil && g.Guard.Status.Undone != nil && actionIn(v1alpha1.ActionRecreate)
	case diagnose.FencePod:
		return hasPod && f.Lock != nil && actionIn(v1alpha1.ActionFence)
	case diagnose.HoldRelease:
		return g.Release != nil && actionIn(v1alpha1.ActionHold)
	case diagnose.PruneSecrets:
		return g.Release != nil && actionIn(v1alpha1.ActionPrune)
	default:
		return false
	}
}

// vetoes runs the checks for a kind of remedy. Their order is part of a finding's ID, so changing it
// would void the approvals that were given before an upgrade.
func (g Gate) vetoes(v Verdict) []diagnose.Veto {
	lost := g.lossVetoes(g.mayRemove(v), v.Remedy.Kind != diagnose.RemovePod)
	switch v.Remedy.Kind {
	case diagnose.RemovePod, diagnose.HandOver:
		return slices.Concat(lost, v.OwnVetoes, g.busyVetoes(v), g.memberVetoes(v), g.disruptionVetoes(v),
			diagnose.Vetoes(g.statusOutdated(), g.attemptsVeto(v), g.storm(), g.outsideWindow()), g.consentVetoes(v))
	case diagnose.ResumeHandOver:
		// This continues a Recreate that was already allowed, so it needs no new approval and no window.
		return slices.Concat(lost, v.OwnVetoes, diagnose.Vetoes(diagnose.NodeUnreachable(v.Pod), g.workloadPaused(), g.statusOutdated(), g.reportOnly(v)),
			g.Halted(), diagnose.Vetoes(g.observeMode(v), g.attemptsExhausted(g.Policy.MaxAttempts+1)))
	case diagnose.FencePod:
		return slices.Concat(diagnose.Vetoes(podOptedOut(v.Pod)), v.OwnVetoes, g.fenceVetoes(g.Guard.PodFence(v.Subject())),
			diagnose.Vetoes(g.statusOutdated()), g.consentVetoes(v))
	case diagnose.HoldRelease:
		return slices.Concat(v.OwnVetoes, g.holdVetoes(v), g.consentVetoes(v))
	case diagnose.PruneSecrets:
		return slices.Concat(v.OwnVetoes, diagnose.Vetoes(g.reportOnly(v)), g.Halted(), diagnose.Vetoes(g.outsideWindow(), g.mode(v)))
	default:
		if slices.ContainsFunc(v.OwnVetoes, func(veto diagnose.Veto) bool { return !veto.Waivable }) {
			return v.OwnVetoes
		}
		return append(slices.Clip(v.OwnVetoes), diagnose.Veto{
			Reason: v1alpha1.VetoReportOnly, Advice: "The guardian has no remedy for this, so repair it by hand.", Next: "Repair by hand",
		})
	}
}

// mayRemove returns the pods that a remedy may remove or restart.
func (g Gate) mayRemove(v Verdict) []rollout.Pod {
	switch {
	case v.Remedy.Kind == diagnose.HandOver && g.Deployment() != nil:
		return slices.Concat(g.retires(v), g.TargetPods()) // The waiters are restarted.
	case v.Remedy.Kind.RemovesPods():
		return g.retires(v)
	default:
		return nil
	}
}

// retires returns the pods that a remedy is meant to take away.
func (g Gate) retires(v Verdict) []rollout.Pod {
	switch {
	case v.Remedy.Kind != diagnose.HandOver:
		return []rollout.Pod{v.Pod}
	case v.Lock != nil:
		return g.OldPods()
	default:
		return g.ActivePodsOf(v.Pod.Revision) // The ReplicaSet chooses which of its pods goes.
	}
}

// proposal describes the remedy in the imperative.
func (g Gate) proposal(v Verdict) string {
	switch kind := v.Remedy.Kind; {
	case kind == diagnose.HandOver && v.Lock == nil:
		return "retire the old pods one at a time"
	case kind == diagnose.HandOver && g.Deployment() != nil:
		return "retire " + v.Pod.Name
	case kind == diagnose.RemovePod && v.Lock == nil || kind == diagnose.HandOver:
		return Removal(v.Action, v.Pod.Name)
	case kind == diagnose.RemovePod:
		return Removal(v1alpha1.ActionDelete, v.Pod.Name)
	case kind == diagnose.ResumeHandOver:
		return "undo the rollout again if " + v.Pod.Name + " fails"
	case kind == diagnose.FencePod:
		return "fence " + v.Pod.Name
	case kind == diagnose.HoldRelease:
		return "hold release " + v.Release
	case kind == diagnose.PruneSecrets:
		return fmt.Sprintf("delete %d Secrets", len(v.Orphans))
	default:
		return ""
	}
}

// Removal describes the removal of a pod, as in "evict zk-0".
func Removal(action v1alpha1.Action, pod string) string {
	if action == v1alpha1.ActionEvict {
		return "evict " + pod
	}
	return "delete " + pod
}

// findingID hashes everything that an approver saw, so that an approval covers nothing else. It includes
// the number of remedies so far, so that an old approval annotation which GitOps puts back has no effect.
func (g Gate) findingID(v Verdict) string {
	_, podUID := v.Subject()
	digest := sha256.Sum256(fmt.Appendln(nil,
		g.Guard.UID, v.Type, v.Action, podUID, v.Release, g.Workload.TargetRevision(), g.Attempts.Total, v.BlockedBy()))
	return hex.EncodeToString(digest[:6])
}
