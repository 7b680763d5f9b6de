package cause

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file has the causes for which a container that runs does not stay up, or become Ready.

// lastRun returns the container that keeps the pod from working, and how its last run ended. That is nil
// if it has not ended, or has been Ready since.
func (c Case) lastRun() (rollout.Container, *corev1.ContainerStateTerminated) {
	container, _ := c.failing()
	exit := container.LastExit()
	if exit == nil || c.Pod.Health(c.Now).State != rollout.CrashLooping && container.State.Running != nil &&
		c.Pod.ReadinessSince().After(container.State.Running.StartedAt.Time) {
		return container, nil
	}
	return container, exit
}

func outOfMemory(c Case) *v1alpha1.Cause {
	container, exit := c.lastRun()
	if exit == nil || exit.Reason != "OOMKilled" {
		return nil
	}
	limit := container.Spec.Resources.Limits.Memory()
	if pod := c.Pod.Spec.Resources; limit.IsZero() && pod != nil {
		limit = pod.Limits.Memory()
	}
	if limit.IsZero() {
		return New(v1alpha1.CauseOutOfMemory, "Node/"+c.Pod.Spec.NodeName, "Request enough memory",
			fmt.Sprintf("Container %s has no memory limit, and is OOM-killed because node %s runs out of memory.", container.Spec.Name, c.Pod.Spec.NodeName),
			"Give it a memory request that covers what it uses.")
	}
	return New(v1alpha1.CauseOutOfMemory, c.object(), "Raise the memory limit",
		fmt.Sprintf("Container %s runs out of memory, and is OOM-killed at its limit of %s.", container.Spec.Name, limit),
		"Raise the limit, or make the program use less.")
}

// killedByProbe goes by the kubelet's Event. Without Events it goes by how long the container ran, and says so.
func killedByProbe(c Case) *v1alpha1.Cause {
	container, exit := c.lastRun()
	if exit == nil {
		return nil
	}
	for _, p := range []struct {
		kind   string
		probe  *corev1.Probe
		reason v1alpha1.CauseReason
		advice string
	}{
		{
			"startup", container.Spec.StartupProbe, v1alpha1.CauseStartupProbeFailed,
			"If the program needs longer, raise the probe's failureThreshold. Otherwise correct the probe.",
		},
		{"liveness", container.Spec.LivenessProbe, v1alpha1.CauseLivenessProbeFailed, "Correct the probe or, if the program is slow to start, add a startup probe."},
	} {
		kills, shown := "kills", c.containerEvent(container, "failed "+p.kind+" probe") != ""
		if !shown {
			if c.Evidence.LastEvent(c.Pod, rollout.WithReason("Started", "BackOff")) != nil || !c.Pod.ProbeExplains(p.probe, exit) {
				continue
			}
			kills = "probably kills"
		}
		if p.probe != nil {
			answer, log := c.probeAnswer(container, p.kind), c.logQuote(container)
			return certainIf(shown, WithLog(New(p.reason, c.object(), "Check the "+p.kind+" probe",
				fmt.Sprintf("The %s probe of container %s (%s) %s it, after a budget of %s.",
					p.kind, container.Spec.Name, describeHandler(container, p.probe.ProbeHandler), kills, policy.FormatDuration(rollout.ProbeBudget(p.probe))),
				answer, log, p.advice), log, answer))
		}
	}
	return nil
}

