package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// This file finds what an old pod keeps from a new one that cannot be scheduled.

// heldFromUnscheduled finds an old pod without which the scheduler would take a new one.
func (in Input) heldFromUnscheduled(waiter rollout.Pod, old []rollout.Pod) (holding, bool) {
	if held, found := in.holdingAgainst(waiter, in.Clock.Health(waiter), old); found {
		return held, true
	}
	for _, holder := range old {
		if node := in.evidenceNode(holder); node != nil && rollout.NodeRefusal(node, waiter) != "" {
			continue // The new pod could not have its place anyway.
		}
		for _, find := range []func(waiter, holder rollout.Pod) (holding, bool){heldDevice, in.heldRoom, in.heldSpreadSlot} {
			if held, found := find(waiter, holder); found {
				held.holder, held.fix, held.onNode = holder, FixNoSurge, true
				if held.obstacle == "" && !in.fitsInPlaceOfAny(waiter, holder.Revision) {
					held.obstacle = "The new pod may not fit in the place of each old one, and the ReplicaSet chooses which of them goes."
				}
				return held, true
			}
		}
	}
	return holding{}, false
}

func (in Input) evidenceNode(pod rollout.Pod) *corev1.Node {
	if i := slices.IndexFunc(in.Evidence.Nodes, func(node *corev1.Node) bool { return node.Name == pod.Spec.NodeName }); i >= 0 {
		return in.Evidence.Nodes[i]
	}
	return nil
}

// lacking names the resources of which the scheduler finds too little for a pod.
func lacking(waiter rollout.Pod) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(waiter.Requests())) {
		if strings.Contains(waiter.SchedulerMessage(), "Insufficient "+string(name)) {
			names = append(names, string(name))
		}
	}
	return names
}

// fitsInPlaceOf reports whether some pods have room, in some resources, on a holder's node once it is gone.
// What is free on a node that was not measured counts as nothing.
func (in Input) fitsInPlaceOf(holder rollout.Pod, resources []string, pods ...rollout.Pod) bool {
	return !slices.ContainsFunc(resources, func(resource string) bool {
		name := corev1.ResourceName(resource)
		room := holder.Requests()[name]
		room.Add(in.Evidence.Free[holder.Spec.NodeName][name])
		for _, pod := range pods {
			room.Sub(pod.Requests()[name])
		}
		return room.Sign() < 0
	})
}

func (in Input) fitsInPlaceOfAny(waiter rollout.Pod, revision string) bool {
	return !slices.ContainsFunc(in.ActivePodsOf(revision), func(old rollout.Pod) bool { return !in.fitsInPlaceOf(old, lacking(waiter), waiter) })
}

// heldRoom finds processor or memory that a node has only without an old pod. The scheduler's complaint may be about another node.
func (in Input) heldRoom(waiter, holder rollout.Pod) (holding, bool) {
	resources, free := lacking(waiter), in.Evidence.Free[holder.Spec.NodeName]
	fitsBeside := free != nil && !slices.ContainsFunc(resources, func(name string) bool {
		wanted := waiter.Requests()[corev1.ResourceName(name)]
		return wanted.Cmp(free[corev1.ResourceName(name)]) > 0
	})
	held := holding{what: "a share of the " + strings.Join(resources, " and ") + " on node " + holder.Spec.NodeName, contested: true}
	if !samePlacementRules(waiter, holder) {
		held.doubt = "The new pod has other claims, pod affinity or topology spread than the old one, which the scheduler checks only once there is room."
	}
	return held, resources != nil && !fitsBeside && in.fitsInPlaceOf(holder, resources, waiter)
}

func samePlacementRules(a, b rollout.Pod) bool {
	rules := func(pod rollout.Pod) corev1.PodSpec {
		affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
		affinity.NodeAffinity = nil
		return corev1.PodSpec{Affinity: &affinity, TopologySpreadConstraints: pod.Spec.TopologySpreadConstraints, ResourceClaims: pod.Spec.ResourceClaims}
	}
	return slices.Equal(a.ClaimNames(), b.ClaimNames()) && equality.Semantic.DeepEqual(rules(a), rules(b))
}

