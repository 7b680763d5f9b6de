package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// heldResourceDetector finds something that a Deployment's new pod needs and an old pod keeps.
func heldResourceDetector() Detector {
	return Detector{
		Type: v1alpha1.FindingHeldResource, Kinds: []v1alpha1.WorkloadKind{v1alpha1.KindDeployment}, Needs: rollout.InputClaims,
		Traits: Traits{AboutRollout: true}, Detect: Input.heldResource,
	}
}

func (in Input) heldResource() []Finding {
	if findings := in.retakenResource(); findings != nil || !in.Deployment().Overlapping() {
		return findings
	}
	if in.oldPodIsLeaving() {
		return nil
	}
	target := in.Deployment().TargetRevision()
	old := slices.DeleteFunc(in.OldPods(), func(pod rollout.Pod) bool { return pod.Spec.NodeName == "" })
	for _, waiter := range in.TargetPods() {
		health := in.Clock.Health(waiter)
		if held, found := in.holdingAgainst(waiter, health, old); found && in.heldLongEnough(health.Since) {
			finding := in.heldFinding(held, health, "New pod "+waiter.Name+" "+health.Describe())
			return []Finding{in.withEventsOf(waiter, finding)}
		}
	}
	if failure := rollout.CreationFailure(in.Deployment().New); failure != nil && len(in.TargetPods()) < int(rollout.WantedPods(in.Deployment().New)) {
		stillSince := rollout.Latest(failure.LastTransitionTime.Time, in.lastNewPodReady())
		if held, found := quotaHolding(failure.Message, in.OldPods()); found && in.heldLongEnough(stillSince) {
			health := rollout.Health{Since: failure.LastTransitionTime.Time, Reason: failure.Reason}
			return []Finding{in.heldFinding(held, health, "ReplicaSet "+target+" cannot create its pod")}
		}
	}
	return nil
}

// withEventsOf names a finding's waiter, and holds the remedy back until the waiter's Events show that it needs the old pod to go.
func (in Input) withEventsOf(waiter rollout.Pod, finding Finding) Finding {
	finding.Waiter, finding.Unwatched = waiter.Name, true
	switch {
	case !in.Read.Has(rollout.InputEvidence):
		finding.WaitingFor, finding.AwaitsEvidence = cmp.Or(finding.WaitingFor, "the new pod's Events to be read"), true
	case waiter.Spec.NodeName != "":
	case !in.Evidence.EventsOf[waiter.Name]:
		finding.OwnVetoes = append(finding.OwnVetoes, Veto{
			Reason: v1alpha1.VetoLockWaitUnproven, Next: "Check the new pod", Waivable: true,
			Advice: "The pod's Events could not be read, so a node autoscaler may be adding a node for it.",
		})
	case in.nodeMayCome(waiter):
		finding.WaitingFor = "the node that the autoscaler may be adding"
	}
	return finding
}

// nodeMayCome reports whether a node autoscaler may still add a node for a pod. Autoscalers do not write an Event for every
// pod that they plan for. So in a cluster with an autoscaler, only a refusal or a timeout proves that no node is coming.
func (in Input) nodeMayCome(waiter rollout.Pod) bool {
	const longestScaleUp = 15 * time.Minute // The cluster autoscaler's own limit.
	if strings.Contains(waiter.SchedulerMessage(), string(corev1.ReadWriteOncePod)) || in.Clock.Reached(waiter.CreationTimestamp.Add(longestScaleUp)) {
		return false
	}
	// During a remedy, a missing Event does not count: the remedy restarted the waiter after this check had passed.
	silent := in.Evidence.HasAutoscaler && in.Evidence.AutoscalerEvent(waiter) == nil && !in.beingRepaired(v1alpha1.FindingHeldResource)
	return silent || slices.ContainsFunc(in.TargetPods(), in.nodeIsComing)
}

// lastNewPodReady returns when a new pod last became Ready. The age of the ReplicaFailure condition is not enough,
// because the condition stays set throughout a rollout that a quota only slows down.
func (in Input) lastNewPodReady() (last time.Time) {
	for _, pod := range in.TargetPods() {
		if pod.Ready() {
			last = rollout.Latest(last, pod.ReadinessSince())
		}
	}
	return last
}

