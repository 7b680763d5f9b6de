package cause

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file explains a probe that fails, by comparing what it asks with what the container does.

// probe is one probe of a container.
type probe struct {
	*corev1.Probe

	container rollout.Container
	// kind is startup, readiness or liveness.
	kind   string
	reason v1alpha1.CauseReason
}

func (p probe) String() string {
	return fmt.Sprintf("The %s probe of container %s (%s)", p.kind, p.container.Spec.Name, describeHandler(p.container, p.ProbeHandler))
}

// checkProbe is the next step of a cause that points at the probe itself. It is "" for a reason that is about no probe.
func checkProbe(reason v1alpha1.CauseReason) string {
	return map[v1alpha1.CauseReason]string{
		v1alpha1.CauseStartupProbeFailed: "Check the startup probe", v1alpha1.CauseReadinessProbeFailed: "Check the readiness probe",
		v1alpha1.CauseLivenessProbeFailed: "Check the liveness probe",
	}[reason]
}

// killedByProbe goes by the kubelet's Events. Without Events it goes by how long the container ran, and says so.
func killedByProbe(c Case) *v1alpha1.Cause {
	container, exit := c.lastRun()
	if exit == nil {
		return nil
	}
	for _, p := range []probe{
		{container.Spec.StartupProbe, container, "startup", v1alpha1.CauseStartupProbeFailed},
		{container.Spec.LivenessProbe, container, "liveness", v1alpha1.CauseLivenessProbeFailed},
	} {
		if p.Probe == nil {
			continue
		}
		kills, shown := "kills", c.showsKill(p, exit)
		if !shown {
			if c.Evidence.LastEvent(c.Pod, rollout.WithReason("Started", "BackOff")) != nil || !c.Pod.ProbeExplains(p.Probe, exit) {
				continue
			}
			kills = "probably kills"
		}
		return certainIf(shown, c.probeCause(p, fmt.Sprintf("%s %s it, after a budget of %s.", p, kills, policy.FormatDuration(rollout.ProbeBudget(p.Probe))), true))
	}
	return nil
}

// showsKill reports whether the Events show that a probe ended a run. The Event about the kill may have expired, or be about an earlier run.
func (c Case) showsKill(p probe, exit *corev1.ContainerStateTerminated) bool {
	const killed, terminated = 137, 143
	isRecent := func(event *corev1.Event) bool {
		return event != nil && !rollout.EventTime(event).Before(exit.StartedAt.Time)
	}
	fits := c.Pod.ProbeExplains(p.Probe, exit)
	if kill := c.lastEventOf(p.container, "failed "+p.kind+" probe"); kill != nil &&
		(fits || isRecent(kill) || rollout.RunTime(exit) > rollout.ProbeBudget(p.Probe)) {
		return c.use(kill) != ""
	}
	endedBySignal := exit.ExitCode == 0 || exit.ExitCode == killed || exit.ExitCode == terminated
	return fits && endedBySignal && c.lastEventOf(p.container, capitalized(p.kind)+" probe ") != nil
}

// failingProbe explains a container that runs, and has yet to pass its startup or readiness probe.
func failingProbe(c Case) *v1alpha1.Cause {
	container, _ := c.failing()
	p := probe{container.Spec.ReadinessProbe, container, "readiness", v1alpha1.CauseReadinessProbeFailed}
	if container.Spec.StartupProbe != nil && !ptr.Deref(container.Started, false) {
		p = probe{container.Spec.StartupProbe, container, "startup", v1alpha1.CauseStartupProbeFailed}
	}
	if p.Probe == nil || container.State.Running == nil {
		return nil
	}
	state := "fails"
	if c.probeAnswer(container, p.kind) == "" {
		if state = "has not passed"; p.InitialDelaySeconds > 0 {
			state += fmt.Sprintf(", and begins only after an initialDelaySeconds of %d", p.InitialDelaySeconds)
		}
	}
	return c.probeCause(p, fmt.Sprintf("%s %s.", p, state), false)
}

// probeCause prefers a mismatch that shows, then what the log says, and gives stock advice last.
func (c Case) probeCause(p probe, what string, kills bool) *v1alpha1.Cause {
	answer, log := c.probeAnswer(p.container, p.kind), c.read(p.container)
	unchanged := c.unchanged(`\[` + regexp.QuoteMeta(p.container.Spec.Name) + `\]\.(` + p.kind + `Probe|ports)`)
	object, next := c.object(), checkProbe(p.reason)
	fact, advice := c.probeMismatch(p, answer)
	if fact != "" && !log.hasError {
		log.quote = ""
	}
	switch {
	case fact != "" && unchanged:
		advice = "The probe has passed as it is, so the program has changed. Change the program back, or move the probe with it."
	case fact != "":
	case log.advice != "":
		fact, advice, next, object = log.fact, log.advice, log.next, cmp.Or(log.object, object)
	case log.hasError && (!log.wentOn || !c.startedWithoutThePort(p, answer)):
		advice, next = "Fix what the log shows.", "Fix what its log shows"
	default:
		fact, advice = c.stockProbeAdvice(p, answer, kills, unchanged)
	}
	if unchanged && next == checkProbe(p.reason) {
		next = "Check the program"
	}
	return WithLog(New(p.reason, object, next, what, answer, log.quote, fact, advice), log.quote, answer, log.output())
}

