package recreate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/cause"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/handover"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// The undo of a Recreate puts the rollout back where it was stuck: the old ReplicaSet at the size that
// the Deployment keeps anyway, and a new pod waiting. The undo never writes to the Deployment, so the
// Deployment's owner cannot revert the undo and is not hindered by it. No policy holds an undo back.

// rescaleLimit is how often the remedy rescales ReplicaSets before it gives up, in case something keeps scaling them back.
const rescaleLimit = 100

// undo runs the steps of an undo. It checks the ReplicaSets at every step, since an autoscaler or the owner can change them at any time.
func (r recreate) undo() step.Result {
	r.noteFailedHolder()
	if r.held().backWithFallback() {
		return r.concludeUndo()
	}
	if obstacle := r.undoObstacle(); obstacle != "" {
		return r.abandonUndo(obstacle)
	}
	if pod, busy := r.InitializingPod(r.Target()); busy && pod.Revision == r.Workload.TargetRevision() {
		return r.AwaitMigration(pod)
	}
	if effect := r.nextUndoWrite(); effect != nil {
		if r.refusedForGood() {
			return r.abandonUndo("a write was refused")
		}
		if lost := r.lostWayBack(effect); lost != "" {
			return r.abandonUndo(lost)
		}
		return r.ApplyAndExtend(effect, max(r.ShutdownTimeout(), r.undoVerifyTimeout()))
	}
	switch outOfTime := r.TimedOut(); {
	case r.Remedy.Step == v1alpha1.StepUndoRestartWaiters:
		return r.restartWaiters(v1alpha1.StepUndoVerify)
	case r.Remedy.Step != v1alpha1.StepUndoVerify && (outOfTime || r.failedPodsAreGone()):
		return r.beginRestart(r.State.Fallback, v1alpha1.StepUndoRestartWaiters)
	case r.Remedy.Step != v1alpha1.StepUndoVerify:
		return r.Wait()
	case r.FreeLease() != nil && !r.refusedForGood():
		return r.ApplyAndExtend(r.FreeLease(), r.undoVerifyTimeout())
	default:
		return r.verifyFallback()
	}
}

func (r recreate) noteFailedHolder() {
	if holder, held := r.LockHolder(); held && holder.Revision == r.Target() {
		r.State.FailedHolder = cmp.Or(r.State.FailedHolder, holder.UID)
	}
}

// concludeUndo ends an undo that has worked, once the old revision has stayed Ready and Kubernetes has counted its pods.
func (r recreate) concludeUndo() step.Result {
	if !r.fallbackHasSettled() || !r.countsAreCurrent(r.State.Fallback) && !r.Clock.Reached(r.Remedy.Deadline.Add(r.Deployment().MinReady())) {
		return r.Wait()
	}
	if r.reliesOnAnUnprovenPod() && !r.Draining && !r.Clock.Reached(r.Remedy.Deadline.Add(r.Policy.VerifyTimeout)) {
		return r.Wait()
	}
	message := fmt.Sprintf("%s Revision %s was brought back.", r.State.UndoReason, r.State.Fallback)
	if r.Workload.TargetRevision() != r.State.Fallback {
		message += " Fix or revert the template."
	}
	return r.conclude(v1alpha1.OutcomeUndone, message)
}

// reliesOnAnUnprovenPod reports whether a successor of another template has taken an old pod's place, and has yet to pass
// a probation. If that pod fails while the undo lasts, the old revision gets its place back too.
func (r recreate) reliesOnAnUnprovenPod() bool {
	return r.held().podByPod() && slices.ContainsFunc(r.Pods, func(pod rollout.Pod) bool {
		return pod.Revision != r.State.Fallback && pod.Active() && pod.Ready() && !pod.SteadyFor(r.Policy.VerifyTimeout, time.Time{}, r.Clock)
	})
}

