package repair

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// Proposal is what a repair would do, or why it would not.
type Proposal struct {
	// Type is the finding's type. It is empty if nothing is stuck.
	Type v1alpha1.FindingType
	// Why says what is wrong.
	Why string
	// Remedy describes the remedy in the imperative, such as "evict zk-2". It is empty if there is no remedy.
	Remedy string
	// Removes names the pods that the remedy may remove or restart.
	Removes []string
	// Obstacles are the reasons not to run the remedy, in whole sentences.
	Obstacles []string
	// ReplacesAStalePod is true if the remedy only replaces a stale pod.
	ReplacesAStalePod bool
	// Recreates is true if the remedy marks the Deployment's ReplicaSets.
	Recreates bool
	// RolledOut is true if every pod is available on the latest template.
	RolledOut bool
	// Pending is true if the proposal may change by itself within moments.
	Pending bool

	// id is what the approval names.
	id string
}

// Safe reports whether there is a remedy, and nothing against it.
func (p Proposal) Safe() bool { return p.Remedy != "" && len(p.Obstacles) == 0 }

// proposalOf picks the first safe remedy of a review, or else its first finding. unread names the cluster-wide objects that could not be read.
func proposalOf(result *review.Result, unread []string) Proposal {
	snapshot := result.Input.Snapshot
	if snapshot.Workload == nil {
		return Proposal{}
	}
	if remedy := result.Decision.Remedy; remedy != nil {
		return Proposal{
			Type: remedy.Type, Why: "An earlier Recreate was cut short.", Recreates: true,
			Remedy: "finish that Recreate, or bring revision " + remedy.Handover.Fallback + " back if the new pods do not work",
		}
	}
	proposal := Proposal{RolledOut: !snapshot.RolledOutAt().IsZero(), Pending: !snapshot.Workload.StatusIsCurrent()}
	for _, v := range result.Decision.Judged {
		if candidate := proposalFor(v, snapshot, unread); candidate.Safe() {
			return candidate
		} else if proposal.Type == "" || proposal.Remedy == "" && candidate.Remedy != "" {
			proposal = candidate
		}
	}
	return proposal
}

func proposalFor(v gate.Verdict, snapshot rollout.Snapshot, unread []string) Proposal {
	cause := ptr.Deref(v.Cause, v1alpha1.Cause{})
	p := Proposal{Type: v.Type, Why: strings.TrimSpace(v.Summary + " " + cause.Message), id: v.ID, Pending: !snapshot.Workload.StatusIsCurrent()}
	if !v.Remedy.Kind.RemovesPods() {
		if cause.Rollback != "" {
			p.Why += " To take the release back, run `" + cause.Rollback + "`."
		}
		return p
	}
	p.Remedy, p.Removes, p.ReplacesAStalePod = v.Proposal, v.Removes, v.Ends == diagnose.PodReplaced && v.Remedy.Kind == diagnose.RemovePod
	p.Recreates = snapshot.Deployment() != nil && v.Remedy.Kind != diagnose.RemovePod
	for _, veto := range slices.DeleteFunc(slices.Clone(v.Vetoes), func(veto diagnose.Veto) bool { return veto.Reason == v1alpha1.VetoAwaitingApproval }) {
		p.Obstacles = append(p.Obstacles, fmt.Sprintf("%s. %s", veto.Reason, veto.Advice))
	}
	if v.WaitingFor != "" {
		p.Obstacles, p.Pending = append(p.Obstacles, "It must first wait for "+v.WaitingFor+". Try again in a moment."), p.Pending || len(p.Obstacles) == 0
	}
	if len(unread) > 0 && !p.ReplacesAStalePod {
		p.Obstacles = append(p.Obstacles,
			fmt.Sprintf("You may not read %s, so it is not known that this remedy is safe. Ask for that right.", strings.Join(unread, " or ")))
	}
	return p
}
