package diagnose

import (
	"fmt"

	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Unfinished finds what a remedy left on a Deployment when its guard was removed by force.
func Unfinished(snapshot rollout.Snapshot, status *v1alpha1.RolloutGuardStatus) (risks []Risk) {
	deployment := snapshot.Deployment()
	if deployment == nil || status.Remedy != nil {
		return nil
	}
	for _, set := range deployment.Sets() {
		if rollout.Marked(set) {
			risks = append(risks, Risk{RiskUnfinished, fmt.Sprintf("A remedy that was cut short still holds ReplicaSet %s, so the Deployment cannot use it. "+
				"If the guardian is running, it releases the ReplicaSet within seconds. If not, run `kubectl guard cleanup -n %s`.", set.Name, set.Namespace)})
		}
	}
	if ptr.Deref(deployment.Spec.RevisionHistoryLimit, 0) == rollout.BorrowedHistoryLimit {
		risks = append(risks, Risk{RiskUnfinished, "An undo by release 0.1 of the guardian was cut short, and the values that it replaced are lost. " +
			"Set spec.strategy, spec.revisionHistoryLimit and spec.paused back, in one change."})
	}
	return risks
}
