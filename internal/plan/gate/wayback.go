package gate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// noWayBack vetoes retiring a Deployment's Ready old pod, unless both its successor and, for an
// undo, the old revision could get a pod afterwards.
func (g Gate) noWayBack(pods []rollout.Pod) *diagnose.Veto {
	serving := g.servingOldPods(pods)
	if len(serving) == 0 || !g.Read.Has(rollout.InputPrerequisites) { // MissingInputs holds the effect back until they are read.
		return nil
	}
	advice := g.whyNoWayBack(serving)
	if advice == "" {
		return nil
	}
	const lookAgain = 15 * time.Second // Most of the causes are not watched.
	g.Clock.WakeAt(g.Clock.Now().Add(lookAgain))
	return &diagnose.Veto{
		Reason:   v1alpha1.BlockNoWayBack,
		Advice:   advice + " Retiring the old pod could leave none that works, so remove that cause first.",
		Next:     "Restore the way back",
		Waivable: true,
	}
}

// servingOldPods picks the Ready pods of a Deployment's old revisions. Until a remedy has started, a pod
// also counts for stuckAfter once it is no longer Ready, so that one failed probe does not lift the veto.
func (g Gate) servingOldPods(pods []rollout.Pod) []rollout.Pod {
	deployment := g.Deployment()
	if deployment == nil || deployment.New == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(pods), func(pod rollout.Pod) bool {
		if pod.NodeUnreachable || pod.Revision == deployment.TargetRevision() || deployment.PodIsFrozen(pod) {
			return true
		}
		mayRecover := g.Guard.Status.Remedy == nil && pod.Active() && pod.WasEverReady()
		return !pod.Ready() && (!mayRecover || g.Clock.Reached(pod.ReadinessSince().Add(g.Policy.StuckAfter)))
	})
}

func (g Gate) whyNoWayBack(serving []rollout.Pod) string {
	deployment := g.Deployment()
	fallback := deployment.Set(g.Fallback(serving[0].Revision))
	if fallback == nil {
		return "The ReplicaSet of the last revision that worked is gone."
	}
	needsNode := slices.ContainsFunc(g.Findings, func(finding diagnose.Finding) bool { return finding.NeedsNode })
	if reason := g.WhyNoPod(deployment.New, serving, needsNode); reason != "" {
		return fmt.Sprintf("New revision %s could not start another pod: %s.", deployment.New.Name, reason)
	}
	if reason := g.WhyNoPod(fallback, serving, needsNode); reason != "" {
		return fmt.Sprintf("Old revision %s could not be brought back: %s.", fallback.Name, reason)
	}
	if unchecked, found := uncheckedReference(fallback, deployment.New); found {
		return fmt.Sprintf("Old revision %s needs %s. The new one does not, and the guardian may not read it to see that it still exists.", fallback.Name, unchecked)
	}
	if g.DryRunRefusal != "" {
		return fmt.Sprintf("A dry run of the remedy and its undo was refused: %.600s.", g.DryRunRefusal)
	}
	return ""
}

// uncheckedReference finds something that only the old template names, and that cannot be looked
// up. An upgrade that stops using a generated Secret usually prunes it too.
func uncheckedReference(old, target *appsv1.ReplicaSet) (rollout.Reference, bool) {
	inUse := rollout.References(&target.Spec.Template.Spec)
	for _, reference := range rollout.References(&old.Spec.Template.Spec) {
		if !reference.Readable() && !slices.Contains(inUse, reference) {
			return reference, true
		}
	}
	return rollout.Reference{}, false
}

// WhyNoPod says why a ReplicaSet could not start a pod once some others have gone, or returns "".
// With needsNode, it would have to run where they do.
func (g Gate) WhyNoPod(set *appsv1.ReplicaSet, leaving []rollout.Pod, needsNode bool) string {
	return cmp.Or(g.AdmissionRefusal(set), g.MissingReference(set), g.noNode(set, leaving, needsNode))
}

// noNode says why no node would take a ReplicaSet's next pod, or returns "".
func (g Gate) noNode(set *appsv1.ReplicaSet, leaving []rollout.Pod, needsNode bool) string {
	next, nodes := g.NextPod(set), g.Prerequisites.Nodes
	hosts := func(pods []rollout.Pod) []*corev1.Node {
		return slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool {
			return !slices.ContainsFunc(pods, func(pod rollout.Pod) bool { return pod.Spec.NodeName == node.Name })
		})
	}
	refuses := func(node *corev1.Node) bool { return rollout.NodeRefusal(node, next) != "" }
	takes := func(node *corev1.Node) bool { return !refuses(node) }
	switch {
	case needsNode:
		// The ReplicaSet chooses which pod goes, so each of their nodes must do.
		nodes = hosts(leaving)
	case len(next.ClaimNames()) > 0 && len(hosts(g.Pods)) > 0:
		// A volume may be out of any other node's reach.
		if nodes = hosts(g.Pods); slices.ContainsFunc(nodes, takes) {
			return ""
		}
	case slices.ContainsFunc(nodes, takes):
		return ""
	}
	if i := slices.IndexFunc(nodes, refuses); i >= 0 {
		return fmt.Sprintf("node %s %s", nodes[i].Name, rollout.NodeRefusal(nodes[i], next))
	}
	return ""
}

// Fallback returns the revision that an undo would bring back: that of the remedy in flight, else the
// last one known to have worked, else the old one with the most Ready pods. Among equals it
// prefers the holder's.
func (g Gate) Fallback(holder string) string {
	deployment, status := g.Deployment(), &g.Guard.Status
	if remedy := status.Remedy; remedy != nil && remedy.Handover != nil && remedy.Action == v1alpha1.ActionRecreate {
		return remedy.Handover.Fallback
	}
	if last := status.LastWorkingRevision; last != deployment.TargetRevision() && deployment.Set(last) != nil && !g.Superseded(last) {
		return last
	}
	best := holder
	for _, set := range deployment.Old {
		if g.ReadyPodsOf(set.Name) > g.ReadyPodsOf(best) {
			best = set.Name
		}
	}
	return best
}

// Superseded reports whether a pod of another revision has stayed Ready for verifyTimeout.
func (g Gate) Superseded(revision string) bool {
	return slices.ContainsFunc(g.Pods, func(pod rollout.Pod) bool {
		return pod.Revision != revision && pod.SteadyFor(g.Policy.VerifyTimeout, time.Time{}, g.Clock)
	})
}
