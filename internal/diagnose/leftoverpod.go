package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/cause"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// leftoverPodDetector finds an ended or surplus pod that blocks the workload's controller.
func leftoverPodDetector() Detector {
	return Detector{
		Type: v1alpha1.FindingLeftoverPod, Kinds: []v1alpha1.WorkloadKind{v1alpha1.KindDeployment, v1alpha1.KindStatefulSet},
		AboutRollout: true, WithoutTarget: true, Detect: Input.leftoverPod,
	}
}

func (in Input) leftoverPod() []Finding {
	if in.Deployment() != nil {
		return in.endedPodBeforeRecreate()
	}
	gap := in.Workload.Gap(in.Pods)
	since, long := in.shortFor()
	if len(gap.Surplus) == 0 || !long {
		return nil
	}
	highest := gap.Surplus[0]
	for _, pod := range in.PodsWhere(rollout.Pod.Terminating) {
		since = rollout.Latest(since, pod.DeletionTimestamp.Time)
	}
	var summary, why string
	switch refusal := in.workloadEvent(rollout.WithReason("FailedCreate")); {
	case !in.Clock.Reached(since.Add(in.Policy.StuckAfter)):
		return nil
	case gap.Missing > 0 && refusal != nil && strings.Contains(refusal.Message, "exceeded quota"):
		summary = fmt.Sprintf("Surplus pod %s holds the quota that missing pod %s needs.", highest.Name, gap.MissingNames[0])
		why = "OrderedReady scales down only once the lower pods exist, and the API server says " + cause.Quote(refusal.Message) + "."
	case gap.Missing == 0 && len(in.Workload.AwaitedPods(in.Pods, in.Clock)) == 0 && !highest.Ready() && !in.StatefulSet().Parallel():
		summary = fmt.Sprintf("The scale-down of StatefulSet %s waits for surplus pod %s, which is not Ready.", in.Workload.GetName(), highest.Name)
		why = "OrderedReady does not remove a surplus pod that is not Ready while a lower one is not Ready either."
	default:
		return nil
	}
	return []Finding{leftover(highest, since, summary, v1alpha1.CauseSurplusPod, why)}
}

// endedPodBeforeRecreate finds what stalls the Recreate strategy before Kubernetes 1.37: the controller
// is not told that the last running old pod has gone while an ended one exists.
func (in Input) endedPodBeforeRecreate() []Finding {
	deployment := in.Deployment()
	ended, found := in.FindPod(func(pod rollout.Pod) bool { return pod.Revision != deployment.TargetRevision() && !pod.Terminating() })
	if !found || deployment.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType || deployment.Spec.Paused || rollout.WantedPods(deployment.New) > 0 ||
		slices.ContainsFunc(in.Pods, func(pod rollout.Pod) bool { return !pod.Finished() }) {
		return nil
	}
	since, stalled := in.stalled()
	if !stalled {
		return nil
	}
	return []Finding{leftover(ended, since,
		fmt.Sprintf("Nothing runs, and the Recreate strategy waits behind pod %s, which has ended (%.64s).", ended.Name, ended.EndReason()),
		v1alpha1.CauseEndedPod, "The Deployment controller starts the new pods only once every old one is gone.")}
}

func leftover(pod rollout.Pod, since time.Time, summary string, reason v1alpha1.CauseReason, why string) Finding {
	return Finding{
		Conclusive: true, Pod: pod, Since: since, Summary: summary, Blockers: noRemedy(),
		Cause: cause.New(reason, "Pod/"+pod.Name, "Delete "+pod.Name, why, fmt.Sprintf("Run `kubectl delete -n %s pod %s`.", pod.Namespace, pod.Name)),
	}
}
