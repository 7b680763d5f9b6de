package plan

import (
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Recreate scales old ReplicaSets down, which sticks: a rolling update never grows them again.
// Deleting an old pod would not do, since its replacement wins the race for the lock.

// recreateVetoes apply to every Recreate. staying are the pods that go on serving meanwhile.
func (p planner) recreateVetoes(leaving, staying []rollout.Pod) []Veto {
	serving := slices.DeleteFunc(slices.Clone(leaving), func(pod rollout.Pod) bool { return !pod.Ready() })
	return standing(
		firstOf(leaving, nodeUnreachable), p.workloadPaused(), p.lastWebhookBackend(leaving, staying), p.disruptionBudget(serving, ""))
}

// noticeRetirement moves a Recreate on once the holder is going. That may also be somebody else's
// doing, such as a drain. The successor then takes over anyway, and needs the same verification.
func (p planner) noticeRetirement(remedy *v1alpha1.Remedy) {
	if remedy.Action != v1alpha1.ActionRecreate || !preparing(remedy) {
		return
	}
	deployment, turn := p.Snapshot.Deployment, remedy.Handover.Turn
	holder, present := p.Snapshot.PodWithUID(remedy.PodUID)
	switch {
	case turn != nil && turn.ReplicaSet != "" && replicasOf(deployment.Set(turn.ReplicaSet)) <= turn.Replicas,
		remedy.Handover.Lock != nil && remedy.Step == v1alpha1.StepRetireHolder && replicasOf(deployment.Set(remedy.Evidence.PodRevision)) == 0:
		p.enter(remedy, v1alpha1.StepAwaitRelease, p.shutdownTimeout())
	case turn == nil && (!present || !holder.Active()):
		p.beginRetiringFailed(remedy)
	}
}

// retireReplicaSets takes the holder's set last, or a standby of an abandoned revision would
// inherit the lock.
func (p planner) retireReplicaSets(remedy *v1alpha1.Remedy, verdicts []Verdict) transition {
	deployment := p.Snapshot.Deployment
	holders := deployment.Set(remedy.Evidence.PodRevision)
	if _, halt := p.clearance(remedy, verdicts); halt != nil {
		return *halt
	}
	for _, set := range deployment.Old {
		if set != holders && rollout.WantedPods(set) > 0 {
			return p.apply(remedy, firstEffect(p.keepFallback(remedy.Handover.Fallback), scaleDown(set, 0, p.Snapshot.OldPods())))
		}
	}
	if _, lingering := p.Snapshot.FindPod(func(pod rollout.Pod) bool {
		return pod.Revision != holders.Name && pod.Revision != deployment.TargetRevision() && !pod.Finished()
	}); lingering {
		return transition{remedy: remedy}
	}
	if remedy.Step != v1alpha1.StepRetireHolder {
		p.enter(remedy, v1alpha1.StepRetireHolder, stepTimeout)
	}
	return p.apply(remedy, firstEffect(p.keepFallback(remedy.Handover.Fallback), scaleDown(holders, 0, p.Snapshot.OldPods())))
}

// scaleDown makes up for scaling's disregard of PodDisruptionBudgets.
func scaleDown(set *appsv1.ReplicaSet, replicas int32, mayGo []rollout.Pod) Effect {
	effect := ScaleDown{ReplicaSet: pin(set), Replicas: replicas}
	for _, pod := range mayGo {
		if pod.Ready() {
			effect.IfEvictable = append(effect.IfEvictable, pin(pod))
		}
	}
	return effect
}

// retryCreation cuts short the back-off of a ReplicaSet that a quota has been refusing, which
// grows to a quarter of an hour.
func (p planner) retryCreation(revision string) Effect {
	if p.Snapshot.Deployment == nil {
		return nil
	}
	set := p.Snapshot.Deployment.Set(revision)
	if set == nil || rollout.CreationFailure(set) == nil {
		return nil
	}
	last, err := time.Parse(time.RFC3339, set.Annotations[v1alpha1.AnnotationRetry])
	if err == nil && !last.After(p.Now) && !p.clock.Reached(last.Add(retryInterval)) {
		return nil
	}
	return RetryCreation{ReplicaSet: pin(set), Stamp: p.stamp()}
}

func replicasOf(set *appsv1.ReplicaSet) int32 {
	if set == nil {
		return 0
	}
	return rollout.WantedPods(set)
}

func bounded(n int) int32 { return int32(min(n, math.MaxInt32)) } //nolint:gosec // It is a count.
