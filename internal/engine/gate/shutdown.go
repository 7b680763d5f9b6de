package gate

import (
	"fmt"
	"slices"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file checks what a pod can do to stored data while it shuts down.

// handoverShutdown applies to the pods that a handover retires or restarts. It is asked only before the remedy begins.
func (g Gate) handoverShutdown(v Verdict) *diagnose.Veto {
	if v.Remedy.Kind != diagnose.HandOver || g.Guard.Status.Remedy != nil || !g.Read.Has(rollout.InputWholeObjects) {
		return nil // A removal is always confirmed on whole objects.
	}
	if veto := diagnose.FirstVeto(g.retires(v), g.withdrawnHook); veto != nil || g.Deployment() == nil {
		return veto
	}
	// If a changed program has run with the data, NoWayBack already asks about that program.
	old := g.Deployment().Set(v.Pod.Revision)
	programsToo := v.Lock != nil && old != nil && g.changedData(old) == ""
	return diagnose.FirstVeto(g.Waiters(), func(waiter rollout.Pod) *diagnose.Veto { return waitersShutdown(waiter, programsToo) })
}

// withdrawnHook vetoes a removal that would run a preStop hook on stored data, after the owner has changed or dropped that hook.
func (g Gate) withdrawnHook(pod rollout.Pod) *diagnose.Veto {
	container, found := pod.PreStopHookNotIn(g.Workload.Template())
	if !found {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoLocalData,
		Advice: fmt.Sprintf("Removing pod %s would run the preStop hook of container %s, which can write to stored data. "+
			"The latest template does not have that hook, so check that it is safe.", pod.Name, container),
		Next: "Check the preStop hook", Waivable: true,
	}
}

// waitersShutdown vetoes restarting a waiter that can write to stored data as it stops, in a preStop hook or in a program that waits
// for a leader lock. The waiter has never led, so it may save an empty or outdated state over the holder's.
func waitersShutdown(waiter rollout.Pod, programsToo bool) *diagnose.Veto {
	writers := waiter.PreStopWriters()
	if programsToo {
		writers = slices.Concat(writers, waiter.UninterruptedWriters())
	}
	if len(writers) == 0 {
		return nil
	}
	return &diagnose.Veto{
		Reason: v1alpha1.VetoLocalData,
		Advice: fmt.Sprintf("The remedy would restart pod %s, whose container %s can write to stored data. "+
			"Check that neither its program nor a preStop hook saves an outdated state when it stops.", waiter.Name, writers[0].Spec.Name),
		Next: "Check the pod's shutdown", Waivable: true,
	}
}
