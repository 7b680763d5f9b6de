package sim

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// This file judges the guardian's writes that take a pod or a lock away.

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
		if ofAPreflight(set) {
			return false
		}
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