var (
	speaksHTTP2  = regexp.MustCompile(`malformed HTTP (response|status code) \\?"\\+x00\\+x00`)
	speaksTLS    = regexp.MustCompile(`malformed HTTP response \\?"\\+x15\\+x03|HTTP request (to an|was sent to) HTTPS`)
	listenedPort = regexp.MustCompile(`(?i)\b(listen(ing)?|serving|started|running|bound|binding)\b.{0,60}`)
	lacksCommand = regexp.MustCompile(`executable file not found|command not found|\bsh: .{0,60}: not found`)
	onLoopback   = regexp.MustCompile(`(127\.0\.0\.1|localhost|\[::1\]):\d`)
	timedOut     = regexp.MustCompile(`context deadline exceeded|Client\.Timeout|i/o timeout|timed out after|command timed out`)
)

// probeMismatch says how a probe asks in the wrong place or in the wrong way, if that shows.
func (c Case) probeMismatch(p probe, answer string) (fact, advice string) {
	port := portOf(p.container.Spec, p.Probe)
	switch {
	case p.Exec == nil && port == 0 && cmp.Or(p.HTTPGet != nil, p.TCPSocket != nil):
		return "The container declares no port of that name.", "Correct the name of the probe's port."
	case speaksHTTP2.MatchString(answer):
		return "That port speaks gRPC or HTTP/2, and the probe speaks HTTP/1.", "Use a grpc or tcpSocket probe."
	case speaksTLS.MatchString(answer+c.log(p.container)) && p.HTTPGet != nil && p.HTTPGet.Scheme != corev1.URISchemeHTTPS:
		return "That port speaks TLS, and the probe does not.", "Set the probe's scheme to HTTPS."
	case strings.Contains(answer, "HTTP response to HTTPS"):
		return "That port speaks plain HTTP, and the probe uses TLS.", "Set the probe's scheme to HTTP."
	case lacksCommand.MatchString(answer):
		return "The image or its shell does not have a command that the probe uses.", "Use a command that the image has, or another kind of probe."
	case !nothingListens.MatchString(answer) || port == 0:
		return "", ""
	}
	listening, loopback := c.listening(p.container)
	switch {
	case slices.Contains(loopback, port):
		return "The program listens on that port only on localhost, and the kubelet asks the pod's address.", "Make the program listen on 0.0.0.0."
	case len(listening) > 0 && !slices.Contains(listening, port) && !c.read(p.container).hasError:
		return fmt.Sprintf("The log shows that the program listens on port %d, not %d.", listening[len(listening)-1], port), "Make the two ports agree."
	default:
		return "", ""
	}
}

// listening returns the ports on which a container's log says that it listens, and those of them that are only on localhost.
func (c Case) listening(container rollout.Container) (ports, loopback []int32) {
	for line := range strings.Lines(timestamp.ReplaceAllString(c.log(container), "")) {
		if said := listenedPort.FindString(line); said != "" && !telling.MatchString(line) {
			if ports = append(ports, portsIn(said)...); onLoopback.MatchString(said) {
				loopback = append(loopback, portsIn(said)...)
			}
		}
	}
	return ports, loopback
}

var hasStarted = regexp.MustCompile(`(?i)\b(started( in | successfully|\.?$)|start-?up (is )?complete|normal operations|ready (to|for) |is (up and )?running)`)

// startedWithoutThePort reports whether a program says that it is up, although the probe's port is closed.
func (c Case) startedWithoutThePort(p probe, answer string) bool {
	return p.Exec == nil && nothingListens.MatchString(answer) &&
		slices.ContainsFunc(readLog(c.log(p.container)), func(line logLine) bool { return line.severity < suspicious && hasStarted.MatchString(line.text) })
}

// standbyOf says that a pod which was never Ready may only be waiting for a lock that the one Ready pod of its template holds. Otherwise it returns "".
func (c Case) standbyOf() string {
	ready := slices.DeleteFunc(c.ActivePodsOf(c.Pod.Revision), func(pod rollout.Pod) bool { return !pod.Ready() })
	for _, lock := range c.Locks {
		if holder, held := c.Holder(lock); held && len(ready) == 1 && holder.Is(ready[0]) && !c.Pod.WasEverReady() {
			return fmt.Sprintf("Only pod %s is Ready, and it holds %s, so this pod may be a standby.", holder.Name, lock)
		}
	}
	return ""
}

