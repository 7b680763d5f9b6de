package gate

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/change"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file checks whether the successor of a serving pod would start soon enough, and whether an undo would come soon enough if it failed.

// untriedInit vetoes a Recreate whose successor has new or changed init containers that have not run yet. No undo
// interrupts an init container, so a hanging init container would keep the workload down. The same holds for a postStart hook,
// which the kubelet does not end even if its pod is deleted, and for a migration, which no undo takes back.
func (g Gate) untriedInit(v Verdict) *diagnose.Veto {
	if v.Remedy.Kind != diagnose.HandOver || g.Deployment() == nil || slices.ContainsFunc(g.TargetPods(), rollout.Pod.Launched) {
		return nil
	}
	differences := change.Change{Template: change.TemplateSince(v.Pod.Revision, g.Snapshot)}
	next := rollout.TemplatePod(g.Deployment().New)
	for _, c := range next.Containers() {
		mountsOtherFiles := slices.ContainsFunc(c.Spec.VolumeMounts, func(mount corev1.VolumeMount) bool {
			return differences.Touches("spec.volumes[" + mount.Name + "]")
		})
		if c.OneShot && (differences.Touches("initContainers["+c.Spec.Name+"]") || mountsOtherFiles) {
			return &diagnose.Veto{
				Reason: v1alpha1.VetoUntriedRevision,
				Advice: fmt.Sprintf("Init container %s or one of its volumes is new or has changed, and it cannot run until the old pod is gone. "+
					"It may migrate data, so no undo would interrupt it, and the workload would be down for as long as it takes. Check what it does.", c.Spec.Name),
				Next:     "Check the init container",
				Waivable: true,
			}
		}
		if g.MigratesAtItsStart(next, c) && differences.Touches("containers["+c.Spec.Name+"]") {
			return &diagnose.Veto{
				Reason: v1alpha1.VetoUntriedRevision,
				Advice: fmt.Sprintf("Container %s has changed, and seems to run a migration when it starts. If it then failed, the old revision might not start "+
					"again. Check what it does.", c.Spec.Name),
				Next:     "Check the migration",
				Waivable: true,
			}
		}
		if hook := c.PostStart(); hook != nil && hook.Sleep == nil && differences.Touches("ontainers["+c.Spec.Name+"]") {
			return &diagnose.Veto{
				Reason: v1alpha1.VetoUntriedRevision,
				Advice: fmt.Sprintf("Container %s has changed, and has a postStart hook that cannot run until the old pod is gone. If the hook hung, "+
					"its pod could not be deleted, and the workload would stay down. Check that the hook ends.", c.Spec.Name),
				Next:     "Check the postStart hook",
				Waivable: true,
			}
		}
	}
	return nil
}

// longestStart is the longest budget of a successor's probes that needs no approval. It covers the usual
// startup probe of five minutes, and a readiness probe.
const longestStart = 6 * time.Minute

// LongestShutdown is the longest grace period of the only serving pod, or of its successor, that needs no approval.
const LongestShutdown = 2 * time.Minute

// slowToFail vetoes retiring the only serving pod if nothing might serve for very long. No undo begins within the time that
// the successor's probes allow, and a pod keeps what it holds until its shutdown ends.
func (g Gate) slowToFail(v Verdict) *diagnose.Veto {
	if v.Remedy.Kind != diagnose.HandOver || g.Deployment() == nil || g.Guard.Status.Remedy != nil || !g.Read.Has(rollout.InputWholeObjects) {
		return nil // A removal is always confirmed on whole objects.
	}
	if othersServe := v.Lock == nil && len(g.PodsWhere(rollout.Pod.Ready)) > 1; othersServe || len(g.servingOldPods(g.OldPods())) == 0 {
		return nil
	}
	const accept = "To accept that for every release, set verifyTimeout to as much."
	if allowance := rollout.StartAllowance(&g.Workload.Template().Spec); allowance > max(longestStart, g.Policy.VerifyTimeout) {
		return &diagnose.Veto{
			Reason: v1alpha1.VetoUntriedRevision,
			Advice: fmt.Sprintf("The new pod's probes give it %s to start. If it hangs, nothing serves for that long before an undo begins. %s",
				policy.FormatDuration(allowance), accept),
			Next: "Check the startup probe", Waivable: true,
		}
	}
	if grace := max(v.Pod.GracePeriod(), g.latestTemplate().GracePeriod()); grace > max(LongestShutdown, g.Policy.VerifyTimeout) {
		return &diagnose.Veto{
			Reason: v1alpha1.VetoStillServing,
			Advice: fmt.Sprintf("The grace period gives a pod %s to shut down. The pod keeps what it holds meanwhile, so nothing may serve for that long. %s",
				policy.FormatDuration(grace), accept),
			Next: "Check the grace period", Waivable: true,
		}
	}
	return nil
}

// unverifiable vetoes retiring a serving pod for a successor that has lost a readiness probe, or that gets clients and has none. Such a
// successor is Ready whatever it does, so no undo would begin.
func (g Gate) unverifiable(v Verdict) *diagnose.Veto {
	if v.Remedy.Kind != diagnose.HandOver || g.Deployment() == nil || g.Guard.Status.Remedy != nil || len(g.servingOldPods(g.retires(v))) == 0 {
		return nil
	}
	next := rollout.TemplatePod(g.Deployment().New)
	getsClients := len(next.HostPorts()) > 0 ||
		slices.ContainsFunc(g.Prerequisites.Services, func(service corev1.Service) bool { return v.Pod.SelectedBy(&service) })
	var fact string
	switch name, lost := g.AsWritten(v.Pod).ReadinessProbeNotIn(next); {
	case !g.Read.Has(rollout.InputWholeObjects): // A removal is always confirmed on whole objects.
		return nil
	case lost:
		fact = "Container " + name + " has lost its readiness probe, or that probe now only checks for an open port"
	case v.Lock == nil && getsClients && !next.Probed(): // Taking a lock shows that a program works.
		fact = "The template has no readiness probe"
	default:
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoUntriedRevision,
		Advice: fact + ". So the new pod could be Ready although it serves nothing, and no undo would begin. Check the release.",
		Next:   "Check the new pod's probes", Waivable: true,
	}
}
