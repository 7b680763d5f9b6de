package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// This file judges a run by what the model knows to be true. Of the guard's status it reads only whether
// there is a remedy and how far it has come, whether there is a finding, and whether it asks for attention.

// Invariant is something that must hold in every run.
type Invariant string

// The invariants.
const (
	// WayBack is that no Ready pod goes without a way back, no claim goes with a pod, and no live holder loses its Lease.
	WayBack Invariant = "WayBack"
	// NoLoss is that no pod goes with data of its own, nor in the middle of its migration or its startup.
	NoLoss Invariant = "NoLoss"
	// NoWorse is that the workload ends no worse off than with no guard.
	NoWorse Invariant = "NoWorse"
	// NothingLeft is that once the faults stop, every remedy ends or no pod serves, and nothing of the guardian's stays behind.
	NothingLeft Invariant = "NothingLeft"
	// StallReported is that a stalled workload has a finding, and that a guard whose remedy has failed asks for attention.
	StallReported Invariant = "StallReported"
)

// Violation is an invariant that did not hold.
type Violation struct {
	Invariant Invariant
	Detail    string
}

func (v *Violation) Error() string { return string(v.Invariant) + ": " + v.Detail }

type judge struct {
	outcome Outcome
	// movedAt is when a pod last came or went, the guardian last changed something, or a remedy was last under way.
	movedAt       time.Duration
	nextUndoCheck time.Duration
	// remedySince is when the remedy under way began, or the first of those that led to it.
	remedySince time.Duration
	// undoSince is when the last undo began.
	undoSince time.Duration
	// mustStay has the pods that could not safely go at the moment of the guardian's last read, and why.
	mustStay map[types.UID]string
	// wouldLose has what would have gone with each pod at that moment.
	wouldLose map[types.UID]string
	// covered has the exception that the removal of each pod came under at that moment.
	covered  map[types.UID]Exception
	risks    []risk
	inRemedy bool
	// retired is true if the remedy under way has removed a Ready pod, or scaled down an earlier release that has served.
	retired bool
	// wayBackLost is true if what an old revision needs has been taken away since then.
	wayBackLost bool
	// ownerless is what the guard's records have said of pods that were kept without an owner.
	ownerless string
	// off is true in a run that is only there to be compared with.
	off bool
}

func (j *judge) moved(now time.Duration) { j.movedAt = now }

func (w *world) violate(invariant Invariant, format string, args ...any) {
	if outcome := &w.judge.outcome; outcome.Violation == nil && !w.judge.off {
		outcome.Violation = &Violation{invariant, fmt.Sprintf(format, args...)}
		w.logf("VIOLATION: %v", outcome.Violation)
	}
}

// noteWhatCouldBeKnown is called when the guardian reads. No precondition on a write covers other objects
// than the one that is written, so it answers only for what was true of those by then.
func (w *world) noteWhatCouldBeKnown() {
	w.judge.mustStay, w.judge.covered = map[types.UID]string{}, map[types.UID]Exception{}
	w.judge.wouldLose = map[types.UID]string{}
	for _, pod := range w.pods() {
		w.judge.wouldLose[pod.UID] = w.whatIsLost(pod)
		w.judge.mustStay[pod.UID], w.judge.covered[pod.UID] = w.whyMustStay(pod), w.riskOfRemoving(pod)
	}
}

// checkRemoval is called for the pods that a write of the guardian's removes.
func (w *world) checkRemoval(pods ...*corev1.Pod) {
	for _, pod := range pods {
		if lost := w.whatIsLost(pod); lost != "" && w.judge.wouldLose[pod.UID] != "" {
			w.violate(NoLoss, "the guardian removed pod %s, although %s", pod.Name, lost)
		}
		switch why := w.whyMustStay(pod); {
		case why != "" && (w.judge.mustStay[pod.UID] != "" || w.Workload == Members && ready(pod)):
			w.violate(WayBack, "the guardian removed pod %s, although %s", pod.Name, why)
		case why != "":
			w.takeRisk(WayBackLost)
		case w.judge.covered[pod.UID] != "":
			w.takeRisk(w.judge.covered[pod.UID])
		}
	}
	w.judge.retired = w.judge.retired || slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return ready(pod) || w.ofAWorkingRelease(pod) })
}

