package gate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file checks whether a pod is working, or busy with something that a restart would lose.

// hasWorked reports whether a pod has done its job, or must be assumed to have done it.
func (g Gate) hasWorked(pod rollout.Pod) bool {
	return pod.HasWorked(g.Clock.Now()) || g.givenTheBenefitOfDoubt(pod)
}

// givenTheBenefitOfDoubt reports whether a failing pod must be assumed to have worked. With standard evidence, that holds
// for any pod on a lasting revision that was ever Ready, or whose default container is Ready.
func (g Gate) givenTheBenefitOfDoubt(pod rollout.Pod) bool {
	return !g.Policy.ExtendedEvidence() && g.onLastingRevision(pod) && pod.Active() && g.Clock.Health(pod).State != rollout.Working &&
		pod.MayHaveWorked(g.Clock.Now())
}

// onLastingRevision reports whether a pod is on the latest template, or on the last template that a StatefulSet rolled out fully.
func (g Gate) onLastingRevision(pod rollout.Pod) bool {
	return g.OnRolledOutRevision(pod) || pod.Revision == g.Workload.TargetRevision()
}

// stillServing vetoes removing a pod that has worked, and that still has a serving container. On the latest
// revision, or a revision that has rolled out fully, even a Ready helper counts, because the pod may well recover.
func (g Gate) stillServing(pod rollout.Pod) *diagnose.Veto {
	serving := pod.ServingContainers(g.Clock.Now())
	if g.onLastingRevision(pod) {
		serving = pod.ReadyContainers(g.Clock.Now())
	}
	if len(serving) == 0 {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoStillServing,
		Advice: fmt.Sprintf("Container %s of pod %s is still Ready, and may be serving clients. Move its work elsewhere, or check that it can be restarted.",
			strings.Join(serving, ", "), pod.Name),
		Next:     "Check what the pod serves",
		Waivable: true,
	}
}

// busyVetoes applies to RemovePod and HandOver. It skips the successors of a handover in flight, because the handover itself restarted them.
func (g Gate) busyVetoes(v Verdict) []diagnose.Veto {
	pods := g.mayRemove(v)
	if g.Guard.Status.Remedy != nil {
		pods = g.retires(v)
	}
	pods = slices.DeleteFunc(pods, func(pod rollout.Pod) bool { return !pod.Active() || pod.NodeUnreachable })
	return diagnose.Vetoes(
		diagnose.FirstVeto(pods, beingDebugged), diagnose.FirstVeto(pods, g.initializing), diagnose.FirstVeto(pods, g.withinBudget),
		diagnose.FirstVeto(pods, g.newWriter(v)), diagnose.FirstVeto(pods, g.oneOffWriter), diagnose.FirstVeto(pods, g.inMaintenance),
		g.untriedInit(v), g.slowToFail(v), g.unverifiable(v))
}

func beingDebugged(pod rollout.Pod) *diagnose.Veto {
	container, running := pod.DebugContainer()
	if !running {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoMayBeRecovering,
		Advice: fmt.Sprintf("Ephemeral container %s runs in pod %s, so somebody may be repairing it. Wait until that container has ended.", container, pod.Name),
		Next:   "End the debug container", Waivable: true,
	}
}

func (g Gate) initializing(pod rollout.Pod) *diagnose.Veto {
	container, running := pod.RunningInit(g.Clock.Now())
	if !running {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoMayBeRecovering,
		Advice: fmt.Sprintf("Container %s of pod %s is still initializing the pod. It may be in the middle of a migration, which must not be cut short. "+
			"Read its logs.", container, pod.Name),
		Next:     "Read the pod's logs",
		Waivable: true,
	}
}

func (g Gate) withinBudget(pod rollout.Pod) *diagnose.Veto {
	if g.Clock.Reached(pod.BudgetEnds(g.Clock.Now())) {
		return nil
	}
	return &diagnose.Veto{
		Reason:    v1alpha1.VetoMayBeRecovering,
		Advice:    fmt.Sprintf("Pod %s is still within its startup probe's budget or its readiness probe's initial delay, so it may only be slow.", pod.Name),
		Next:      "Wait for the pod to start",
		Waivable:  true,
		Temporary: true,
	}
}

// newWriter vetoes the restart of a waiter in which a container that the holder lacks is writing to a claim. That container
// needs no lock, and may be converting the data.
func (g Gate) newWriter(v Verdict) func(rollout.Pod) *diagnose.Veto {
	return func(pod rollout.Pod) *diagnose.Veto {
		for _, name := range pod.SideWriters(g.Clock.Now()) {
			if !slices.ContainsFunc(v.Pod.Containers(), func(c rollout.Container) bool { return c.Spec.Name == name }) {
				return &diagnose.Veto{
					Reason: v1alpha1.VetoMayBeRecovering,
					Advice: fmt.Sprintf("New container %s of pod %s runs and can write to a claim, and the remedy would restart it. Read its logs.", name, pod.Name),
					Next:   "Read the pod's logs", Waivable: true,
				}
			}
		}
		return nil
	}
}

// oneOffWriter vetoes removing a stale pod in which a container that the latest template lacks is writing to a claim.
func (g Gate) oneOffWriter(pod rollout.Pod) *diagnose.Veto {
	if pod.Revision == g.Workload.TargetRevision() || !g.Read.Has(rollout.InputWholeObjects) {
		return nil // A removal is always confirmed on whole objects.
	}
	name, running := pod.OneOffWriter(g.Workload.Template(), g.Clock.Now())
	if !running {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoMayBeRecovering,
		Advice: fmt.Sprintf("Container %s of pod %s runs and can write to a claim, and the latest template does not have it as it is. "+
			"It may be in the middle of a migration. Read its logs.", name, pod.Name),
		Next: "Read the pod's logs", Waivable: true,
	}
}

// inMaintenance vetoes removing a stale pod whose program was replaced by another command, such as a sleep or a shell. People
// do that to repair a claim's data, often through kubectl exec, which no status shows.
func (g Gate) inMaintenance(pod rollout.Pod) *diagnose.Veto {
	if pod.Revision == g.Workload.TargetRevision() || !g.Read.Has(rollout.InputWholeObjects) {
		return nil // A removal is always confirmed on whole objects.
	}
	name, runs := pod.RunsAnotherProgramThan(g.Workload.Template(), g.Clock.Now())
	if !runs {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoMayBeRecovering,
		Advice: fmt.Sprintf("Container %s of pod %s runs another command than the latest template does, and can write to a claim, "+
			"so somebody may be repairing the data. Check that they have finished.", name, pod.Name),
		Next: "Ask who works in the pod", Waivable: true,
	}
}
