package warnings

import (
	"fmt"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// unfinishedRemedy finds what a remedy left on a Deployment when its guard was removed by force.
func unfinishedRemedy(s subject) (warnings []Warning) {
	deployment := s.Deployment()
	if deployment == nil || s.Remedying {
		return nil
	}
	for _, set := range deployment.Sets() {
		if rollout.Held(set) {
			warnings = append(warnings, found(SeverityWarning,
				fmt.Sprintf("A remedy that was cut short has left its mark on ReplicaSet %s, and no guard is finishing it.", set.Name),
				fmt.Sprintf("if the guardian is running, it carries the remedy on within seconds. If not, run `kubectl guard cleanup -n %s`", set.Namespace))...)
		}
	}
	return warnings
}
