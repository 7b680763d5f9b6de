package plan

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
func (p planner) noWayBack(pods []rollout.Pod) *Veto {
	deployment := p.Snapshot.Deployment
	if deployment == nil || deployment.New == nil || p.Snapshot.Prerequisites == nil {
		return nil
	}
	serving := slices.DeleteFunc(slices.Clone(pods), func(pod rollout.Pod) bool {
		return !pod.Ready() || pod.NodeUnreachable || pod.Revision == deployment.TargetRevision() || p.frozen(pod)
	})
	if len(serving) == 0 {
		return nil
	}
	advice := p.whyNoWayBack(serving)
	if advice == "" {
		return nil
	}
	const lookAgain = 15 * time.Second // Most of the causes are not watched.
	p.clock.WakeAt(p.Now.Add(lookAgain))
	return &Veto{
		Reason:   v1alpha1.BlockNoWayBack,
		Advice:   advice + " Retiring the old pod could leave none that works, so remove that cause first.",
		Next:     "Restore the way back",
		Waivable: true,
	}
}

func (p planner) whyNoWayBack(serving []rollout.Pod) string {
	deployment := p.Snapshot.Deployment
	fallback := deployment.Set(p.fallback(serving[0].Revision))
	if fallback == nil {
		return "The ReplicaSet of the last revision that worked is gone."
	}
	if reason := cmp.Or(p.admissionRefusal(deployment.New), p.missingReference(deployment.New), p.noNode(deployment.New, serving)); reason != "" {
		return fmt.Sprintf("New revision %s could not start another pod: %s.", deployment.New.Name, reason)
	}
	if reason := cmp.Or(p.admissionRefusal(fallback), p.missingReference(fallback), p.noNode(fallback, serving)); reason != "" {
		return fmt.Sprintf("Old revision %s could not be brought back: %s.", fallback.Name, reason)
	}
	if unchecked, found := uncheckedReference(fallback, deployment.New); found {
		return fmt.Sprintf("Old revision %s needs %s. The new one does not, and the guardian may not read it to see that it still exists.", fallback.Name, unchecked)
	}
	if p.DryRunRefusal != "" {
		return fmt.Sprintf("A dry run of the remedy and its undo was refused: %.600s.", p.DryRunRefusal)
	}
	return ""
}

// admissionRefusal says why a ReplicaSet's next pod is known to be refused, or returns "".
func (p planner) admissionRefusal(set *appsv1.ReplicaSet) string {
	if set == nil {
		return ""
	}
	if refusal := rollout.CreationRefusal(set); refusal != "" {
		return fmt.Sprintf("the API server refuses its pods (%.600s)", refusal)
	}
	if p.Snapshot.Prerequisites == nil {
		return ""
	}
	return p.Snapshot.Prerequisites.PodSecurityRefusal(p.Snapshot.NextPod(set))
}

func (p planner) missingReference(set *appsv1.ReplicaSet) string {
	for _, reference := range rollout.References(&set.Spec.Template.Spec) {
		if p.Snapshot.Prerequisites.Missing[reference] {
			return reference.String() + " is gone"
		}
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

// noNode says why no node would take a ReplicaSet's next pod, or returns "".
func (p planner) noNode(set *appsv1.ReplicaSet, serving []rollout.Pod) string {
	next, nodes := p.Snapshot.NextPod(set), p.Snapshot.Prerequisites.Nodes
	hosts := func(pods []rollout.Pod) []*corev1.Node {
		return slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool {
			return !slices.ContainsFunc(pods, func(pod rollout.Pod) bool { return pod.Spec.NodeName == node.Name })
		})
	}
	refuses := func(node *corev1.Node) bool { return rollout.NodeRefusal(node, next) != "" }
	takes := func(node *corev1.Node) bool { return !refuses(node) }
	switch {
	case slices.ContainsFunc(p.Findings, func(finding diagnose.Finding) bool { return finding.NeedsNode }):
		// The ReplicaSet chooses which pod goes, so each of their nodes must do.
		nodes = hosts(serving)
	case len(next.ClaimNames()) > 0 && len(hosts(p.Snapshot.Pods)) > 0:
		// A volume may be out of any other node's reach.
		if nodes = hosts(p.Snapshot.Pods); slices.ContainsFunc(nodes, takes) {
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

// DryRuns returns the writes of a Recreate and its undo, if one could start now or on approval.
// The caller sends each as a dry run, and decides again with any refusal in Input.DryRunRefusal.
func DryRuns(in Input, decision Decision) []Effect {
	i := slices.IndexFunc(decision.Verdicts, func(v Verdict) bool {
		return v.Action == v1alpha1.ActionRecreate && v.LockEvidence != diagnose.Retaken && (v.Allowed() || v.Approvable())
	})
	if i < 0 || in.Guard.Status.Remedy != nil {
		return nil
	}
	p, v, deployment := newPlanner(in), decision.Verdicts[i], in.Snapshot.Deployment
	holder, fallback := deployment.Set(v.Pod.Revision), deployment.Set(p.fallback(v.Pod.Revision))
	effects := []Effect{
		ScaleDown{ReplicaSet: pin(holder)},
		Rescale{ReplicaSet: pin(fallback), Replicas: bounded(deployment.MinAvailable()), Desired: bounded(deployment.Replicas())},
		addUndoFinalizer(deployment.New),
		DeleteReplicaSet{ReplicaSet: pin(deployment.New)},
	}
	if detach := p.keepFallback(fallback.Name); detach != nil {
		effects = append(effects, detach)
	}
	if waiter, found := p.waiter(v); found {
		effects = append(effects, DeletePod{Pod: pin(waiter)})
	}
	if v.Lock != nil && p.canFree(*v.Lock, v.Pod) {
		effects = append(effects, FreeLease{Lease: pinLock(*v.Lock)})
	}
	return effects
}
