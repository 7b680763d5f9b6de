package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/change"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file checks whether a removed pod's quota, place on its node and lock would be available to its replacement.

// noQuota says why a quota would refuse a ReplicaSet's next pod, or returns "". It treats as free the quota of one
// leaving pod, of terminating pods, and of unready target pods, which a handover or its undo removes.
func (g Gate) noQuota(set *appsv1.ReplicaSet, leaving []rollout.Pod) string {
	gone := g.PodsWhere(func(pod rollout.Pod) bool {
		return len(leaving) > 0 && pod.Is(leaving[0]) || pod.Terminating() || !pod.Ready() && pod.Revision == g.Workload.TargetRevision()
	})
	return g.Prerequisites.QuotaRefusal(g.NextPod(set), gone)
}

// noQuotaForLock names a quota that is already exceeded, and so would refuse a new leader-for-life lock after the old lock is gone. Otherwise it returns "".
func (g Gate) noQuotaForLock() string {
	if !slices.ContainsFunc(g.Findings, func(finding diagnose.Finding) bool { return finding.HandsOverLock() && finding.Lock.ForLife() }) {
		return ""
	}
	for _, quota := range g.Prerequisites.Quotas {
		for _, name := range []corev1.ResourceName{corev1.ResourceConfigMaps, "count/configmaps"} {
			if hard, limited := quota.Spec.Hard[name]; limited && hard.Cmp(quota.Status.Used[name]) < 0 {
				return fmt.Sprintf("ResourceQuota %s has more ConfigMaps than it allows, so no pod could create the lock again.", quota.Name)
			}
		}
	}
	return ""
}

// changedLimits names a LimitRange that may now refuse the old revision's pods, or returns "". The rehearsal uses
// a new pod, so it rules this out only if both revisions ask for the same resources.
func (g Gate) changedLimits(old *appsv1.ReplicaSet, serving []rollout.Pod) string {
	for _, limits := range g.Prerequisites.LimitRanges {
		if rollout.LastWritten(limits, "f:spec").After(serving[0].CreationTimestamp.Time) &&
			(change.Change{Template: change.TemplateSince(old.Name, g.Snapshot)}).Touches(".resources") {
			return fmt.Sprintf("LimitRange %s was written after the old pod was created, and may refuse old revision %s now.", limits.Name, old.Name)
		}
	}
	return ""
}

// rival says who else could take a leaving pod's quota, node or lock, or returns "". Neither revision would then get a working pod.
func (g Gate) rival(leaving []rollout.Pod) string {
	return cmp.Or(g.rivalForQuota(leaving[0]), g.rivalForNode(leaving), g.rivalForLock(leaving[0]))
}

// rivalForLock names a pod of another workload, or of none, that may be waiting for the same lock. Such a pod runs the
// holder's program, and is not Ready. No remedy could take the lock back from it.
func (g Gate) rivalForLock(holder rollout.Pod) string {
	if !slices.ContainsFunc(g.Findings, diagnose.Finding.HandsOverLock) {
		return ""
	}
	for i := range g.Prerequisites.Rivals.Neighbours {
		other := rollout.Pod{Pod: &g.Prerequisites.Rivals.Neighbours[i]}
		_, own := g.PodWithUID(other.UID)
		if owner := metav1.GetControllerOfNoCopy(other); own || owner != nil && (owner.Kind == "Job" || g.Deployment().Set(owner.Name) != nil) {
			continue
		}
		if other.Active() && !other.Ready() && other.Launched() && other.RunsTheProgramOf(holder) {
			return fmt.Sprintf("Pod %s is not this Deployment's, but runs the same image and is not Ready, so it may be waiting for the same lock.", other.Name)
		}
	}
	return ""
}

