package diagnose

import (
	"fmt"
	"time"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// secretLeak finds the generated Secrets that a release's forced rollbacks have left behind.
func (e examination) secretLeak() []Finding {
	if e.Release == nil || e.Release.Secrets == nil {
		return nil
	}
	// Nothing watches all that can refer to a Secret, so this looks again by the clock.
	const soonest, latest = time.Minute, 10 * time.Minute
	secrets := e.Release.Secrets
	orphans, next := secrets.Orphans(e.Release.Name, e.policy.Release.LeakedAfter)
	e.clock.WakeAt(rollout.Latest(secrets.ReadAt.Add(soonest), rollout.Earliest(next, secrets.ReadAt.Add(latest))))
	if len(orphans) == 0 {
		return nil
	}
	var oldest time.Time
	for _, orphan := range orphans {
		oldest = rollout.Earliest(oldest, orphan.CreatedAt)
	}
	return []Finding{{
		Type:    v1alpha1.FindingSecretLeak,
		Release: e.Release.Name,
		Orphans: orphans,
		Since:   e.sinceFirstFound(v1alpha1.FindingSecretLeak, oldest),
		Summary: fmt.Sprintf("The ServiceAccounts of Helm release %s have generated Secrets that no ServiceAccount, pod or workload refers to.", e.Release.Name),
	}}
}
