package plan

import (
	"fmt"
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
)

func (b *background) fencePods(verdicts []gate.Verdict) {
	split := func(v gate.Verdict) bool { return v.Remedy.Kind == diagnose.FencePod }
	before := b.Guard.Status.FencedPods
	for i := range before {
		fence := before[i]
		j := slices.IndexFunc(verdicts, func(v gate.Verdict) bool { return split(v) && v.Pod.UID == fence.PodUID })
		if j < 0 {
			outcome, message := b.endOfSplit(fence)
			b.end(fence.Intent, outcome, message)
		} else if veto := b.Recheck(verdicts[j], fence.Intent).Veto; veto != nil {
			b.end(fence.Intent, v1alpha1.OutcomeCancelled, fmt.Sprintf("The fence on pod %s was lifted because of %s. %s", fence.Pod, veto.Reason, veto.Advice))
		} else {
			b.keepFenced(&verdicts[j], fence)
		}
	}
	for i := range verdicts {
		if v := &verdicts[i]; split(*v) && v.Due() && len(b.FencedPods) < v1alpha1.MaxFencedPods {
			b.keepFenced(v, v1alpha1.PodFence{Intent: b.begin(v), SuccessorLock: v.Lock.LockReference})
		}
	}
}

func (b *background) keepFenced(v *gate.Verdict, fence v1alpha1.PodFence) {
	b.FencedPods = append(b.FencedPods, fence)
	if spec := b.Guard.PodFence(fence.Pod, fence.PodUID); b.Fencing.Exists(spec) {
		markActive(v, fence.Intent, "Wait for "+fence.Pod+" to go", "A RolloutFence denies the old pod's API writes until it is gone, or the new one fails.")
	} else {
		markActive(v, fence.Intent, "Fence "+fence.Pod, "The guardian is creating a RolloutFence for the old pod. If this lasts, read the guardian's log.")
	}
}

func (b *background) endOfSplit(fence v1alpha1.PodFence) (v1alpha1.Outcome, string) {
	if pod, present := b.PodWithUID(fence.PodUID); present && !pod.Finished() {
		return v1alpha1.OutcomeCancelled, fmt.Sprintf("The fence on pod %s was lifted because no newer pod is the leader any more.", fence.Pod)
	}
	return v1alpha1.OutcomeSucceeded, fmt.Sprintf("Pod %s was fenced until it ended.", fence.Pod)
}