// oldPodIsLeaving reports whether an old pod is terminating, and so may be about to free what it holds.
func (in Input) oldPodIsLeaving() bool {
	_, leaving := in.FindPod(func(pod rollout.Pod) bool {
		return pod.Revision != in.Workload.TargetRevision() && pod.Terminating() && !pod.NodeUnreachable
	})
	return leaving
}

// retakenResource finds a pod of an undone revision that has displaced an old pod. That happens
// when the old pod is evicted, and the waiting pod is scheduled before its replacement.
func (in Input) retakenResource() []Finding {
	undone := in.undone()
	if undone == nil || undone.Lock != nil || in.beingRepaired(v1alpha1.FindingHeldResource) {
		return nil
	}
	fallback := in.Deployment().Set(undone.Fallback)
	if fallback == nil || in.ReadyPodsOf(fallback.Name) >= max(1, int(rollout.WantedPods(fallback))) {
		return nil
	}
	for _, pod := range in.TargetPods() {
		if pod.Placed(in.Clock) && !in.Proven(pod, time.Time{}, in.Clock) {
			return []Finding{{
				Conclusive: true, Pod: pod, Health: in.Clock.Health(pod), Since: undone.Since.Time,
				Held: "an old pod's place", Remedy: in.remedy(ResumeHandOver, v1alpha1.SettingHeldResource),
				Summary: fmt.Sprintf("Pod %s has taken an old pod's place, and its revision %s failed the last time that it ran.", pod.Name, undone.Revision),
			}}
		}
	}
	return nil
}

// heldLongEnough reports whether stuckAfter has passed. A remedy in flight does not wait again for each old pod, and after an
// undo the deadlock is known.
func (in Input) heldLongEnough(since time.Time) bool {
	return in.beingRepaired(v1alpha1.FindingHeldResource) || in.undone() != nil || in.Clock.Reached(since.Add(in.Policy.StuckAfter))
}

// heldFinding builds the finding. waiter is the state of the new pod.
func (in Input) heldFinding(held holding, waiter rollout.Health, trouble string) Finding {
	holds := "holds"
	if held.doubt != "" {
		holds = "probably holds"
	}
	finding := Finding{
		Conclusive:   true,
		Pod:          held.holder,
		Health:       waiter,
		Since:        waiter.Since,
		Held:         held.what,
		NeedsNode:    held.onNode,
		Contested:    held.contested,
		LocksData:    held.locksData,
		Cause:        heldBy(held.holder, held.what),
		Summary:      fmt.Sprintf("%s while old pod %s %s %s.", trouble, held.holder.Name, holds, held.what),
		PermanentFix: "To end this for good, " + held.fix + ".",
		Remedy:       in.remedy(HandOver, v1alpha1.SettingHeldResource),
	}
	if in.undone() != nil {
		finding.PermanentFix = "" // It would let the failed revision in.
	}
	if held.obstacle != "" {
		finding.OwnVetoes = []Veto{{Reason: v1alpha1.VetoCannotRelease, Advice: held.obstacle, Next: "Change the manifest"}}
	}
	if held.doubt != "" {
		finding.OwnVetoes = append(finding.OwnVetoes, Veto{Reason: v1alpha1.VetoLockWaitUnproven, Advice: held.doubt, Next: "Check the new pod", Waivable: true})
	}
	// The new pods that already have what they need show whether their revision works.
	placed := slices.DeleteFunc(in.ReachableTargetPods(), func(pod rollout.Pod) bool {
		waitsForVolume := waiter.State == rollout.Starting && in.Clock.Health(pod).State == rollout.Starting
		runsAndWaits := (waiter.State == rollout.CrashLooping || waiter.State == rollout.Unready) && !pod.Ready()
		return pod.Spec.NodeName == "" || waitsForVolume || runsAndWaits
	})
	finding.OwnVetoes = append(finding.OwnVetoes, Vetoes(in.targetFailure(placed))...)
	for _, pod := range placed {
		if !pod.Available(in.Workload.MinReady(), in.Clock) {
			finding.WaitingFor = "pod " + pod.Name + " to be available" // Kubernetes then retires an old pod itself.
		}
	}
	return finding
}