// ofAWorkingRelease reports whether a Deployment's pod is of an earlier release that has served, and could again.
func (w *world) ofAWorkingRelease(pod *corev1.Pod) bool {
	release := w.releaseOf(pod)
	return w.Workload != Members && release.served && release.behaviour.works() && release != w.owner.latest
}

// hasSuccessors reports whether a Recreate is under way that has removed an old pod, working or not.
func (w *world) hasSuccessors() bool {
	guard := get[*v1alpha1.RolloutGuard](w, name)
	return w.Workload != Members && stepOf(guard) != "" && !guard.Status.Remedy.Preparing()
}

// whatIsLost says what the removal of a pod would destroy, or returns "". Once a remedy has retired a pod, its successors
// are its own. They may go for a new template, as they would in any rollout, or for an undo unless they are migrating.
func (w *world) whatIsLost(pod *corev1.Pod) string {
	worker := w.workerOf(pod)
	switch {
	case worker == nil || !active(pod):
		return ""
	case worker.migrating() && (worker.release == w.owner.latest || !w.judge.retired && !w.hasSuccessors()):
		return "its init container is migrating"
	case w.judge.retired || w.Workload != Members && w.judge.inRemedy && (worker.release == w.owner.latest || !worker.release.served):
		return ""
	case worker.process != nil && !worker.started() && worker.now >= worker.sickUntil && worker.status.RestartCount == 0:
		return "it is within its startup probe's budget"
	case w.Data && worker.worked && worker.release.behaviour.works():
		return "it has data in an emptyDir"
	case w.Workload == Members && worker.status.Ready && worker.release.behaviour.works():
		return "its program serves"
	default:
		return ""
	}
}

func (w *world) whyMustStay(pod *corev1.Pod) string {
	claim := get[*corev1.PersistentVolumeClaim](w, claimName(pod))
	switch {
	case claim != nil && metav1.IsControlledBy(claim, pod):
		return "its claim goes with it"
	case !active(pod) || !ready(pod):
		return ""
	case w.Workload == Members:
		return "it is Ready, and a StatefulSet has no undo"
	default:
		return w.whyNoWayBack(pod)
	}
}

// whyNoWayBack says why no release that has served could take the place of a Deployment's pod, or returns "".
func (w *world) whyNoWayBack(pod *corev1.Pod) string {
	switch {
	case w.interference.active(Restrict):
		return "Pod Security refuses new pods"
	// Where a full quota refuses every pod anyway, no rehearsal can show that.
	case w.interference.active(RefusePods) && w.interference.since[RefusePods] < w.judge.remedySince && w.Workload != FullQuota:
		return "admission has refused new pods since before the remedy"
	case !slices.ContainsFunc(list[*corev1.Node](w), func(node *corev1.Node) bool {
		return !node.Spec.Unschedulable && (w.Workload != OnePerNode || node.Name == pod.Spec.NodeName)
	}):
		return "no node would take another pod"
	case w.rival.waits && !w.judge.retired:
		return "a Job waits for its share of the quota"
	case !w.judge.retired && (!w.configIsGood() || !w.owner.hasSecret):
		return "it has the only good copy of what all releases read"
	case !w.servedReleaseCouldStart():
		return "no release that has served could start again"
	default:
		return ""
	}
}

func (w *world) servedReleaseCouldStart() bool {
	return slices.ContainsFunc(list[*appsv1.ReplicaSet](w), func(set *appsv1.ReplicaSet) bool {
		r := w.releaseOf(&set.Spec.Template)
		return r.served && set.DeletionTimestamp == nil && get[*corev1.ConfigMap](w, r.config) != nil
	})
}

func (w *world) checkFreeing(lease *coordinationv1.Lease) {
	for _, p := range w.workers {
		if p.process != nil && p.process.identity == holderOf(lease) {
			w.violate(WayBack, "the guardian freed the Lease while pod %s held it", p.pod)
		}
	}
}