// verifyFallback waits for the old revision's pods, and gives up if they keep failing or are not Ready by the deadline.
func (r recreate) verifyFallback() step.Result {
	fallback := r.State.Fallback
	set := r.Deployment().Set(fallback)
	if set.Status.ObservedGeneration < set.Generation && !r.toldToStop() {
		// The old revision's time does not run until kube-controller-manager has seen the undo.
		r.Clock.WakeAt(r.Clock.Now().Add(gate.LookAgain))
		return r.ApplyAndExtend(nil, r.undoVerifyTimeout())
	}
	switch pod, busy := r.MigratingPod(fallback); {
	case busy && r.TimedOut():
		return r.AwaitMigration(pod)
	case r.fallbackKeepsFailing():
		return r.abandonUndo(cmp.Or(r.brokenPodOf(fallback), "its pods keep failing"))
	case r.TimedOut() && !r.awaitsAdmission() && !r.StartedLately(fallback) && !r.startsAsLastTime(fallback):
		return r.abandonUndo(cmp.Or(r.brokenPodOf(fallback), "its pods did not become Ready in time"))
	default:
		if refusal := rollout.CreationFailure(set); refusal != nil && r.TimedOut() {
			r.State.Setback = r.undoFailure("the API server refuses its pods: " + cause.Quote(rollout.WithoutCredentials(refusal.Message, &set.Spec.Template)))
		}
		return r.unblock(fallback)
	}
}

// brokenPodOf says how a pod of a revision fails, as in "pod x cannot pull image y", or returns "".
func (r recreate) brokenPodOf(revision string) string {
	for _, pod := range r.ActivePodsOf(revision) {
		if health := r.Clock.Health(pod); health.Broken() {
			return "pod " + pod.Name + " " + health.Describe()
		}
	}
	return ""
}

// startsAsLastTime reports whether a pod of a revision runs without a crash, and has not yet had twice the time that
// the workload's last start took. A program can take long to start without a probe that says so.
func (r recreate) startsAsLastTime(revision string) bool {
	lastStart := time.Duration(ptr.Deref(r.Guard.Status.ShortOfSpec, v1alpha1.ShortOfSpec{}).StartSeconds) * time.Second
	return slices.ContainsFunc(r.ActivePodsOf(revision), func(pod rollout.Pod) bool {
		started := rollout.Latest(pod.CreationTimestamp.Time, pod.InitializedAt())
		return r.Clock.Health(pod).State == rollout.Unready && !pod.WasEverReady() && !r.Clock.Reached(started.Add(min(2*lastStart, longestTurn)))
	})
}

// fallbackHasSettled reports whether a pod of the old revision has stayed Ready. The wait is longer if the successor has
// served, because an old pod that cannot read what the successor wrote may still be Ready for a moment. An unproven revision gets a whole probation.
func (r recreate) fallbackHasSettled() bool {
	return r.Draining || slices.ContainsFunc(r.ActivePodsOf(r.State.Fallback), func(pod rollout.Pod) bool {
		settle := pod.SettleTime(0)
		if r.State.Relapses > 0 {
			settle = max(settle, min(handover.FailingLimit, r.Policy.VerifyTimeout))
		}
		if r.fallbackIsUnproven() {
			settle = max(settle, r.Policy.VerifyTimeout)
		}
		return pod.SteadyFor(settle, time.Time{}, r.Clock)
	})
}

// fallbackIsUnproven reports whether the undo has turned to the revision whose probation was cut short, because the last
// revision that worked could not come back.
func (r recreate) fallbackIsUnproven() bool {
	fallback, other := r.Deployment().Set(r.State.Fallback), r.Deployment().Set(r.State.OtherFallback)
	return fallback != nil && other != nil && revisionNumber(other) < revisionNumber(fallback)
}

// countsAreCurrent reports whether the ReplicaSets' status counts every Ready pod of the fallback as
// available, and counts no pod that has gone. The Deployment controller uses those counts, so until
// they are current it may still scale the fallback down.
func (r recreate) countsAreCurrent(fallback string) bool {
	return !slices.ContainsFunc(r.Deployment().Sets(), func(set *appsv1.ReplicaSet) bool {
		counted, ready := int(set.Status.AvailableReplicas), r.ReadyPodsOf(set.Name)
		return counted > ready || set.Name == fallback && counted < ready
	})
}

