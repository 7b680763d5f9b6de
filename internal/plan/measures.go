package plan

import (
	"fmt"
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// MaxFencesPerNamespace bounds what one tenant can add to the cost of every write in the cluster.
const MaxFencesPerNamespace = 16

// Measures are the remedies that remove no pod. They can last for days, so they run beside the one
// pod remedy and each other, and they can be dropped at any moment without stranding anything.
type Measures struct {
	FencedPods []v1alpha1.PodFence
	Hold       *v1alpha1.Hold
	Pruning    *v1alpha1.Remedy

	// Began and Ended are those that this decision starts and ends.
	Began []v1alpha1.Intent
	Ended []v1alpha1.RemedyRecord
	// Effect is run only when the pod remedy has none.
	Effect Effect
}

// Eventful reports whether a measure begins, ends or changes something.
func (m Measures) Eventful() bool { return len(m.Began)+len(m.Ended) > 0 || m.Effect != nil }

// RemovesPods reports whether the remedy for a type of finding is a pod remedy, not a measure.
func RemovesPods(kind v1alpha1.FindingType) bool {
	return slices.Contains([]v1alpha1.FindingType{
		v1alpha1.FindingStaleRevision, v1alpha1.FindingLeaderLock, v1alpha1.FindingTerminatedLockHolder, v1alpha1.FindingHeldResource,
	}, kind)
}

// measures also marks the verdicts whose measure is in force.
func (p planner) measures(verdicts []Verdict) Measures {
	var m Measures
	p.fencePods(&m, verdicts)
	p.holdRelease(&m, verdictOn(verdicts, v1alpha1.FindingReleaseLoop))
	p.pruneSecrets(&m, verdictOn(verdicts, v1alpha1.FindingSecretLeak))
	return m
}

func verdictOn(verdicts []Verdict, kind v1alpha1.FindingType) *Verdict {
	if i := slices.IndexFunc(verdicts, func(v Verdict) bool { return v.Type == kind }); i >= 0 {
		return &verdicts[i]
	}
	return nil
}

func (p planner) begin(m *Measures, v *Verdict) v1alpha1.Intent {
	intent := p.intent(*v)
	m.Began = append(m.Began, intent)
	return intent
}

func (p planner) close(m *Measures, intent v1alpha1.Intent, outcome v1alpha1.Outcome, message string) {
	m.Ended = append(m.Ended, v1alpha1.RemedyRecord{Intent: intent, FinishedAt: p.now(), Outcome: outcome, Message: message})
}

// objection returns the first veto that ends what has been started, or nil.
func objection(v *Verdict, intent v1alpha1.Intent) *Veto {
	for i, veto := range v.Vetoes {
		if !veto.momentary() && (!veto.Waivable || !slices.Contains(intent.Waived, veto.Reason)) {
			return &v.Vetoes[i]
		}
	}
	return nil
}

// inForce turns a verdict into the account of its measure.
func (v *Verdict) inForce(intent v1alpha1.Intent, next, account string) {
	v.ID, v.Vetoes, v.WaitingFor, v.InForce = intent.FindingID, nil, "", &Account{Next: next, Sentences: account}
}

func (p planner) fencingDisabled(fence v1alpha1.RolloutFenceSpec) *Veto {
	veto := &Veto{Reason: v1alpha1.BlockFencingDisabled, Next: "Turn fencing on"}
	switch fencing := p.Snapshot.Fencing; {
	case !fencing.Enabled:
		veto.Advice = "Fencing is off. Set fencing.enabled in the guardian's chart, which needs Kubernetes 1.30 or later."
	case !slices.Contains(fencing.Enforced, fence.Kind()):
		veto.Advice = "The guardian's ValidatingAdmissionPolicy or its binding is missing, so a fence would do nothing. Run helm upgrade to restore it."
	default:
		return nil
	}
	return veto
}

func (p planner) fenceLimit(fence v1alpha1.RolloutFenceSpec) *Veto {
	if fencing := p.Snapshot.Fencing; len(fencing.Fences) < MaxFencesPerNamespace || fencing.Exists(fence) {
		return nil
	}
	return &Veto{
		Reason: v1alpha1.BlockFenceLimit,
		Advice: fmt.Sprintf("This namespace has its limit of %d fences. List them with kubectl get rolloutfences, and repair those workloads first.",
			MaxFencesPerNamespace),
		Next: "Lift other fences",
	}
}
