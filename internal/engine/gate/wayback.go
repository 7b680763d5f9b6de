package gate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/cause"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file checks whether a serving pod could come back after it is removed.

// noWayBack vetoes a handover that retires a serving pod, unless the pod's revision could start again as it did before.
// A Deployment's successor must be able to get a pod too.
func (g Gate) noWayBack(pods []rollout.Pod, handover bool) *diagnose.Veto {
	serving := g.servingOldPods(pods)
	if remedy := g.Guard.Status.Remedy; len(serving) > 0 && remedy.IsRecreate() && remedy.Preparing() && remedy.Handover.Lock != nil {
		// Judge the write that retires a standby by all the old pods, as the verdict does. If the two disagreed, the remedy would start and stop for ever.
		serving = g.servingOldPods(g.OldPods())
	}
	var advice string
	switch { // MissingInputs holds the effect back until the inputs are read.
	case len(serving) == 0 || !g.Read.Has(rollout.InputConfig):
	case g.Deployment() != nil && g.Read.Has(rollout.InputPrerequisites):
		advice = g.whyNoWayBack(serving)
	case g.Deployment() == nil && handover:
		advice = g.changedInput(serving[0], serving)
	}
	if advice == "" {
		return nil
	}
	g.Clock.WakeAt(g.Clock.Now().Add(LookAgain))
	return &diagnose.Veto{
		Reason:   v1alpha1.VetoNoWayBack,
		Advice:   advice + " Retiring the old pod could leave none that works, so check that first.",
		Next:     "Check the way back",
		Waivable: true,
	}
}

// LookAgain is how often the way back is checked again, because most of what it depends on is not watched.
const LookAgain = 15 * time.Second

// servingOldPods picks the pods of old revisions that serve. Until a remedy has retired its holder, any pod that has
// worked counts, because it may recover from whatever keeps it from being Ready.
func (g Gate) servingOldPods(pods []rollout.Pod) []rollout.Pod {
	deployment, remedy := g.Deployment(), g.Guard.Status.Remedy
	if g.Workload == nil || g.Workload.TargetRevision() == "" {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(pods), func(pod rollout.Pod) bool {
		if pod.NodeUnreachable || pod.Revision == g.Workload.TargetRevision() || deployment != nil && deployment.PodIsFrozen(pod) {
			return true
		}
		mayRecover := (remedy == nil || remedy.Preparing()) && pod.Active() && pod.HasWorked(g.Clock.Now())
		return !pod.Ready() && !mayRecover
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
		return fmt.Sprintf("Old revision %s would not be able to start again: %s.", fallback.Name, reason)
	}
	if remedy := g.Guard.Status.Remedy; remedy != nil && !remedy.Preparing() {
		return "" // The other checks only raise doubts, and the outage has already begun.
	}
	if g.DryRunRefusal != "" {
		return fmt.Sprintf("A dry run of the remedy and its undo was refused: %.600s.", cause.Masked(g.DryRunRefusal))
	}
	return cmp.Or(g.changedInput(rollout.TemplatePod(fallback), serving), editedInPlace(serving), g.uncheckedReference(fallback),
		g.dueToBePruned(fallback), g.unrehearsedNeed(fallback), g.unrehearsedField(fallback), g.changedLimits(fallback, serving),
		g.lostService(fallback), g.rival(serving), g.changedAdmission(fallback, serving[0]),
		g.migratedData(fallback, serving[0]), g.unansweredGate(serving[0]), g.noQuotaForLock(), g.finalizer(serving), g.oneOffWork(fallback),
		g.unprovenPlacement(fallback, serving[0]), g.newServiceLink(fallback, serving[0]), g.failingDependency(fallback, serving[0]), g.unseenInput(fallback))
}

// finalizer names a finalizer that could keep a retired pod, or its lock, from ever going. Otherwise it returns "".
func (g Gate) finalizer(serving []rollout.Pod) string {
	for _, pod := range slices.Concat(serving, g.TargetPods()) {
		if len(pod.Finalizers) > 0 {
			return fmt.Sprintf("Pod %s has the finalizer %.316s. If nothing removes that, the pod keeps what it holds for good.", pod.Name, pod.Finalizers[0])
		}
	}
	for _, finding := range g.Findings {
		if finding.HandsOverLock() && finding.Lock.ForLife() && finding.Lock.HasFinalizers {
			return fmt.Sprintf("%s has a finalizer. If nothing removes that, the lock outlives its pod.", finding.Lock)
		}
	}
	return ""
}

// WhyNoPod says why a ReplicaSet could not start a pod once the leaving pods have gone, or returns
// "". With needsNode, the pod must run on the leaving pods' nodes.
func (g Gate) WhyNoPod(set *appsv1.ReplicaSet, leaving []rollout.Pod, needsNode bool) string {
	return cause.Masked(cmp.Or(g.AdmissionRefusal(set), g.MissingReference(set), g.noNode(set, leaving, needsNode), g.noQuota(set, leaving)))
}

// noNode says why no node would take a ReplicaSet's next pod, or returns "".
func (g Gate) noNode(set *appsv1.ReplicaSet, leaving []rollout.Pod, needsNode bool) string {
	next, nodes := g.NextPod(set), g.Prerequisites.Nodes
	hosts := func(pods []rollout.Pod) []*corev1.Node {
		return slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool {
			return !slices.ContainsFunc(pods, func(pod rollout.Pod) bool { return pod.Spec.NodeName == node.Name })
		})
	}
	refuses := func(node *corev1.Node) bool { return g.Prerequisites.NodeRefusal(node, next) != "" }
	takes := func(node *corev1.Node) bool { return !refuses(node) }
	switch {
	case needsNode:
		// The ReplicaSet chooses which pod goes, so every leaving pod's node must accept the next pod.
		nodes = hosts(leaving)
	case len(next.ClaimNames()) > 0 && len(hosts(g.Pods)) > 0:
		// The volume may be reachable only from the nodes that the workload already uses.
		if nodes = hosts(g.Pods); slices.ContainsFunc(nodes, takes) {
			return ""
		}
	case slices.ContainsFunc(nodes, takes):
		return ""
	}
	if i := slices.IndexFunc(nodes, refuses); i >= 0 {
		return fmt.Sprintf("node %s %s", nodes[i].Name, g.Prerequisites.NodeRefusal(nodes[i], next))
	}
	return ""
}

// Fallback returns the revision that an undo would bring back. That is the fallback of the remedy in
// flight, else the last revision known to have worked, else the old revision with the most Ready
// pods. In a tie it prefers the holder's revision.
func (g Gate) Fallback(holder string) string {
	deployment, status := g.Deployment(), &g.Guard.Status
	if remedy := status.Remedy; remedy.IsRecreate() {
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
