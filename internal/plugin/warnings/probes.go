package warnings

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// This file has what the checks read from a container's probes and flags.

var (
	// aboutHealth matches the paths, port names and flags of what a program serves whether or not it leads.
	aboutHealth     = regexp.MustCompile(`(?i)health|read(y|iness)|live(z|ness)?\b|ping|probe|metrics|prom|monitoring|webhook|status|version`)
	electionFlag    = regexp.MustCompile(`(?i)^--?(enable[-_]?)?leader[-_]?elect(ion)?([-_.]enabled?)?(=(true|1))?$`)
	electionSetting = regexp.MustCompile(`(^|_)LEADER_?ELECT(ION)?(_ENABLED?)?$`)
)

// readinessGates returns the probes that a container must pass before its pod is Ready.
func readinessGates(c *corev1.Container) []*corev1.Probe {
	return slices.DeleteFunc([]*corev1.Probe{c.StartupProbe, c.ReadinessProbe}, func(probe *corev1.Probe) bool { return probe == nil })
}

// words splits a container's command line, which may be a shell script.
func words(c *corev1.Container) []string {
	return strings.Fields(strings.Join(slices.Concat(c.Command, c.Args), " "))
}

func hasVariable(c *corev1.Container, name string) bool {
	return slices.ContainsFunc(c.Env, func(variable corev1.EnvVar) bool { return variable.Name == name })
}

// electsLeader reports whether a flag or a variable turns leader election on.
func electsLeader(c *corev1.Container) bool {
	return slices.ContainsFunc(words(c), electionFlag.MatchString) || slices.ContainsFunc(c.Env, func(variable corev1.EnvVar) bool {
		return electionSetting.MatchString(variable.Name) && !strings.Contains(variable.Name, "DISABLE") && strings.EqualFold(variable.Value, "true")
	})
}

// probedPort returns the port that a probe connects to, if it has one.
func probedPort(handler corev1.ProbeHandler) (intstr.IntOrString, bool) {
	switch {
	case handler.HTTPGet != nil:
		return handler.HTTPGet.Port, true
	case handler.TCPSocket != nil:
		return handler.TCPSocket.Port, true
	case handler.GRPC != nil:
		return intstr.FromInt32(handler.GRPC.Port), true
	default:
		return intstr.IntOrString{}, false
	}
}

// standbyLikelyPasses reports whether a probe asks for something that programs serve before they lead,
// as controller-runtime does its /healthz, /readyz, metrics and webhooks.
func standbyLikelyPasses(c *corev1.Container, probe *corev1.Probe) bool {
	if probe.Exec != nil {
		// A file that is there once the program is "ready" is the usual way to show leadership.
		command := strings.Join(probe.Exec.Command, " ")
		return !looksAtFile.MatchString(command)
	}
	port, _ := probedPort(probe.ProbeHandler)
	return probe.HTTPGet != nil && aboutHealth.MatchString(probe.HTTPGet.Path) || isHealthPort(c, port)
}

var looksAtFile = regexp.MustCompile(`(^|[\s/])(stat|cat|ls|test -[ef]|\[ -[ef]) +/(tmp|run|var)/`)

// isHealthPort reports whether a port's name, or the flag that sets it, is about health.
func isHealthPort(c *corev1.Container, port intstr.IntOrString) bool {
	const webhookPort, probePort = "9443", "8081" // The kubebuilder scaffold's.
	number := port.String()
	for _, declared := range c.Ports {
		if own := strconv.Itoa(int(declared.ContainerPort)); own == number || declared.Name == number {
			if number = own; aboutHealth.MatchString(declared.Name) {
				return true
			}
		}
	}
	return number == webhookPort || number == probePort || slices.ContainsFunc(words(c), func(word string) bool {
		return aboutHealth.MatchString(word) && (strings.HasSuffix(word, ":"+number) || strings.HasSuffix(word, "="+number))
	})
}
