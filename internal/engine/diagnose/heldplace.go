package diagnose

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file finds what an old pod holds that keeps a new pod from being scheduled.

// heldFromUnscheduled finds an old pod whose removal would let the scheduler place a new pod.
func (in Input) heldFromUnscheduled(waiter rollout.Pod, old []rollout.Pod) (holding, bool) {
	if held, found := in.holdingAgainst(waiter, in.Clock.Health(waiter), old); found {
		return held, true
	}
	for _, holder := range old {
		if node := in.evidenceNode(holder); node != nil && rollout.NodeRefusal(node, waiter) != "" {
			continue // The new pod could not run on this old pod's node anyway.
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

func (in Input) fitsInPlaceOfAny(waiter rollout.Pod, revision string) bool {
	return !slices.ContainsFunc(in.ActivePodsOf(revision), func(old rollout.Pod) bool { return !in.FitsInPlaceOf(old, waiter.Lacking(), waiter) })
}

// heldRoom finds CPU or memory that a node would have only without an old pod. It checks the node, since the scheduler's message may be about another.
func (in Input) heldRoom(waiter, holder rollout.Pod) (holding, bool) {
	resources, free := waiter.Lacking(), in.Evidence.Free[holder.Spec.NodeName]
	fitsBeside := free != nil && !slices.ContainsFunc(resources, func(name corev1.ResourceName) bool {
		wanted := waiter.Requests()[name]
		return wanted.Cmp(free[name]) > 0
	})
	names := make([]string, len(resources))
	for i, name := range resources {
		names[i] = string(name)
	}
	held := holding{what: "a share of the " + strings.Join(names, " and ") + " on node " + holder.Spec.NodeName, contested: true}
	if !samePlacementRules(waiter, holder) {
		held.doubt = otherPlacement
	}
	return held, resources != nil && !fitsBeside && in.FitsInPlaceOf(holder, resources, waiter)
}

const otherPlacement = "The new pod has other claims, pod affinity or topology spread than the old one, which the scheduler checks only once there is room."

// otherNeeds says what else could keep a pod off a holder's node, or returns "". For each node the scheduler reports
// only the first check that fails.
func (in Input) otherNeeds(waiter, holder rollout.Pod) string {
	ports, resources := holder.HostPorts(), slices.Collect(maps.Keys(waiter.Requests()))
	switch {
	case !in.Read.Has(rollout.InputEvidence):
		return ""
	case slices.ContainsFunc(waiter.HostPorts(), func(port string) bool { return !slices.Contains(ports, port) }):
		return "The new pod also needs a host port that the old one does not have, and another pod may hold that."
	case !in.FitsInPlaceOf(holder, resources, waiter):
		return "The node may not have room for what the new pod requests, even without the old pod."
	case !samePlacementRules(waiter, holder):
		return otherPlacement
	default:
		return ""
	}
}

func samePlacementRules(a, b rollout.Pod) bool {
	rules := func(pod rollout.Pod) corev1.PodSpec {
		affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
		affinity.NodeAffinity = nil
		return corev1.PodSpec{Affinity: &affinity, TopologySpreadConstraints: pod.Spec.TopologySpreadConstraints, ResourceClaims: pod.Spec.ResourceClaims}
	}
	return slices.Equal(a.ClaimNames(), b.ClaimNames()) && equality.Semantic.DeepEqual(rules(a), rules(b))
}

// heldSpreadSlot finds a DoNotSchedule topology spread constraint that counts an old pod against a new pod.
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
