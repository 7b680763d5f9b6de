package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// These changes to a manifest apply with every tool. strategy.type Recreate does not: server-side
// apply refuses it while the defaulted rollingUpdate block is there.
const (
	cureOldFirst = "set maxSurge to 0 and maxUnavailable to 100% in the Deployment's spec.strategy.rollingUpdate"
	cureNoSurge  = "set maxSurge to 0 and maxUnavailable to 1 in the Deployment's spec.strategy.rollingUpdate"
)

// holding is something that an old pod has and a new one needs.
type holding struct {
	what   string
	holder rollout.Pod
	cure   string
	onNode bool
	// obstacle says why retiring one old pod would not be enough.
	obstacle string
}

// heldResource finds something that a Deployment's new pod needs and an old pod keeps.
func (e examination) heldResource() []Finding {
	if e.Deployment == nil {
		return nil
	}
	if findings := e.retakenResource(); findings != nil || !e.Deployment.Overlapping() {
		return findings
	}
	target := e.Deployment.TargetRevision()
	if _, freeing := e.FindPod(func(pod rollout.Pod) bool { return pod.Revision != target && pod.Terminating() && !pod.NodeUnreachable }); freeing {
		return nil
	}
	old := slices.DeleteFunc(e.OldPods(), func(pod rollout.Pod) bool { return pod.Spec.NodeName == "" })
	for _, waiter := range e.TargetPods() {
		health := e.clock.Health(waiter)
		if held, found := e.holdingAgainst(waiter, health, old); found && e.heldLongEnough(health.Since) {
			finding := heldFinding(held, health.Since, "New pod "+waiter.Name+" "+health.Describe())
			finding.Waiter, finding.Health = waiter.Name, health
			return []Finding{finding}
		}
	}
	if failure := rollout.CreationFailure(e.Deployment.New); failure != nil && len(e.TargetPods()) < int(rollout.WantedPods(e.Deployment.New)) {
		if held, found := quotaHolding(failure.Message, e.OldPods()); found && e.heldLongEnough(failure.LastTransitionTime.Time) {
			finding := heldFinding(held, failure.LastTransitionTime.Time, "ReplicaSet "+target+" cannot create its pod")
			finding.Health.Reason = failure.Reason
			return []Finding{finding}
		}
	}
	return nil
}

// retakenResource finds a pod of an undone revision that has displaced an old pod. That happens
// when the old pod is evicted, and the waiting pod is scheduled before its replacement.
func (e examination) retakenResource() []Finding {
	undone := e.undone()
	if undone == nil || undone.Lock != nil || e.beingRepaired(v1alpha1.FindingHeldResource) {
		return nil
	}
	fallback := e.Deployment.Set(undone.Fallback)
	if fallback == nil || e.ReadyPodsOf(fallback.Name) >= max(1, int(rollout.WantedPods(fallback))) {
		return nil
	}
	for _, pod := range e.TargetPods() {
		if pod.Placed(e.clock) && !e.Proven(pod, time.Time{}, e.clock) {
			return []Finding{{
				Type: v1alpha1.FindingHeldResource, Pod: pod, Health: e.clock.Health(pod), Since: undone.Since.Time,
				Held: "an old pod's place", LockEvidence: Retaken,
				Summary: fmt.Sprintf("Pod %s has taken an old pod's place, and its revision %s failed the last time that it ran.", pod.Name, undone.Revision),
			}}
		}
	}
	return nil
}

// heldLongEnough does not make a remedy wait again each time that the deadlock returns.
func (e examination) heldLongEnough(since time.Time) bool {
	return e.beingRepaired(v1alpha1.FindingHeldResource) || e.clock.Reached(since.Add(e.policy.StuckAfter))
}

func heldFinding(held holding, since time.Time, trouble string) Finding {
	return Finding{
		Type:      v1alpha1.FindingHeldResource,
		Pod:       held.holder,
		Since:     since,
		Held:      held.what,
		Obstacle:  held.obstacle,
		NeedsNode: held.onNode,
		Summary:   fmt.Sprintf("%s while old pod %s holds %s.", trouble, held.holder.Name, held.what),
		Cure:      "To end this for good, " + held.cure + ".",
	}
}

// holdingAgainst needs both signs: the scheduler names the kind of conflict, and an old pod has
// the very thing. Either alone also fits a pod that is simply too demanding.
func (e examination) holdingAgainst(waiter rollout.Pod, health rollout.Health, old []rollout.Pod) (holding, bool) {
	if health.State == rollout.Starting && waiter.Spec.NodeName != "" && !waiter.VolumesMounted() {
		elsewhere := slices.DeleteFunc(slices.Clone(old), func(pod rollout.Pod) bool { return pod.Spec.NodeName == waiter.Spec.NodeName })
		return e.claimHolding(waiter, elsewhere, corev1.ReadWriteOnce)
	}
	complaint := waiter.SchedulerMessage()
	if strings.Contains(complaint, string(corev1.ReadWriteOncePod)) {
		return e.claimHolding(waiter, old, corev1.ReadWriteOncePod)
	}
	for _, holder := range old {
		if port, shared := waiter.SharedHostPort(holder); shared && strings.Contains(complaint, "free ports") {
			return holding{what: "host port " + port + " on node " + holder.Spec.NodeName, holder: holder, cure: cureNoSurge, onNode: true}, true
		}
		if strings.Contains(complaint, "anti-affinity") && (waiter.Repels(holder) || holder.Repels(waiter)) {
			return holding{what: "node " + holder.Spec.NodeName + " under required anti-affinity", holder: holder, cure: cureNoSurge, onNode: true}, true
		}
		for _, name := range waiter.ExtendedResources() {
			if strings.Contains(complaint, "Insufficient "+string(name)) && slices.Contains(holder.ExtendedResources(), name) {
				return deviceHolding(waiter, holder, name), true
			}
		}
	}
	return holding{}, false
}

func deviceHolding(waiter, holder rollout.Pod, name corev1.ResourceName) holding {
	held := holding{what: string(name) + " on node " + holder.Spec.NodeName, holder: holder, cure: cureNoSurge, onNode: true}
	if needed := waiter.QuotaUsage(name); needed.Cmp(holder.QuotaUsage(name)) > 0 {
		held.obstacle = "The new pod asks for more of it than the old one has, so retiring that one may not make room."
		held.cure = "add capacity, or ask for less"
	}
	return held
}

func (e examination) claimHolding(waiter rollout.Pod, old []rollout.Pod, mode corev1.PersistentVolumeAccessMode) (holding, bool) {
	for _, claim := range waiter.ClaimNames() {
		modes := e.Claims[claim]
		holders := slices.DeleteFunc(slices.Clone(old), func(pod rollout.Pod) bool { return !slices.Contains(pod.ClaimNames(), claim) })
		if len(holders) == 0 || shareable(modes) || !slices.Contains(modes, mode) {
			continue
		}
		held := holding{what: fmt.Sprintf("the %s claim %s", mode, claim), holder: holders[0], cure: cureOldFirst}
		if len(holders) > 1 {
			held.obstacle = "Several old pods use the claim, so retiring one would not free it."
		}
		return held, true
	}
	return holding{}, false
}

func shareable(modes []corev1.PersistentVolumeAccessMode) bool {
	return slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany)
}