func crashed(c Case) *v1alpha1.Cause {
	container, exit := c.lastRun()
	// One crash does not explain a container that has been running unready ever since.
	if exit == nil || c.Pod.Health(c.Now).State != rollout.CrashLooping && container.State.Running != nil && container.RestartCount < 2 {
		return nil
	}
	kind, log := map[bool]string{true: "Init container", false: "Container"}[container.OneShot], c.logQuote(container)
	if exit.ExitCode == 0 {
		return WithLog(New(v1alpha1.CauseContainerCompleted, c.object(), "Keep the container running",
			fmt.Sprintf("%s %s ends with exit code 0, and is started again each time.", kind, container.Spec.Name), log,
			"Give it a command that keeps running in the foreground."), log)
	}
	var message string
	if lines := LastLines(exit.Message); len(lines) > 0 {
		message = "Its termination message is " + quoteProgram(strings.Join(lines, " "), longestText) + "."
	}
	next, advice := "Fix what its log shows", "Fix what that shows, in the program, its configuration or what it depends on."
	if log == "" && message == "" {
		next, advice = "Read the pod's logs", "Its log is not quoted here. kubectl guard explain quotes it, if it has one."
	}
	return WithLog(New(v1alpha1.CauseContainerCrashed, c.object(), next,
		fmt.Sprintf("%s %s exits with code %d.", kind, container.Spec.Name, exit.ExitCode), message, log, advice), log, message)
}

func readinessGate(c Case) *v1alpha1.Cause {
	if _, containerFails := c.failing(); containerFails {
		return nil
	}
	for _, gate := range c.Pod.Spec.ReadinessGates {
		text := fmt.Sprintf("Its containers are Ready, but nothing has set its readiness gate %.316s.", gate.ConditionType)
		i := slices.IndexFunc(c.Pod.Status.Conditions, func(condition corev1.PodCondition) bool { return condition.Type == gate.ConditionType })
		if i >= 0 {
			condition := c.Pod.Status.Conditions[i]
			if condition.Status == corev1.ConditionTrue {
				continue
			}
			text = saying(fmt.Sprintf("Its containers are Ready, but its readiness gate %.316s is not", gate.ConditionType), cmp.Or(condition.Message, condition.Reason))
		}
		return New(v1alpha1.CauseReadinessGate, c.object(), "Check who sets the gate", text, "Check the controller that sets the gate, or remove the gate.")
	}
	return nil
}

var (
	aboutPeers = regexp.MustCompile(`(?i)quorum|\bpeers?\b|(leader|master) (not discovered|election)|no (leader|master)`)
	// wrongProbe matches the answers of a probe that asks in the wrong place.
	wrongProbe = regexp.MustCompile(`connection refused|statuscode: 4\d\d|executable file not found|no such file|HTTP response to HTTPS`)
)

// waitingForPeers explains a member that cannot be Ready without pods which OrderedReady creates after it.
func waitingForPeers(c Case) *v1alpha1.Cause {
	set := c.StatefulSet()
	container, _ := c.failing()
	if set == nil || set.Parallel() || container.State.Running == nil {
		return nil
	}
	missing, answer := set.Gap(c.Pods).MissingNames, c.probeAnswer(container, "readiness")
	said := answer + " " + strings.Join(LastLines(c.log(container)), " ")
	shown := aboutPeers.MatchString(said) || slices.ContainsFunc(missing, func(peer string) bool { return strings.Contains(said, peer) })
	// A member that is Ready already shows that the missing ones are not needed.
	if len(missing) == 0 || !shown && (wrongProbe.MatchString(answer) || c.log(container) != "" || slices.ContainsFunc(c.Pods, rollout.Pod.Ready)) {
		return nil
	}
	waits, probe := "waits", ""
	if !shown {
		waits = "probably waits"
	}
	if asked := container.Spec.ReadinessProbe; asked != nil {
		probe = fmt.Sprintf("It has not passed the readiness probe of container %s (%s).", container.Spec.Name, describeHandler(container, asked.ProbeHandler))
	}
	log := c.logQuote(container)
	return certainIf(shown, WithLog(New(v1alpha1.CauseWaitingForPeers, "StatefulSet/"+set.Name, "Let its peers start",
		fmt.Sprintf("It %s for its peers, and OrderedReady creates %s only once it is Ready.", waits, missing[0]),
		probe, answer, log, PeersAdvice(set)), log, answer))
}

