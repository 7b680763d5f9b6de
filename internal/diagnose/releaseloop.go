package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Loop is a kind of ReleaseLoop.
type Loop int

// The kinds of loop.
const (
	// OperatorFails is an operator that retries an upgrade which fails.
	OperatorFails Loop = iota
	// SomebodyFails is failed upgrades that no controller owns, such as a person's or CI's.
	SomebodyFails
	// OperatorChurns is an operator whose upgrades work, but never end.
	OperatorChurns
)

const (
	failuresInALoop = 3
	longestCycle    = 30 * time.Minute

	upgradesInAChurn = 10
	churnWindow      = 15 * time.Minute
)

// releaseLoop finds a release that is upgraded again and again.
func (e examination) releaseLoop() []Finding {
	if e.Release == nil {
		return nil
	}
	if hold := e.status.Hold; hold != nil {
		if hold.Phase == v1alpha1.PhaseLifting || hold.Evidence.Release != e.Release.Name {
			return nil
		}
		return []Finding{e.failingLoop(OperatorFails, hold.Since.Time, hold.Evidence.OperatorError)}
	}

	ended := slices.DeleteFunc(e.Release.UpgradesSince(e.lastHoldEnded()), func(upgrade rollout.Upgrade) bool { return upgrade.Status.Pending() })
	if failures := e.failuresInARow(ended); len(failures) >= failuresInALoop && !e.settledAfter(failures[0]) {
		loop := OperatorFails
		if slices.ContainsFunc(failures[:failuresInALoop], e.notByOwner) {
			loop = SomebodyFails
		}
		return []Finding{e.failingLoop(loop, e.sinceFirstFound(v1alpha1.FindingReleaseLoop, failures[len(failures)-1].SeenAt), "")}
	}
	if latest := ended[max(0, len(ended)-upgradesInAChurn):]; len(latest) == upgradesInAChurn && !slices.ContainsFunc(latest, e.notByOwner) &&
		latest[len(latest)-1].Status == rollout.StatusDeployed && !e.clock.Reached(latest[0].SeenAt.Add(churnWindow)) {
		return []Finding{{
			Type:    v1alpha1.FindingReleaseLoop,
			Release: e.Release.Name,
			Loop:    OperatorChurns,
			Since:   e.sinceFirstFound(v1alpha1.FindingReleaseLoop, latest[0].SeenAt),
			Summary: fmt.Sprintf("The operator of Helm release %s upgrades it again and again, though the upgrades succeed.", e.Release.Name),
		}}
	}
	return nil
}

func (e examination) notByOwner(upgrade rollout.Upgrade) bool {
	return !e.Release.ByOwner(upgrade, e.Workload())
}

// lastHoldEnded gives a release a fresh start after each hold.
func (e examination) lastHoldEnded() time.Time {
	for i := range e.status.History {
		if record := &e.status.History[i]; record.Action == v1alpha1.ActionHold && record.Outcome == v1alpha1.OutcomeSucceeded {
			return record.FinishedAt.Time
		}
	}
	return time.Time{}
}

// failuresInARow returns the present run of failures, newest first.
func (e examination) failuresInARow(ended []rollout.Upgrade) []rollout.Upgrade {
	var failures []rollout.Upgrade
	next := e.clock.Now()
	for _, upgrade := range slices.Backward(ended) {
		if upgrade.Status != rollout.StatusFailed || next.Sub(upgrade.SeenAt) >= longestCycle || e.ownerChangedSince(upgrade) {
			break
		}
		failures, next = append(failures, upgrade), upgrade.SeenAt
	}
	if len(failures) >= failuresInALoop {
		e.clock.WakeAt(failures[0].SeenAt.Add(longestCycle))
	}
	return failures
}

// ownerChangedSince keeps a fix that arrives during the third failure from being held.
func (e examination) ownerChangedSince(upgrade rollout.Upgrade) bool {
	owner := e.Release.Owner
	return owner != nil && owner.Generation != 0 && upgrade.OwnerGeneration != 0 && upgrade.OwnerGeneration != owner.Generation
}

// settledAfter notices a custom resource that was put back as it was, after which its operator
// has no upgrade to make. Nothing watches the resource, so this looks again by the clock.
func (e examination) settledAfter(failure rollout.Upgrade) bool {
	const timeToReport, interval = 5 * time.Second, 30 * time.Second
	owner := e.Release.Owner
	if owner == nil || owner.Resource == "" {
		return false
	}
	if owner.Settled && e.clock.Reached(failure.SeenAt.Add(timeToReport)) {
		return true
	}
	e.clock.WakeAt(e.clock.Now().Add(interval))
	return false
}

// sinceFirstFound keeps a finding's start from moving as old evidence is dropped.
func (e examination) sinceFirstFound(kind v1alpha1.FindingType, since time.Time) time.Time {
	if i := slices.IndexFunc(e.status.Findings, func(finding v1alpha1.Finding) bool { return finding.Type == kind }); i >= 0 {
		return e.status.Findings[i].Since.Time
	}
	return since.Truncate(time.Second)
}

func (e examination) failingLoop(loop Loop, since time.Time, knownError string) Finding {
	finding := Finding{Type: v1alpha1.FindingReleaseLoop, Release: e.Release.Name, Loop: loop, Since: since, OperatorError: knownError}
	finding.Summary = fmt.Sprintf("Upgrades of Helm release %s keep failing.", e.Release.Name)
	owner := e.Release.Owner
	if owner == nil || loop == SomebodyFails {
		return finding
	}
	finding.OperatorError = cmp.Or(owner.Error, knownError)
	if finding.OperatorError != "" {
		finding.Summary += fmt.Sprintf(" %s %s says: %q.", owner.Kind, owner.Name, finding.OperatorError)
	}
	finding.Cure = fmt.Sprintf("To end the loop, read the operator's log and correct %s %s or its chart. "+
		"Do not restart the operator in the middle of an upgrade, which can cost the release its claims.", owner.Kind, owner.Name)
	return finding
}