// checkEarlyRelease is called when a pod loses its lock before it has ended. The guardian answers for the holder that it set out to undo.
func (w *world) checkEarlyRelease(pod *corev1.Pod) {
	if worker := w.workerOf(pod); worker != nil && worker.leads() && worker.process.workingSince < w.judge.undoSince {
		w.violate(WayBack, "the guardian had the lock deleted while pod %s held it", pod.Name)
	}
}

// noteStatus is called when the guardian stores a status.
func (w *world) noteStatus(before, after v1alpha1.RolloutGuardStatus) {
	if before.Remedy == nil && after.Remedy != nil {
		w.judge.remedySince = w.now
		w.judge.outcome.Remedies++
	}
	if after.Remedy != nil && after.Remedy.Step == v1alpha1.StepUndoRescale && (before.Remedy == nil || before.Remedy.Step != v1alpha1.StepUndoRescale) {
		w.judge.undoSince = w.now
	}
	if before.Remedy != nil && after.Remedy == nil {
		w.noteEndOfRemedy(after.History[0].Outcome)
	}
	if w.judge.inRemedy = after.Remedy != nil; before.Remedy != nil || after.Remedy != nil {
		w.judge.moved(w.now)
	}
	if w.trace != nil && describe(before) != describe(after) {
		w.logf("STATUS: %s", describe(after))
	}
}

// describe is for the trace alone.
func describe(status v1alpha1.RolloutGuardStatus) string {
	var parts []string
	for _, finding := range status.Findings {
		parts = append(parts, fmt.Sprint(finding.Type, " ", finding.Pod, " ", finding.BlockedBy))
	}
	if remedy := status.Remedy; remedy != nil {
		parts = append(parts, fmt.Sprint("step ", remedy.Step, " for ", remedy.Evidence.TargetRevision))
	} else if len(status.History) > 0 {
		parts = append(parts, fmt.Sprintf("last %s: %s", status.History[0].Outcome, status.History[0].Message))
	}
	return strings.Join(parts, "; ")
}

// stallLimit is the longest that the guard's settings let a stall go unreported, and some slack.
const stallLimit = unreadyAfter + time.Minute + 10*time.Second

// checkStall is called after every step.
func (w *world) checkStall() {
	w.checkUndo()
	if w.guardian == nil || w.now < max(w.judge.movedAt, w.interference.until)+stallLimit {
		return
	}
	guard := get[*v1alpha1.RolloutGuard](w, name)
	if guard == nil || guard.Status.Remedy != nil || len(guard.Status.Findings) > 0 {
		return
	}
	if why := w.whyStalled(); why != "" {
		w.violate(StallReported, "there is no finding, although %s", why)
	}
}

// checkUndo looks at a ReplicaSet that an undo has frozen. That set deletes none of its pods, so they must not depend on
// the guardian to go. And the remedy's plan has failed, so its guard must ask for attention.
func (w *world) checkUndo() {
	const slack = 20 * time.Second
	if w.now < w.judge.nextUndoCheck {
		return
	}
	w.judge.nextUndoCheck = w.now + time.Second
	guard := get[*v1alpha1.RolloutGuard](w, name)
	for _, set := range list[*appsv1.ReplicaSet](w) {
		if set.DeletionTimestamp == nil || !slices.Contains(set.Finalizers, v1alpha1.FinalizerUndo) ||
			w.now < max(sinceStart(set.DeletionTimestamp.Time), w.garbageCollector.stoppedUntil)+slack {
			continue
		}
		if pods := w.activePodsOf(set); w.hasLock() && len(pods) > 0 {
			w.violate(NothingLeft, "pod %s stays in a frozen ReplicaSet, where nothing but the guardian can delete it", pods[0].Name)
		}
		undoing := guard != nil && guard.Status.Remedy != nil && w.releaseOf(&set.Spec.Template) == w.owner.latest && w.owner.appliedAt < w.judge.remedySince
		if undoing && !needsAttention(guard) {
			w.violate(StallReported, "an undo is under way, and the guard does not ask for attention")
		}
	}
}

func needsAttention(guard *v1alpha1.RolloutGuard) bool {
	return meta.IsStatusConditionTrue(guard.Status.Conditions, v1alpha1.ConditionNeedsAttention)
}

