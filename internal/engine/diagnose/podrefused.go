package diagnose

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/cause"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// podRefusedDetector finds pods that the API server refuses to create or delete, or that the kubelet
// rejects. No such pod exists for long, so the wait counts from when the workload stopped matching its spec.
func podRefusedDetector() Detector {
	return Detector{Type: v1alpha1.FindingPodRefused, Traits: Traits{AboutRollout: true, FailsRelease: true}, WithoutTarget: true, Detect: Input.podRefused}
}

func (in Input) podRefused() []Finding {
	since, long := in.shortFor()
	if !long {
		return in.refusedEarly()
	}
	target := in.Workload.Target()
	finding := Finding{Conclusive: true, Since: since, OwnVetoes: noRemedy()}
	if rejected, why := in.kubeletRejection(); rejected {
		finding.Summary, finding.Cause = fmt.Sprintf("Each new pod of %s fails before it starts.", target), why
		return []Finding{finding}
	}
	gap := in.Workload.Gap(in.Pods)
	switch refusal, deletion := in.creationRefusal(gap), in.workloadEvent(rollout.WithReason("FailedDelete")); {
	case refusal != "":
		refusal = rollout.WithoutCredentials(refusal, in.Workload.Template())
		finding.Summary, finding.Cause = fmt.Sprintf("%s cannot create a pod.", target), cause.OfRefusal(refusal, target.String())
	case in.Evidence.Namesake != nil && in.Evidence.Namesake.DeletionTimestamp == nil:
		name := in.Evidence.Namesake.Name
		finding.Summary = fmt.Sprintf("%s cannot create pod %s.", target, name)
		finding.Cause = cause.New(v1alpha1.CauseNameTaken, "Pod/"+name, "Remove the other "+name,
			fmt.Sprintf("A pod named %s already exists, which the StatefulSet does not control and cannot adopt.", name),
			fmt.Sprintf("Make its labels match the selector or, if it is not needed, run `kubectl delete -n %s pod %s`.", in.Workload.GetNamespace(), name))
	case deletion != nil && len(gap.Outdated)+len(gap.Surplus) > 0 && in.isStalled():
		finding.Summary = fmt.Sprintf("%s cannot delete a pod.", target)
		finding.Cause = cause.New(v1alpha1.CauseDeletionRefused, target.String(), "Allow the deletion",
			"The API server refuses: "+cause.Quote(deletion.Message)+".", "Remove that reason, and the controller tries again by itself.")
	default:
		return nil
	}
	return []Finding{finding}
}

func (in Input) isStalled() bool {
	_, stalled := in.stalled()
	return stalled
}

// creationRefusal returns why a missing pod could not be created, or "". A full quota that only slows a
// rollout down does not count.
func (in Input) creationRefusal(gap rollout.Gap) string {
	if gap.Missing == 0 && (in.DaemonSet() == nil || in.Workload.HasStatus()) || !in.isStalled() {
		return ""
	}
	if deployment := in.Deployment(); deployment != nil {
		for _, set := range slices.Backward(deployment.Sets()) {
			if failure := rollout.CreationFailure(set); failure != nil {
				// Prefer the latest Event, because the condition keeps its first message even if the reason changes.
				return cmp.Or(in.Evidence.LastEvent(set, rollout.WithReason("FailedCreate")), &corev1.Event{Message: failure.Message}).Message
			}
		}
		return ""
	}
	if last := in.workloadEvent(rollout.WithReason("FailedCreate", "SuccessfulCreate")); last != nil && last.Reason == "FailedCreate" &&
		len(in.Workload.AwaitedPods(in.Pods, in.Clock)) == 0 {
		return last.Message
	}
	return ""
}

// kubeletRejection reports whether the kubelet has rejected the newest pod that it was given. The
// controller creates another pod at once, so a review can fall between two rejections.
func (in Input) kubeletRejection() (rejected bool, why *v1alpha1.Cause) {
	const timeToRefuse = 10 * time.Second
	var refused, accepted time.Time
	for _, pod := range in.Pods {
		switch created := pod.CreationTimestamp.Time; {
		case pod.Revision != in.Workload.TargetRevision():
		case pod.Rejected() && !created.Before(refused):
			refused, why = created, cause.OfPod(in.Snapshot, withoutDeletion(pod), in.Clock.Now())
		case pod.Active() && (pod.Status.StartTime != nil || in.Clock.Reached(created.Add(timeToRefuse))):
			accepted = rollout.Latest(accepted, created)
		}
	}
	if why == nil {
		if in.creationRefusal(in.Workload.Gap(in.Pods)) != "" {
			return false, nil // No pod gets as far as the kubelet any more.
		}
		refused, why = in.rejectionInEvents()
	}
	if why != nil {
		return refused.After(accepted) && refused.Add(in.Policy.StuckAfter).After(in.short.Since.Time), why
	}
	// Fall back on the stored finding. A StatefulSet or DaemonSet deletes rejected pods, the cache has no Events, and a kubelet's Events may be late or lost.
	for _, stored := range in.Guard.Status.Findings {
		if stored.Type == v1alpha1.FindingPodRefused && stored.Cause != nil && stored.Cause.Reason == v1alpha1.CauseKubeletRejected {
			lasts := !in.Read.Has(rollout.InputEvidence) || in.Deployment() == nil && in.awaitsAKubelet()
			return lasts && !accepted.After(in.short.Since.Time), stored.Cause
		}
	}
	return false, nil
}

// awaitsAKubelet reports whether a pod is missing, or has not been taken by a kubelet yet.
func (in Input) awaitsAKubelet() bool {
	_, waiting := in.FindPod(func(pod rollout.Pod) bool { return pod.Active() && pod.Status.StartTime == nil })
	return waiting || in.Workload.Gap(in.Pods).Missing > 0
}

func withoutDeletion(pod rollout.Pod) rollout.Pod {
	pod.Pod = new(*pod.Pod)
	pod.DeletionTimestamp = nil
	return pod
}

// kubeletRefusals are the reasons of the kubelet's admission checks.
var kubeletRefusals = regexp.MustCompile(`^(OutOf.+|SysctlForbidden|AppArmor|NodeAffinity|NodeName|NodePorts|TaintToleration|Evicted|NodeShutdown|` +
	`UnexpectedAdmissionError|TopologyAffinityError|SMTAlignmentError|PodOS.+|.+NotSupported|PodFeatureUnsupported|InvalidNodeInfo)$`)

// rejectionInEvents finds the refusal of a pod that has since been deleted.
func (in Input) rejectionInEvents() (at time.Time, why *v1alpha1.Cause) {
	for i := range slices.Backward(in.Evidence.Events) {
		if event := &in.Evidence.Events[i]; event.InvolvedObject.Kind == "Pod" && kubeletRefusals.MatchString(event.Reason) && in.Deployment() == nil {
			return rollout.EventTime(event), cause.OfRejection(cmp.Or(event.Source.Host, event.ReportingInstance), event.Reason, event.Message)
		}
	}
	return time.Time{}, nil
}
