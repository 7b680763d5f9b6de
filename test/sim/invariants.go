package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// This file judges a run by what the model knows to be true. Of the guard's status it reads only whether
// there is a remedy and how far it has come, whether there is a finding, and whether it asks for attention.

// Invariant is something that must hold in every run.
type Invariant string

// The invariants.
const (
	// WayBack is that no Ready pod goes without a way back, no claim goes with a pod, and no live holder loses its Lease.
	WayBack Invariant = "WayBack"
	// NoLoss is that no pod goes with data of its own, nor in the middle of its migration or its startup.
	NoLoss Invariant = "NoLoss"
	// NotGivenUp is that a Recreate which has retired a pod does not fail while none is Ready, unless a person stops it.
	NotGivenUp Invariant = "NotGivenUp"
	// NoWorse is that the workload ends no worse off than with no guard.
	NoWorse Invariant = "NoWorse"
	// NothingLeft is that once the faults stop, every remedy ends or no pod serves, and nothing of the guardian's stays behind.
	NothingLeft Invariant = "NothingLeft"
	// KnownSteps is that a remedy makes only the transitions that step.Rules lists.
	KnownSteps Invariant = "KnownSteps"
	// StallReported is that a stalled workload has a finding, and that a guard whose remedy has failed asks for attention.
	StallReported Invariant = "StallReported"
)

// Violation is an invariant that did not hold.
type Violation struct {
	Invariant Invariant
	Detail    string
}

func (v *Violation) Error() string { return string(v.Invariant) + ": " + v.Detail }

type judge struct {
	outcome Outcome
	// movedAt is when a pod last came or went, the guardian last changed something, or a remedy was last under way.
	movedAt       time.Duration
	nextUndoCheck time.Duration
	// remedySince is when the remedy under way began, or the first of those that led to it.
	remedySince time.Duration
	// undoSince is when the last undo began.
	undoSince time.Duration
	// mustStay has the pods that could not safely go at the moment of the guardian's last read, and why.
	mustStay map[types.UID]string
	// wouldLose has what would have gone with each pod at that moment.
	wouldLose map[types.UID]string
	// covered has the exception that the removal of each pod came under at that moment.
	covered  map[types.UID]Exception
	risks    []risk
	inRemedy bool
	// retired is true if the remedy under way has removed a Ready pod, or scaled down an earlier release that has served.
	retired bool
	// wayBackLost is true if what an old revision needs has been taken away since then.
	wayBackLost bool
	// ownerless are the ReplicaSets of which the guard has said that their pods were kept without an owner.
	ownerless []string
	// off is true in a run that is only there to be compared with.
	off bool
}

func (j *judge) moved(now time.Duration) { j.movedAt = now }

func (w *world) violate(invariant Invariant, format string, args ...any) {
	if outcome := &w.judge.outcome; outcome.Violation == nil && !w.judge.off {
		outcome.Violation = &Violation{invariant, fmt.Sprintf(format, args...)}
		w.logf("VIOLATION: %v", outcome.Violation)
	}
}

// noteStatus is called when the guardian stores a status.
func (w *world) noteStatus(before, after v1alpha1.RolloutGuardStatus) {
	if before.Remedy == nil && after.Remedy != nil {
		w.judge.remedySince = w.now
		w.judge.outcome.Remedies++
	}
	if after.Remedy != nil && after.Remedy.Step == v1alpha1.StepUndoRescale && (before.Remedy == nil || before.Remedy.Step != v1alpha1.StepUndoRescale) {
		w.judge.undoSince = w.now
	}
	w.checkGivingUp(before, after)
	if before.Remedy != nil && after.Remedy == nil {
		w.noteEndOfRemedy(after.History[0].Outcome)
	}
	if w.judge.inRemedy = after.Remedy != nil; before.Remedy != nil || after.Remedy != nil {
		w.judge.moved(w.now)
	}
	if w.trace != nil && describe(before) != describe(after) {
		w.logf("STATUS: %s", describe(after))
	}
}

func (w *world) checkGivingUp(before, after v1alpha1.RolloutGuardStatus) {
	if !w.hasSuccessors() || before.Remedy.Step == v1alpha1.StepFinish || w.now <= w.interference.hinderedUntil {
		return
	}
	failed := after.Remedy == nil && after.History[0].Outcome == v1alpha1.OutcomeFailed ||
		after.Remedy != nil && after.Remedy.Handover != nil && after.Remedy.Handover.Outcome == v1alpha1.OutcomeFailed
	guard := get[*v1alpha1.RolloutGuard](w, name)
	if failed && w.judge.retired && !guard.Spec.Suspend && guard.DeletionTimestamp == nil && !slices.ContainsFunc(w.pods(), ready) {
		w.violate(NotGivenUp, "the remedy has failed and ends, although no pod is Ready")
	}
}

// describe is for the trace alone.
func describe(status v1alpha1.RolloutGuardStatus) string {
	var parts []string
	for _, finding := range status.Findings {
		parts = append(parts, fmt.Sprint(finding.Type, " ", finding.Pod, " ", finding.BlockedBy))
	}
	if remedy := status.Remedy; remedy != nil {
		parts = append(parts, fmt.Sprint("step ", remedy.Step, " for ", remedy.Evidence.TargetRevision))
	} else if len(status.History) > 0 {
		parts = append(parts, fmt.Sprintf("last %s: %s", status.History[0].Outcome, status.History[0].Message))
	}
	return strings.Join(parts, "; ")
}

// marked reports whether a ReplicaSet has a finalizer, a label of its own, the guardian's annotation or an owner that is not its Deployment.
func marked(set *appsv1.ReplicaSet) bool {
	return len(set.Finalizers) > 0 || len(set.OwnerReferences) != 1 || set.OwnerReferences[0].Kind != string(v1alpha1.KindDeployment) ||
		len(set.Labels) != len(set.Spec.Template.Labels) || set.Annotations[v1alpha1.AnnotationRetry] != ""
}

func (w *world) noteOwnerless(guard *v1alpha1.RolloutGuard) {
	if guard == nil || guard.Status.Remedy == nil || guard.Status.Remedy.Handover == nil {
		return
	}
	w.judge.ownerless = append(w.judge.ownerless, guard.Status.Remedy.Handover.Ownerless...)
}

// checkLeftovers is called once nothing moves any more.
func (w *world) checkLeftovers() {
	if w.stranded() {
		return
	}
	if guard := get[*v1alpha1.RolloutGuard](w, name); guard != nil && len(guard.Finalizers) > 0 {
		w.violate(NothingLeft, "the guard keeps its finalizer")
	}
	for _, set := range list[*appsv1.ReplicaSet](w) {
		if marked(set) || metav1.GetControllerOfNoCopy(set) == nil {
			w.violate(NothingLeft, "ReplicaSet %s has finalizers %v and owners %v", set.Name, set.Finalizers, set.OwnerReferences)
		}
		for key := range set.Annotations {
			if strings.HasPrefix(key, v1alpha1.GroupVersion.Group) {
				w.violate(NothingLeft, "ReplicaSet %s keeps the annotation %s", set.Name, key)
			}
		}
	}
	for _, pod := range w.pods() {
		if len(pod.OwnerReferences) == 0 && !slices.Contains(w.judge.ownerless, name+"-"+w.releaseOf(pod).name) {
			w.violate(NothingLeft, "pod %s has no owner, and no record of a remedy said so", pod.Name)
		}
	}
}
