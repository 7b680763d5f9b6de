package plan

import (
	"fmt"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// judgeFailingRevision explains why no remedy applies: the pod would come back as it is.
func (p planner) judgeFailingRevision(finding diagnose.Finding) Verdict {
	workload := p.Snapshot.Workload()
	veto := &Veto{
		Reason: v1alpha1.BlockSameRevision,
		Advice: "Its replacement would be the same. Read the pod's Events and logs, then fix the template or what the pod depends on.",
		Next:   "Fix the template",
	}
	switch {
	case finding.Pod.NodeUnreachable:
		veto = nodeUnreachable(finding.Pod)
	case finding.Health.State == rollout.Unready:
		veto.Next = "Read the pod's logs"
		if set := p.Snapshot.StatefulSet; set != nil && !set.Parallel() && len(p.Snapshot.Pods) < set.Replicas() {
			veto.Advice += " If it waits for a quorum, note that OrderedReady creates its peers only once it is Ready: " +
				"use a readiness probe that needs no peers. Or use podManagementPolicy Parallel, which cannot be changed in place: " +
				fmt.Sprintf("run `kubectl delete -n %s statefulset %s --cascade=orphan`, which keeps the pods, and create it again.", set.Namespace, set.Name)
		}
	case workload.CurrentRevision() != workload.TargetRevision():
		veto.Reason = v1alpha1.BlockNewRevisionBroken
		veto.Advice = "Its replacement would fail in the same way. Read the pod's Events and logs, then fix or revert the template."
	}
	return Verdict{Finding: finding, Action: v1alpha1.ActionReport, Vetoes: standing(veto)}
}
