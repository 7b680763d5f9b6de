package diagnose

import (
	"fmt"
	"strings"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// releasePending finds a Helm operation that does not end.
func (e examination) releasePending() []Finding {
	if e.Release == nil {
		return nil
	}
	record, pending := e.Release.Pending()
	if !pending || !e.clock.Reached(record.CreatedAt.Add(e.policy.Release.PendingAfter)) {
		return nil
	}
	finding := Finding{
		Type:    v1alpha1.FindingReleasePending,
		Release: e.Release.Name,
		Since:   record.CreatedAt,
		Summary: fmt.Sprintf("Version %d of Helm release %s stays %s.", record.Version, e.Release.Name, record.Status),
		Cure:    "See whether the program that runs Helm is still at work. If it is not, roll the release back with helm rollback.",
	}
	if hooks := strings.Join(e.Release.Hooks, ", "); hooks != "" {
		finding.Summary += fmt.Sprintf(" Hook Job %s has not finished.", hooks)
		finding.Cure = "Read its pod's Events and logs. Do not delete the Job: Helm would take that for success, and go on without the hook. " +
			"To fail it, set its spec.activeDeadlineSeconds to 1."
	}
	return []Finding{finding}
}