// stranded reports whether a remedy rightly goes on, because nothing serves. Its guard must say so.
func (w *world) stranded() bool {
	guard := get[*v1alpha1.RolloutGuard](w, name)
	return stepOf(guard) != "" && needsAttention(guard) && !slices.ContainsFunc(w.pods(), w.serves)
}

// whyStalled says how the workload has been short of its spec for all of stallLimit, or returns "".
func (w *world) whyStalled() string {
	pods := where(w.pods(), active)
	if slices.ContainsFunc(w.pods(), w.withinItsOwnWait) {
		return ""
	}
	if len(pods) != int(w.owner.replicas) {
		return fmt.Sprintf("there are %d pods of %d", len(pods), w.owner.replicas)
	}
	var longUnready []*corev1.Pod
	for _, pod := range pods {
		if w.releaseOf(pod) != w.owner.latest {
			return "pod " + pod.Name + " is not on the latest template"
		}
		if since := condition(pod, corev1.PodReady).LastTransitionTime; !ready(pod) && (since.IsZero() || w.now > sinceStart(since.Time)+stallLimit) {
			longUnready = append(longUnready, pod)
		}
	}
	// Of pods that share a lock, only one can be Ready.
	if len(longUnready) == 0 || w.hasLock() && len(longUnready) < len(pods) {
		return ""
	}
	return "pod " + longUnready[0].Name + " is not Ready"
}

// withinItsOwnWait reports whether a pod is within its startup probe's budget or its grace period, or waits for minReadySeconds.
func (w *world) withinItsOwnWait(pod *corev1.Pod) bool {
	const slack = 2 * time.Second
	if pod.DeletionTimestamp != nil {
		return true
	}
	if ready(pod) {
		return w.now < sinceStart(condition(pod, corev1.PodReady).LastTransitionTime.Time)+time.Duration(w.MinReadySeconds())*time.Second+slack
	}
	worker := w.workerOf(pod)
	return worker != nil && worker.process != nil && worker.now >= worker.sickUntil &&
		worker.release.behaviour == LongStart && w.now < worker.process.firstTry+slack
}

// marked reports whether a ReplicaSet has a finalizer, a label of its own, the guardian's annotation or an owner that is not its Deployment.
func marked(set *appsv1.ReplicaSet) bool {
	return len(set.Finalizers) > 0 || len(set.OwnerReferences) != 1 || len(set.Labels) != len(set.Spec.Template.Labels) ||
		set.Annotations[v1alpha1.AnnotationRetry] != ""
}

func (w *world) noteOwnerless(guard *v1alpha1.RolloutGuard) {
	if guard == nil || guard.Status.Remedy == nil || guard.Status.Remedy.Handover == nil {
		return
	}
	if _, sets, said := strings.Cut(guard.Status.Remedy.Handover.Message, "have lost their owner"); said {
		w.judge.ownerless += sets
	}
}

// checkLeftovers is called once nothing moves any more.
func (w *world) checkLeftovers() {
	if w.stranded() {
		return
	}
	if guard := get[*v1alpha1.RolloutGuard](w, name); guard != nil && len(guard.Finalizers) > 0 {
		w.violate(NothingLeft, "the guard keeps its finalizer")
	}
	for _, set := range list[*appsv1.ReplicaSet](w) {
		if marked(set) || metav1.GetControllerOfNoCopy(set) == nil {
			w.violate(NothingLeft, "ReplicaSet %s has finalizers %v and owners %v", set.Name, set.Finalizers, set.OwnerReferences)
		}
		for key := range set.Annotations {
			if strings.HasPrefix(key, v1alpha1.GroupVersion.Group) {
				w.violate(NothingLeft, "ReplicaSet %s keeps the annotation %s", set.Name, key)
			}
		}
	}
	for _, pod := range w.pods() {
		if len(pod.OwnerReferences) == 0 && !strings.Contains(w.judge.ownerless, "ReplicaSet "+name+"-"+w.releaseOf(pod).name+".") {
			w.violate(NothingLeft, "pod %s has no owner, and no record of a remedy said so", pod.Name)
		}
	}
}