// undoObstacle completes "could not be brought back, because ...", or returns "".
func (r recreate) undoObstacle() string {
	deployment := r.Deployment()
	holder, held := r.LockHolder()
	switch fallback := deployment.Set(r.State.Fallback); {
	case fallback == nil || fallback.DeletionTimestamp != nil:
		return "its ReplicaSet no longer exists"
	case deployment.MinAvailable() == 0 && !deployment.Spec.Paused:
		return "the Deployment's strategy now keeps no old pod"
	case held && holder.Revision != r.State.Fallback && holder.Active() && gate.Protected(holder):
		return fmt.Sprintf("pod %s holds the lock and has opted out or owns a claim", holder.Name)
	case r.State.Rescales > rescaleLimit:
		return "something keeps changing the size of the ReplicaSets"
	default:
		return ""
	}
}

// lostWayBack says why the old revision could no longer replace the pods that a write removes, or returns "". The way
// back can be lost after it was checked. A successor that works some of the time is then better than no pod at all.
func (r recreate) lostWayBack(effect effects.Effect) string {
	fallback, resource := r.Deployment().Set(r.State.Fallback), r.held().podByPod()
	oldPods := r.ActivePodsOf(fallback.Name)
	oldPodRuns := slices.ContainsFunc(oldPods, rollout.Pod.Launched)
	removed := effect.Removes(r.Snapshot)
	if _, freezes := effect.(effects.SetFinalizers); freezes && !resource {
		removed = r.ActivePodsOf(r.Target()) // They go with the next write.
	}
	serving := slices.DeleteFunc(removed, func(pod rollout.Pod) bool { return !pod.Ready() })
	switch {
	case !r.Read.Has(rollout.InputPrerequisites):
		return ""
	case len(serving) > 0 && (resource || !oldPodRuns):
		return r.WhyNoPod(fallback, serving, resource)
	case oldPodRuns || r.freeze(r.Deployment().Set(r.Target())) == nil:
		return ""
	case len(oldPods) > 0:
		return r.MissingReference(fallback)
	default:
		return cmp.Or(r.AdmissionRefusal(fallback), r.MissingReference(fallback))
	}
}

// nextUndoWrite returns the next change to the ReplicaSets and pods, or nil. It removes the failed pods
// before it scales the old ReplicaSet up, because the Deployment would scale the old ReplicaSet down
// again for each failed pod that is Ready for a moment.
func (r recreate) nextUndoWrite() effects.Effect {
	deployment := r.Deployment()
	var detach effects.Effect
	if r.overtaken() {
		detach = r.keepLastOfFallback(r.State.Fallback)
	}
	return effects.First(r.labelFallback(r.State.Fallback), detach, r.freeze(deployment.Set(r.Target())), r.removeFailedPod(), r.restoreSizes())
}

// overtaken reports whether a third template was applied after the failed template. The third template's ReplicaSet is not
// frozen, so one pod that is Ready for a moment can complete the rollout, and the Deployment may then delete the fallback.
func (r recreate) overtaken() bool {
	deployment := r.Deployment()
	return deployment.New != nil && deployment.New.Name != r.Target() && !deployment.IsTarget(deployment.Set(r.State.Fallback)) && !deployment.Spec.Paused
}

// removeFailedPod deletes the next pod of the failed revision. The holder of a lock goes last, or a standby
// would inherit it. With a resource some pods may still serve, and those go one at a time.
func (r recreate) removeFailedPod() effects.Effect {
	pods := r.removablePods()
	holder, held := r.LockHolder()
	if i := slices.IndexFunc(pods, func(pod rollout.Pod) bool { return !pod.Ready() && (!held || !pod.Is(holder)) }); i >= 0 {
		return effects.DeletePod{Pod: effects.Pin(pods[i])}
	}
	if len(pods) == 0 || r.held().podByPod() && r.readyPods() < r.Deployment().MinAvailable() {
		return nil
	}
	return effects.DeletePod{Pod: effects.Pin(pods[0])}
}

