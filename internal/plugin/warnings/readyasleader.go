package warnings

import (
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
)

// asksForLeader matches a path such as /leader. Standbys pass the /healthz/leader-election of client-go's watchdog.
var asksForLeader = regexp.MustCompile(`(?i)[/_-](is)?leader(ship|z)?/?($|\?)`)

// readyOnlyAsLeader guesses that a standby fails its probe, so that the old leader is never asked to go.
func readyOnlyAsLeader(s subject) []Warning {
	const fix = "probe something that a standby answers too, or " + diagnose.FixOldFirst
	if !s.keepsAnOldPod {
		return nil
	}
	for _, c := range s.pod.Containers() {
		for _, probe := range readinessGates(&c.Spec) {
			switch {
			case probe.HTTPGet != nil && asksForLeader.MatchString(probe.HTTPGet.Path):
				return found(SeverityWarning, fmt.Sprintf("Container %s probes %s, which suggests that only the leader is Ready. "+
					"If so, a new pod would wait forever for the old one to step down.", c.Spec.Name, probe.HTTPGet.Path), fix)
			case electsLeader(&c.Spec) && !standbyLikelyPasses(&c.Spec, probe):
				// With several replicas, standbys that are never Ready would have shown long before a rollout.
				return found(warningIf(s.replicas == 1), fmt.Sprintf("Container %s elects a leader, and probes %s. This is a guess: "+
					"if only the leader passes that, a new pod would wait forever for the old one to step down.", c.Spec.Name, probeTarget(probe)), fix)
			}
		}
	}
	return nil
}

func probeTarget(probe *corev1.Probe) string {
	if port, has := probedPort(probe.ProbeHandler); has {
		return "port " + port.String()
	}
	return "a file"
}
