package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// Brakes are what holds a guard back from outside itself.
type Brakes struct {
	Stop *Stop
	// Neighbours are the guards of the namespace that have a failure in their history.
	Neighbours []*v1alpha1.RolloutGuard
	// RateLimitedUntil is set if the installation's rate lets no pod remedy start now.
	RateLimitedUntil time.Time
	// MissingPermissions are those that a handover or its undo would lack, as in "patch leases".
	MissingPermissions []string
	// DryRunRefusal is the API server's answer to one of DryRuns that it refused.
	DryRunRefusal string
	// Draining is true while the guardian is being uninstalled, which cuts a probation short.
	Draining bool
}

// Stop is the stop annotation of a Namespace.
type Stop struct {
	Namespace, Reason string
}

// StopOn returns the stop of the first Namespace that has one, or nil.
func StopOn(namespaces ...metav1.ObjectMeta) *Stop {
	for i := range namespaces {
		if reason, stopped := namespaces[i].Annotations[v1alpha1.AnnotationStop]; stopped {
			return &Stop{Namespace: namespaces[i].Name, Reason: reason}
		}
	}
	return nil
}

const (
	failuresInAStorm = 5
	stormWindow      = 30 * time.Minute
)

func (p planner) stopped() *Veto {
	if p.Stop == nil {
		return nil
	}
	return &Veto{
		Reason: v1alpha1.BlockStopped,
		Advice: fmt.Sprintf("The guardian is stopped on Namespace %s (%.200q). Remove its annotation %s to start it again.",
			p.Stop.Namespace, p.Stop.Reason, v1alpha1.AnnotationStop),
		Next: "Start the guardian",
	}
}

func (p planner) namespaceExcluded() *Veto {
	if !p.Policy.Excluded {
		return nil
	}
	return &Veto{
		Reason: v1alpha1.BlockNamespaceExcluded,
		Advice: "The chart's limits.excludeNamespaces covers this namespace, so the guardian only reports here. Repair it by hand, or change that value.",
		Next:   "Repair by hand",
	}
}

func (p planner) outsideWindow() *Veto {
	open, until := p.Policy.Windows.Open(p.Now)
	if p.clock.WakeAt(until); open {
		return nil
	}
	return &Veto{
		Reason:   v1alpha1.BlockOutsideWindow,
		Advice:   fmt.Sprintf("None of the guard's allowedWindows is open. The next opens at %s.", until.UTC().Format(time.RFC3339)),
		Next:     "Wait for the window",
		Waivable: true,
		Passing:  true,
	}
}

// storm suspects a cause that no remedy reaches, such as a registry that is down.
func (p planner) storm() *Veto {
	var failures []time.Time
	for _, guard := range p.Neighbours {
		for i := range guard.Status.History {
			if record := &guard.Status.History[i]; record.Outcome.IsFailure() && RemovesPods(record.Type) {
				failures = append(failures, record.FinishedAt.Time)
			}
		}
	}
	slices.SortFunc(failures, time.Time.Compare)
	if len(failures) < failuresInAStorm || p.clock.Reached(failures[len(failures)-failuresInAStorm].Add(stormWindow)) {
		return nil
	}
	return &Veto{
		Reason: v1alpha1.BlockStorm,
		Advice: fmt.Sprintf("At least %d remedies in this namespace have failed within half an hour, so none starts until that has passed. "+
			"Read the guards' history for a common cause.", failuresInAStorm),
		Next:     "Look for a common cause",
		Waivable: true,
	}
}

// lastGate is looked at only once nothing else keeps a pod remedy from starting. It is no part of
// the finding's ID, so an approval stays good while it waits here.
func (p planner) lastGate() *Veto {
	switch {
	case len(p.MissingPermissions) > 0:
		const lookAgain = 30 * time.Second
		p.clock.WakeAt(p.Now.Add(lookAgain))
		return &Veto{
			Reason: v1alpha1.BlockMissingPermission,
			Advice: fmt.Sprintf("The guardian may not %s here, so it could not finish or undo the remedy. Restore its RBAC, with helm upgrade for example.",
				strings.Join(p.MissingPermissions, " or ")),
			Next: "Restore the RBAC",
		}
	case !p.clock.Reached(p.RateLimitedUntil):
		return &Veto{
			Reason:  v1alpha1.BlockRateLimited,
			Advice:  "The chart's limits.remediesPerMinute is used up. Namespaces take turns, and this one's will come; raise the limit if that takes too long.",
			Next:    "Wait for its turn",
			Passing: true,
		}
	default:
		return nil
	}
}