// PeersAdvice says how to let a StatefulSet's members start together.
func PeersAdvice(set *rollout.StatefulSet) string {
	return "Use a readiness probe that needs no peers. Or use podManagementPolicy Parallel, which cannot be changed in place: " +
		fmt.Sprintf("run `kubectl delete -n %s statefulset %s --cascade=orphan`, which keeps the pods, and create it again.", set.Namespace, set.Name)
}

// failingProbe explains a container that runs, and has yet to pass its startup or readiness probe.
func failingProbe(c Case) *v1alpha1.Cause {
	container, _ := c.failing()
	kind, probe, reason := "readiness", container.Spec.ReadinessProbe, v1alpha1.CauseReadinessProbeFailed
	if container.Spec.StartupProbe != nil && !ptr.Deref(container.Started, false) {
		kind, probe, reason = "startup", container.Spec.StartupProbe, v1alpha1.CauseStartupProbeFailed
	}
	if probe == nil || container.State.Running == nil {
		return nil
	}
	answer := c.probeAnswer(container, kind)
	state, advice := "fails", "Correct the probe, or fix what keeps the program from answering it."
	switch {
	case answer == "" && probe.InitialDelaySeconds > 0:
		state = fmt.Sprintf("has not passed, and begins only after an initialDelaySeconds of %d", probe.InitialDelaySeconds)
	case answer == "":
		state = "has not passed"
	case strings.Contains(answer, "connection refused"):
		advice = "Nothing listens on that port of the pod's address. Correct the probe's port, or what the program listens on."
	}
	log := c.logQuote(container)
	return WithLog(New(reason, c.object(), "Check the "+kind+" probe",
		fmt.Sprintf("The %s probe of container %s (%s) %s.", kind, container.Spec.Name, describeHandler(container, probe.ProbeHandler), state),
		answer, log, advice), log, answer)
}

// urlQuery matches the query of a probe's URL, which can be a key under any name.
var urlQuery = regexp.MustCompile(`(://[^\s"?]*\?)[^\s"]+`)

// probeAnswer returns a sentence with the last answer to a probe, or "".
func (c Case) probeAnswer(container rollout.Container, kind string) string {
	said := c.containerEvent(container, strings.ToUpper(kind[:1])+kind[1:]+" probe ")
	_, answer, _ := strings.Cut(eventPrefix.ReplaceAllString(said, ""), ": ")
	if strings.TrimSpace(answer) == "" {
		return ""
	}
	return "The answer is " + quoteProgram(runtimeID.ReplaceAllString(urlQuery.ReplaceAllString(answer, "${1}"+mask), "..."), longestText) + "."
}

// describeHandler says what a probe asks, as in "HTTP GET /ready on port 8080".
func describeHandler(container rollout.Container, handler corev1.ProbeHandler) string {
	port := func(port intstr.IntOrString) string {
		for _, declared := range container.Spec.Ports {
			if port.Type == intstr.String && declared.Name == port.StrVal {
				return fmt.Sprintf("%s, %d", declared.Name, declared.ContainerPort)
			}
		}
		return port.String()
	}
	switch {
	case handler.HTTPGet != nil:
		path, _, _ := strings.Cut(handler.HTTPGet.Path, "?")
		return fmt.Sprintf("%s GET %.100s on port %s", cmp.Or(handler.HTTPGet.Scheme, corev1.URISchemeHTTP), path, port(handler.HTTPGet.Port))
	case handler.TCPSocket != nil:
		return "TCP on port " + port(handler.TCPSocket.Port)
	case handler.GRPC != nil:
		return fmt.Sprintf("gRPC on port %d", handler.GRPC.Port)
	case handler.Exec != nil && len(handler.Exec.Command) > 0:
		program, _, _ := strings.Cut(handler.Exec.Command[0], " ") // Its arguments may hold a password.
		program, _, _ = strings.Cut(program, "=")
		return fmt.Sprintf("the command %.100s", program)
	default:
		return "of another kind"
	}
}