// heldSpreadSlot finds a hard topology spread that counts an old pod against a new one.
func (in Input) heldSpreadSlot(waiter, holder rollout.Pod) (holding, bool) {
	complaint := strings.ReplaceAll(waiter.SchedulerMessage(), "topology spread constraints (missing required label)", "")
	for _, constraint := range waiter.Spec.TopologySpreadConstraints {
		if !strings.Contains(complaint, "topology spread") || constraint.WhenUnsatisfiable != corev1.DoNotSchedule || constraint.LabelSelector == nil ||
			!rollout.Selects(constraint.LabelSelector, holder.Labels) || slices.Contains(constraint.MatchLabelKeys, appsv1.DefaultDeploymentUniqueLabelKey) {
			continue
		}
		held := holding{what: "its slot in the topology spread by " + constraint.TopologyKey}
		if len(in.OldPods()) > 1 && !equality.Semantic.DeepEqual(waiter.Spec.TopologySpreadConstraints, holder.Spec.TopologySpreadConstraints) {
			held.doubt = "The old pods were placed under another topology spread, so one slot may not be enough."
		}
		return held, true
	}
	return holding{}, false
}

func heldDevice(waiter, holder rollout.Pod) (holding, bool) {
	if len(waiter.Spec.ResourceClaims) == 0 || len(holder.Spec.ResourceClaims) == 0 || !waiter.LacksADevice() {
		return holding{}, false
	}
	held := holding{what: "the device of ResourceClaim " + holder.Spec.ResourceClaims[0].Name, contested: true}
	if !equality.Semantic.DeepEqual(waiter.Spec.ResourceClaims, holder.Spec.ResourceClaims) {
		held.doubt = "The new pod's ResourceClaims differ from the old one's, so it may ask for a device that does not exist."
	}
	return held, true
}

// roomWouldBeTaken vetoes freeing room or a device that another pending pod could get first. Neither revision would then have a node.
func (in Input) roomWouldBeTaken(waiter, holder rollout.Pod) *Veto {
	veto := &Veto{Reason: v1alpha1.BlockNoWayBack, Next: "Add capacity", Waivable: true}
	if !in.Evidence.UnscheduledKnown {
		veto.Advice = "The cluster's pending pods could not all be read, and one of them might take the room. Check that none would, or add capacity."
		return veto
	}
	for _, pod := range in.Evidence.Unscheduled {
		rival := rollout.Pod{Pod: pod}
		own := slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return slices.Contains(in.Workload.PodOwners(), owner.UID) })
		if !own && competesWith(rival, waiter) &&
			slices.ContainsFunc(in.ActivePodsOf(holder.Revision), func(old rollout.Pod) bool { return in.wouldDisplace(rival, waiter, old) }) {
			veto.Advice = "Another pending pod could take the room that the old pod leaves, and then neither revision would run. Add capacity, or remove that pod."
			if rival.Namespace == waiter.Namespace { // The names in other namespaces are not for this guard's readers.
				veto.Advice += fmt.Sprintf(" It is %s.", rival.Name)
			}
			return veto
		}
	}
	return nil
}

// competesWith reports whether a pod waits for room, and could keep it against the waiter.
func competesWith(rival, waiter rollout.Pod) bool {
	preempted := ptr.Deref(rival.Spec.Priority, 0) < ptr.Deref(waiter.Spec.Priority, 0) && ptr.Deref(waiter.Spec.PreemptionPolicy, "") != corev1.PreemptNever
	return rival.Active() && (rival.LacksADevice() && waiter.LacksADevice() || lacking(rival) != nil && !preempted)
}

func (in Input) wouldDisplace(rival, waiter, old rollout.Pod) bool {
	node := in.evidenceNode(old)
	return (node == nil || rollout.NodeRefusal(node, rival) == "") && in.fitsInPlaceOf(old, lacking(rival), rival) &&
		(rival.LacksADevice() && waiter.LacksADevice() || !in.fitsInPlaceOf(old, lacking(waiter), rival, waiter))
}