// removablePods returns the pods of the revision that is being undone, and of any ReplicaSet that an earlier undo froze.
func (r recreate) removablePods() []rollout.Pod {
	return r.PodsWhere(func(pod rollout.Pod) bool {
		failed := r.Deployment().PodIsFrozen(pod)
		if pod.Revision == r.Target() {
			failed = r.State.UndoReason != ""
		}
		return failed && pod.Active() && !pod.NodeUnreachable && !gate.Protected(pod)
	})
}

// podsAreGoing reports whether the garbage collector is deleting the pods of a revision.
func (r recreate) podsAreGoing(revision string) bool {
	set := r.Deployment().Set(revision)
	return set != nil && slices.Contains(set.Finalizers, metav1.FinalizerDeleteDependents)
}

func (r recreate) readyPods() int {
	return len(r.PodsWhere(func(pod rollout.Pod) bool { return pod.Active() && pod.Ready() }))
}

// restoreSizes returns the next write that gives the fallback's ReplicaSet as many pods as the
// Deployment controller lets it keep.
func (r recreate) restoreSizes() effects.Effect {
	deployment := r.Deployment()
	fallback, failed := deployment.Set(r.State.Fallback), deployment.Set(r.Target())
	grow := effects.Rescale{ReplicaSet: effects.Pin(fallback), Desired: handover.Count(deployment.Replicas())}
	if rollout.Detached(fallback) {
		grow.Owners = ownersWith(fallback, true)
	}
	if deployment.Spec.Paused {
		// A paused Deployment shares its replicas among the ReplicaSets that have any, so only the fallback may keep replicas.
		if grow.Replicas = max(1, rollout.WantedPods(fallback)); rollout.WantedPods(fallback) == 0 || grow.Owners != nil {
			return grow
		}
		if rollout.WantedPods(failed) > 0 {
			return effects.Rescale{ReplicaSet: effects.Pin(failed), Desired: grow.Desired}
		}
		return nil
	}
	if effect := r.shrinkOthers(fallback.Name, fallback.Name); effect != nil {
		return effect
	}
	size := handover.Count(deployment.MinAvailable())
	for _, set := range deployment.Sets() {
		switch set {
		case fallback:
		case deployment.New:
			size -= set.Status.AvailableReplicas
		default:
			size -= rollout.WantedPods(set)
		}
	}
	if grow.Replicas = max(size, rollout.WantedPods(fallback)); grow.Replicas <= 1 && r.overtaken() {
		grow.Owners = nil
	}
	if size > rollout.WantedPods(fallback) || size > 0 && grow.Owners != nil {
		return grow
	}
	return nil
}

// failedPodsAreGone reports whether the old pods could take over now.
func (r recreate) failedPodsAreGone() bool {
	_, lingering := r.FindPod(func(pod rollout.Pod) bool {
		return pod.Revision == r.Target() && pod.Terminating() && !pod.NodeUnreachable
	})
	return !lingering && rollout.WantedPods(r.Deployment().Set(r.State.Fallback)) > 0 && r.LocksAreFreeFor(r.State.Fallback)
}

// undoVerifyTimeout is how long the old revision has to come back. It has a minimum, because a
// short StartTimeout is meant only for new revisions.
func (r recreate) undoVerifyTimeout() time.Duration {
	timeout := max(step.Timeout, r.takeoverTimeout(r.State.Fallback))
	if fallback := r.Deployment().Set(r.State.Fallback); fallback != nil {
		timeout = max(timeout, rollout.StartAllowance(&fallback.Spec.Template.Spec)+time.Duration(r.State.InitSeconds)*time.Second)
	}
	return timeout
}
