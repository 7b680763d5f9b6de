package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Veto is a named reason not to act.
type Veto struct {
	Reason v1alpha1.BlockReason
	// Advice says why, and what to do, in whole sentences. Next says it in a few words.
	Advice string
	Next   string
	// Waivable vetoes give way to an approval.
	Waivable bool
	// Passing vetoes lift without anybody's help.
	Passing bool
}

// momentary vetoes make what has been started wait. Any other ends it.
func (v Veto) momentary() bool { return v.Reason == v1alpha1.BlockStatusOutdated }

// standing keeps the vetoes that apply.
func standing(candidates ...*Veto) []Veto {
	var vetoes []Veto
	for _, candidate := range candidates {
		if candidate != nil {
			vetoes = append(vetoes, *candidate)
		}
	}
	return vetoes
}

// firstOf returns the veto of the first pod that has one.
func firstOf(pods []rollout.Pod, check func(rollout.Pod) *Veto) *Veto {
	for _, pod := range pods {
		if veto := check(pod); veto != nil {
			return veto
		}
	}
	return nil
}

// withPolicyVetoes adds the vetoes that every pod remedy shares. actionField is the spec field
// that chose the verdict's action.
func (p planner) withPolicyVetoes(v Verdict, actionField string) Verdict {
	exhausted := cmp.Or(p.alreadyUndone(v), p.attemptsExhausted(), p.fixesKeepFailing(v))
	v.Vetoes = slices.Concat(v.Vetoes, standing(p.statusOutdated(), exhausted, p.storm(), p.outsideWindow()))
	return p.withConsentVetoes(v, actionField)
}

// withConsentVetoes adds the ways in which a guard's owner says no.
func (p planner) withConsentVetoes(v Verdict, actionField string) Verdict {
	v.Vetoes = slices.Concat(v.Vetoes, standing(reportOnly(v, actionField)), p.halted(), standing(p.mode(v)))
	return v
}

// halted are the vetoes that stop a guard altogether.
func (p planner) halted() []Veto { return standing(p.suspended(), p.stopped(), p.namespaceExcluded()) }

func (p planner) statusOutdated() *Veto {
	if p.Snapshot.Workload().StatusIsCurrent() {
		return nil
	}
	return &Veto{
		Reason: v1alpha1.BlockStatusOutdated,
		Advice: "Kubernetes has not yet processed the workload's latest change, so its target revision is not known. " +
			"If this lasts, check the workload's Events, the namespace's quotas and kube-controller-manager.",
		Next:    "Wait for Kubernetes",
		Passing: true,
	}
}

func (p planner) alreadyUndone(v Verdict) *Veto {
	if p.undone == nil || v.Type == v1alpha1.FindingTerminatedLockHolder {
		return nil
	}
	return &Veto{
		Reason:   v1alpha1.BlockAttemptsExhausted,
		Advice:   "This revision failed when it took over, and that had to be undone. Read status.history, then fix or revert the template.",
		Next:     "Fix the template",
		Waivable: true,
	}
}

func (p planner) attemptsExhausted() *Veto {
	if p.attempts.Failed < p.Policy.MaxAttempts {
		return nil
	}
	advice := fmt.Sprintf("The limit of %d failed remedies for this revision is reached. "+
		"Read status.history and remove the cause; a new template or a higher maxAttempts allows more.", p.Policy.MaxAttempts)
	if last := LastPodRemedy(p.Guard.Status.History); last != nil && p.attempts.Failed > 0 {
		advice += fmt.Sprintf(" The last one ended with: %.600s", last.Message)
	}
	return &Veto{Reason: v1alpha1.BlockAttemptsExhausted, Advice: advice, Next: "Read the history", Waivable: true}
}

func reportOnly(v Verdict, actionField string) *Veto {
	if v.Action != v1alpha1.ActionReport {
		return nil
	}
	return &Veto{
		Reason: v1alpha1.BlockReportOnly,
		Advice: fmt.Sprintf("%s is Report. Choose another action to have the guardian %s, or do that by hand.", actionField, v.Proposal),
		Next:   "Repair by hand",
	}
}

func (p planner) suspended() *Veto {
	if !p.Policy.Suspend {
		return nil
	}
	return &Veto{
		Reason: v1alpha1.BlockSuspended,
		Advice: "The guard is suspended. Set spec.suspend to false to let it act.",
		Next:   "Resume the guard",
	}
}

func (p planner) mode(v Verdict) *Veto {
	switch p.Policy.Mode {
	case v1alpha1.ModeEnforce:
		return nil
	case v1alpha1.ModeApprove:
		return &Veto{
			Reason:   v1alpha1.BlockAwaitingApproval,
			Advice:   fmt.Sprintf("The mode is Approve, so a person must agree before the guardian may %s.", v.Proposal),
			Next:     "Approve",
			Waivable: true,
		}
	default:
		advice := fmt.Sprintf("The mode is Observe. Set it to Enforce or Approve to have the guardian %s.", v.Proposal)
		if p.Policy.ModeFromLabels {
			advice = fmt.Sprintf("The guard names no mode, and the labels of its workload or Namespace ask for Observe. "+
				"Set the guard's spec.mode to Enforce or Approve to have the guardian %s.", v.Proposal)
		}
		if p.Policy.ModeLimit != "" {
			advice = fmt.Sprintf("The chart's %s lets the guardian only observe. Change that to have it %s.", p.Policy.ModeLimit, v.Proposal)
		}
		return &Veto{Reason: v1alpha1.BlockObserveMode, Advice: advice, Next: "Would " + v.Proposal}
	}
}