func (g Gate) rivalForQuota(leaving rollout.Pod) string {
	const longestBackOff = 20 * time.Minute // A controller whose pods are refused tries again within 1000 seconds.
	rivals := g.Prerequisites.Rivals
	for _, quota := range g.Prerequisites.Quotas {
		if !leaving.InQuota(quota) {
			continue
		}
		for i := range rivals.Refusals {
			event := &rivals.Refusals[i]
			if strings.Contains(event.Message, "exceeded quota: "+quota.Name+",") && !g.isOwn(event.InvolvedObject) &&
				!g.Clock.Reached(rollout.EventTime(event).Add(longestBackOff)) {
				return fmt.Sprintf("%.64s %.253s is waiting for room in ResourceQuota %s, and could take the old pod's share.",
					event.InvolvedObject.Kind, event.InvolvedObject.Name, quota.Name)
			}
		}
		if (rollout.Prerequisites{Quotas: []*corev1.ResourceQuota{quota}}).QuotaRefusal(leaving, nil) == "" {
			continue // There is room already, so nothing of this size is waiting for it.
		}
		if !rivals.RefusalsKnown {
			return fmt.Sprintf("ResourceQuota %s is full, and the Events that show who waits for it could not be read.", quota.Name)
		}
		if i := slices.IndexFunc(rivals.Neighbours, comesAndGoes); i >= 0 {
			return fmt.Sprintf("ResourceQuota %s is full, and whatever created pod %s may create another in the old pod's share.", quota.Name, rivals.Neighbours[i].Name)
		}
	}
	return ""
}

// isOwn reports whether an Event is about a preflight, or one of the Deployment's ReplicaSets. It compares names, because an undo recreates a ReplicaSet.
func (g Gate) isOwn(object corev1.ObjectReference) bool {
	return object.Kind == "ReplicaSet" && (g.Deployment().Set(object.Name) != nil || rollout.IsPreflightName(object.Name))
}

// comesAndGoes reports whether a pod is a Job's, or was made by a program such as a CI runner. Such a program leaves
// no Event when a quota refuses its next pod.
func comesAndGoes(pod corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(&pod)
	return owner == nil || !slices.Contains([]string{"ReplicaSet", "StatefulSet", "DaemonSet"}, owner.Kind)
}

func (g Gate) rivalForNode(leaving []rollout.Pod) string {
	rivals := g.Prerequisites.Rivals
	if !rivals.AllUnscheduled && slices.ContainsFunc(g.Findings, func(finding diagnose.Finding) bool { return finding.Contested }) {
		return "The cluster's pending pods could not all be read, and one of them might take the room on the node."
	}
	for _, pod := range rivals.Unscheduled {
		rival := rollout.Pod{Pod: pod}
		_, own := g.PodWithUID(pod.UID)
		if own || !rival.Active() || !slices.ContainsFunc(leaving, func(old rollout.Pod) bool { return g.couldDisplace(rival, old) }) {
			continue
		}
		if rival.Namespace == g.Guard.Namespace { // The names in other namespaces are not for this guard's readers.
			return fmt.Sprintf("Another pending pod, %s, could take the room that the old pod leaves on its node.", rival.Name)
		}
		return "Another pending pod could take the room that the old pod leaves on its node."
	}
	return ""
}

// couldDisplace reports whether a pending pod waits for something that an old pod has, and could keep it from the replacement.
func (g Gate) couldDisplace(rival, old rollout.Pod) bool {
	i := slices.IndexFunc(g.Prerequisites.Nodes, func(node *corev1.Node) bool { return node.Name == old.Spec.NodeName })
	if i >= 0 && rollout.NodeRefusal(g.Prerequisites.Nodes[i], rival) != "" {
		return false
	}
	if rival.LacksADevice() && len(old.Spec.ResourceClaims) > 0 {
		return true // The scheduler preempts no pod for a device.
	}
	next := g.NextPod(g.Deployment().New)
	if rival.Priority() < next.Priority() && next.MayPreempt() {
		return false
	}
	complaint := rival.SchedulerMessage()
	_, samePort := rival.SharedHostPort(old)
	sameClaim := rival.Namespace == old.Namespace &&
		slices.ContainsFunc(rival.ClaimNames(), func(name string) bool { return slices.Contains(old.ClaimNames(), name) })
	return samePort || sameClaim || rival.Repels(old) || old.Repels(rival) || strings.Contains(complaint, "Too many pods") || g.needsRoomOf(rival, old, next)
}

// needsRoomOf reports whether a pending pod lacks resources that an old pod has, and would leave too little for the next
// pod. If the node's free resources were not measured, any such lack counts.
func (g Gate) needsRoomOf(rival, old, next rollout.Pod) bool {
	lacking, requests := rival.Lacking(), old.Requests()
	if !slices.ContainsFunc(lacking, func(name corev1.ResourceName) bool { return !requests.Name(name, "").IsZero() }) {
		return false
	}
	return g.Evidence.Free[old.Spec.NodeName] == nil || g.FitsInPlaceOf(old, lacking, rival) && !g.FitsInPlaceOf(old, lacking, rival, next)
}