func (c Case) stockProbeAdvice(p probe, answer string, kills, unchanged bool) (fact, advice string) {
	port, declared := portOf(p.container.Spec, p.Probe), tcpPorts(p.container.Spec)
	refused := nothingListens.MatchString(answer)
	switch usual := c.usualStart(); {
	case kills && usual > rollout.ProbeBudget(p.Probe):
		return fmt.Sprintf("The other pods took %s to become Ready.", policy.FormatDuration(usual)), "Give the probe a budget that covers the start."
	case c.standbyOf() != "":
		return c.standbyOf(), "If its log shows that it waits for the lock, make the program pass its probes while it waits."
	case c.onlyThisPod() != "" && p.Exec == nil:
		return "The probe is unchanged. " + c.onlyThisPod(),
			"Check what the program cannot reach from there, such as DNS. If it is only slow there, give it more time with a startup probe."
	case unchanged && kills && (refused || answer == "" || p.Exec != nil):
		return "The probe is unchanged, and has passed before.", "Find out why the program no longer starts in that time. If it needs longer, add a startup probe."
	case unchanged && strings.Contains(answer, "statuscode: 404"):
		return "The probe is unchanged, and has passed before, so the program no longer serves that path on that port.",
			"Find out where this version serves it, and move the probe there."
	case unchanged:
		return "The probe is unchanged, and has passed before.", "Find out what keeps the program from answering it."
	case c.startedWithoutThePort(p, answer) && (len(declared) == 0 || slices.Contains(declared, port)):
		return fmt.Sprintf("Its log shows that the program has started, but nothing listens on port %d. Declaring a containerPort does not move the program.", port),
			"Find out on which port the image listens, and use that port in the probe."
	case (refused || p.Exec != nil && noConnection.MatchString(answer)) && kills && c.log(p.container) != "" && !listenedPort.MatchString(c.log(p.container)):
		return "Its log shows no sign that it had finished starting.", "Give the program more time, with a startup probe that has a higher failureThreshold."
	case refused && kills && !listenedPort.MatchString(c.log(p.container)):
		return "Nothing listens on that port by then.",
			"If the program is slow to start, give it more time with a startup probe. Otherwise check on which port it listens."
	case refused && len(declared) > 0 && !slices.Contains(declared, port):
		return fmt.Sprintf("Nothing listens on that port, and the container declares port %d.", declared[0]),
			"Check that this version of the program, as it is configured, opens the probe's port at all."
	case strings.Contains(answer, "statuscode: 404"):
		return "The program does not serve that path.", "Correct the probe's path, or use a version of the program that serves it."
	case strings.Contains(answer, "statuscode: 401") || strings.Contains(answer, "statuscode: 403"):
		return "The program refuses the kubelet on that path.", "Use a path that needs no login."
	case timedOut.MatchString(answer):
		return fmt.Sprintf("The probe waits %ds for an answer.", max(1, p.TimeoutSeconds)), "Raise timeoutSeconds, or find out what makes the program slow."
	case p.Exec != nil && answer != "" && !refused:
		return "", "Fix what that answer shows. If it can never be otherwise, change what the probe asks."
	case kills && p.kind == "liveness" && p.container.Spec.ReadinessProbe != nil &&
		reflect.DeepEqual(p.ProbeHandler, p.container.Spec.ReadinessProbe.ProbeHandler):
		return "It asks the same as the readiness probe, so a program that is only not Ready yet is killed.",
			"Add a startup probe, or ask for less in the liveness probe."
	case kills && p.kind == "startup":
		return "", "If the program needs longer, raise the probe's failureThreshold. Otherwise correct the probe."
	case kills:
		return "", "If the program is slow to start, add a startup probe. Otherwise correct the probe."
	case refused:
		return "Nothing listens on that port of the pod's address.", "Check that the program has started, and where it listens."
	default:
		return "", "Fix what keeps the program from answering, or correct the probe."
	}
}

// usualStart returns the shortest time in which a pod of the workload became Ready, or zero.
func (c Case) usualStart() (shortest time.Duration) {
	for _, pod := range c.Pods {
		if took := pod.StartTime() - pod.InitTime(); took > 0 && (shortest == 0 || took < shortest) {
			shortest = took
		}
	}
	return shortest
}

func capitalized(word string) string { return strings.ToUpper(word[:1]) + word[1:] }

// urlQuery matches the query of a probe's URL, which can be a key under any name.
var urlQuery = regexp.MustCompile(`(://[^\s"?]*\?)[^\s"]+`)

// probeAnswer returns a sentence with the last answer to a probe, or "".
func (c Case) probeAnswer(container rollout.Container, kind string) string {
	said := c.containerEvent(container, capitalized(kind)+" probe ")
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
