package recreate

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/handover"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// A Recreate can lose its record: its guard is removed by force or restored without a status, or its Deployment is deleted
// with --cascade=orphan and applied again. The label on the fallback's ReplicaSet outlives all of those, and this file
// rebuilds the remedy from it.

// labelForResource is the fallback label's value if there is no lock, or if a label value cannot name the lock.
const labelForResource = "true"

// labelFallback returns the write that labels the ReplicaSet of a revision, or nil if it has the label.
func (r recreate) labelFallback(revision string) effects.Effect {
	set := r.Deployment().Set(revision)
	if other := r.Deployment().Fallback(); other != nil && other != set && set != nil {
		return effects.LabelFallback{ReplicaSet: effects.Pin(other)}
	}
	if set == nil || set.DeletionTimestamp != nil || rollout.IsFallback(set) {
		return nil
	}
	value := labelForResource
	if lock := r.State.Lock; lock != nil && lock.Namespace == r.Guard.Namespace && validation.IsValidLabelValue(string(lock.Kind)+"."+lock.Name) == nil {
		value = string(lock.Kind) + "." + lock.Name
	}
	return effects.LabelFallback{ReplicaSet: effects.Pin(set), Value: value}
}

// Unfinished reports whether the Deployment has a ReplicaSet with the fallback label. Until a new Recreate retires a pod, the label is from an
// earlier Recreate. The label can appear late, because a Deployment that was applied anew gets a detached ReplicaSet back only after a delay.
func Unfinished(g gate.Gate) bool {
	return g.Deployment() != nil && g.Deployment().Fallback() != nil
}

// Resume rebuilds a remedy from the marks on a Deployment's ReplicaSets, or returns nil if there are none. Like any Recreate that has
// retired a pod, the remedy needs no approval. If the installation lets the guardian change nothing, the remedy only removes the marks.
func Resume(g gate.Gate, trail *step.Trail) *v1alpha1.Remedy {
	deployment := g.Deployment()
	if !Unfinished(g) || deployment.DeletionTimestamp != nil || !g.Read.Has(rollout.InputLocks) {
		return nil
	}
	fallback, target := deployment.Fallback(), deployment.New
	i := slices.IndexFunc(deployment.Old, func(set *appsv1.ReplicaSet) bool { return rollout.Frozen(set) })
	if i >= 0 && (target == nil || !rollout.Frozen(target)) {
		target = deployment.Old[i]
	}
	if target == nil {
		return nil // Its ReplicaSet is still to come.
	}
	now := g.Clock.After(0)
	remedy := &v1alpha1.Remedy{Handover: &v1alpha1.Handover{Fallback: fallback.Name}, Intent: v1alpha1.Intent{
		FindingID: fmt.Sprintf("resumed-%d", g.Attempts.Total), Type: v1alpha1.FindingHeldResource, Action: v1alpha1.ActionRecreate,
		TargetUID: deployment.UID, Since: now, StartedAt: now,
		Evidence: v1alpha1.RemedyEvidence{
			Resumed: true, Held: "the old pod's place", PodRevision: fallback.Name, CurrentRevision: fallback.Name, TargetRevision: target.Name,
		},
	}}
	r := recreate{handover.New(g, trail.Runner(remedy), nil)}
	kind, name, isLock := strings.Cut(fallback.Labels[v1alpha1.LabelFallback], ".")
	if isLock && (kind == string(v1alpha1.LockLease) || kind == string(v1alpha1.LockConfigMap)) {
		r.State.Lock = &v1alpha1.LockReference{Kind: v1alpha1.LockKind(kind), Namespace: deployment.Namespace, Name: name}
		remedy.Type, remedy.Evidence.Held = v1alpha1.FindingLeaderLock, r.State.Lock.String()
		r.watchDepartedHolder()
		// The holder that was retired may have been of another revision than the fallback, and may have migrated the data.
		if last := gate.LastPodRemedy(g.Guard.Status.History); last != nil && last.TargetUID != deployment.UID && last.Evidence.PodRevision != fallback.Name {
			r.State.OtherFallback = last.Evidence.PodRevision
		}
	}
	r.enterResumedStep(fallback, target)
	return remedy
}

// enterResumedStep works out from the ReplicaSets how far the remedy had come.
func (r recreate) enterResumedStep(fallback, target *appsv1.ReplicaSet) {
	ready, wanted := r.ReadyPodsOf(fallback.Name), int(rollout.WantedPods(fallback))
	oldServes := ready > 0 && wanted > 0 && (!r.held().podByPod() || r.readyPods() >= r.Workload.Replicas())
	// A pod that has been Ready, and is older than the target, was never retired. So there is nothing to undo.
	holderStays := wanted > 0 && !r.held().podByPod() && slices.ContainsFunc(r.ActivePodsOf(fallback.Name), func(pod rollout.Pod) bool {
		return pod.WasEverReady() && pod.CreationTimestamp.Before(&target.CreationTimestamp)
	})
	mayChangeNothing := r.Policy.Excluded || r.Policy.ModeLimit != "" && r.Policy.Mode == v1alpha1.ModeObserve
	switch {
	case mayChangeNothing || (oldServes || holderStays) && !rollout.Frozen(target):
		r.State.Outcome, r.State.Message = v1alpha1.OutcomeCancelled, "An earlier remedy was cut short, and its marks on the ReplicaSets were removed."
		r.Enter(v1alpha1.StepFinish, step.Timeout)
	case fallback != target && (rollout.Frozen(target) || wanted > ready):
		r.State.UndoReason = fmt.Sprintf("An earlier undo of revision %s was cut short.", target.Name)
		r.Enter(v1alpha1.StepUndoRescale, r.ShutdownTimeout())
	default:
		r.beginRetiringFailed()
		if turn := r.State.Turn; turn != nil {
			turn.Successors = handover.Count(max(1, r.Workload.Replicas()-wanted))
		}
	}
}

// watchDepartedHolder lets the remedy free a Lease whose holder was a pod of this Deployment that is now gone. Nobody saw
// that pod shut down, so the Lease is freed only once it has expired.
func (r recreate) watchDepartedHolder() {
	const suffixLength = 5 // The random part of a generated pod name.
	lock, _ := r.Lock(r.State.Lock)
	for _, set := range r.Deployment().Sets() {
		end := len(set.Name) + len("-") + suffixLength
		if strings.HasPrefix(lock.Identity, set.Name+"-") && len(lock.Identity) >= end && len(r.Claimants(lock)) == 0 {
			r.State.Pods = []v1alpha1.WatchedPod{{Name: lock.Identity[:end]}}
		}
	}
}
