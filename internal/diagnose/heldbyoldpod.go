package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/cause"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// heldByOldPodDetector finds the kinds of HeldResource that take evidence to see, and those of a
// DaemonSet. They are only reported.
func heldByOldPodDetector() Detector {
	return Detector{
		Type: v1alpha1.FindingHeldResource, Kinds: []v1alpha1.WorkloadKind{v1alpha1.KindDeployment, v1alpha1.KindDaemonSet},
		Needs: rollout.InputEvidence, AboutRollout: true, Detect: Input.heldByOldPod,
	}
}

func (in Input) heldByOldPod() []Finding {
	if deployment := in.Deployment(); deployment != nil && !deployment.Overlapping() {
		return nil
	}
	for _, waiter := range in.ReachableTargetPods() {
		old := slices.DeleteFunc(in.OldPods(), func(pod rollout.Pod) bool {
			return pod.Spec.NodeName == "" || in.DaemonSet() != nil && pod.Spec.NodeName != waiter.IntendedNode()
		})
		if len(old) == 0 || !in.hasHadItsTime(waiter) {
			continue
		}
		held, found := in.heldFromUnscheduled(waiter, old)
		if waiter.Spec.NodeName != "" {
			held, found = in.heldFromRunning(waiter, old)
		}
		if found {
			return []Finding{in.reportedHolding(waiter, held)}
		}
	}
	return nil
}

func (in Input) reportedHolding(waiter rollout.Pod, held holding) Finding {
	health, holds := in.Clock.Health(waiter), "holds"
	if in.DaemonSet() != nil {
		held.fix = "set maxSurge to 0 and maxUnavailable to 1 in the DaemonSet's spec.updateStrategy.rollingUpdate"
	}
	explanation, own := heldBy(held.holder, held.what), cause.OfPod(in.Snapshot, waiter, in.Clock.Now())
	switch {
	case held.guess:
		holds = "probably holds"
		explanation.Message = "That is a guess: this may be an ordinary bad release, which the new pod's log would show. " + own.Message
		explanation.Next = "Read the new pod's logs"
	case waiter.Spec.NodeName == "":
		explanation.Message += " The scheduler says " + cause.Quote(cause.WithoutCounts(waiter.SchedulerMessage())) + "."
	default:
		explanation.Message += " " + cause.QuoteLog([]string{held.logLine})
	}
	return Finding{
		Conclusive: true, Pod: held.holder, Waiter: waiter.Name, Health: health, Since: health.Since, Held: held.what, Cause: explanation,
		Summary:      fmt.Sprintf("New pod %s %s while old pod %s %s %s.", waiter.Name, health.Describe(), held.holder.Name, holds, held.what),
		PermanentFix: "To end this for good, " + held.fix + ".",
		Blockers:     noRemedy(),
	}
}

// heldFromUnscheduled finds an old pod without which the scheduler would take a new one.
func (in Input) heldFromUnscheduled(waiter rollout.Pod, old []rollout.Pod) (holding, bool) {
	if held, found := in.holdingAgainst(waiter, in.Clock.Health(waiter), old); found {
		return held, true
	}
	complaint := waiter.SchedulerMessage()
	for _, holder := range old {
		i := slices.IndexFunc(in.Evidence.Nodes, func(node *corev1.Node) bool { return node.Name == holder.Spec.NodeName })
		if i >= 0 && rollout.NodeRefusal(in.Evidence.Nodes[i], waiter) != "" {
			continue // The new pod could not have its place anyway.
		}
		what := cmp.Or(in.heldRoom(waiter, holder), heldSpreadSlot(waiter, holder))
		if claimed := len(waiter.Spec.ResourceClaims) > 0 && len(holder.Spec.ResourceClaims) > 0; claimed && strings.Contains(complaint, "cannot allocate all claims") {
			what = "the device of ResourceClaim " + holder.Spec.ResourceClaims[0].Name
		}
		if what != "" {
			return holding{what: what, holder: holder, fix: fixNoSurge}, true
		}
	}
	return holding{}, false
}

// heldRoom names the resources for which the node of an old pod has room only without that pod, or returns "".
func (in Input) heldRoom(waiter, holder rollout.Pod) string {
	var lacking []string
	wanted, taken, free := waiter.Requests(), holder.Requests(), in.Evidence.Free[holder.Spec.NodeName]
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if !strings.Contains(waiter.SchedulerMessage(), "Insufficient "+string(name)) {
			continue
		}
		room := taken[name]
		if room.Add(free[name]); room.Cmp(wanted[name]) < 0 {
			return ""
		}
		lacking = append(lacking, string(name))
	}
	if lacking == nil {
		return ""
	}
	return "the " + strings.Join(lacking, " and ") + " that the new pod needs on node " + holder.Spec.NodeName
}

// heldSpreadSlot names a hard topology spread that counts an old pod against a new one, or returns "".
func heldSpreadSlot(waiter, holder rollout.Pod) string {
	complaint := strings.ReplaceAll(waiter.SchedulerMessage(), "topology spread constraints (missing required label)", "")
	for _, constraint := range waiter.Spec.TopologySpreadConstraints {
		if strings.Contains(complaint, "topology spread") && constraint.WhenUnsatisfiable == corev1.DoNotSchedule && constraint.LabelSelector != nil &&
			rollout.Selects(constraint.LabelSelector, holder.Labels) && !slices.Contains(constraint.MatchLabelKeys, appsv1.DefaultDeploymentUniqueLabelKey) {
			return "its slot in the topology spread by " + constraint.TopologyKey
		}
	}
	return ""
}

var (
	portInUse  = regexp.MustCompile(`(?i)address (already )?in use|EADDRINUSE|port \S* ?(is|was) already (in use|allocated)`)
	portNumber = regexp.MustCompile(`(?i)(?::|port )([0-9]{2,5})\b`)
	fileLocked = regexp.MustCompile(`(?i)\bf?lock(ed|s|file)?\b|LockObtainFailed|another (process|instance|server)|resource temporarily unavailable`)
	// leaderElection matches lines about a lock that is not a file.
	leaderElection = regexp.MustCompile(`(?i)leader|\blease\b`)
)

// heldFromRunning finds a port or a file that an old pod keeps from a new one which has started. Nothing
// in Kubernetes shows those, so without the new pod's log this is a guess.
func (in Input) heldFromRunning(waiter rollout.Pod, old []rollout.Pod) (holding, bool) {
	container, _ := waiter.FailingContainer(in.Clock.Now())
	log, logRead := in.Evidence.Logs[rollout.ContainerID{Pod: waiter.UID, Container: container.Spec.Name}]
	lines := cause.LastLines(log)
	guess := !logRead && cause.OfPod(in.Snapshot, waiter, in.Clock.Now()).Reason == v1alpha1.CauseContainerCrashed && !container.OneShot
	portLine, lockLine := lineWith(lines, portInUse), lineWith(slices.DeleteFunc(lines, leaderElection.MatchString), fileLocked)
	for _, holder := range old {
		sameNode := holder.Spec.NodeName == waiter.Spec.NodeName
		held := holding{holder: holder, guess: guess, fix: fixNoSurge}
		switch shared := sharedStorage(waiter, holder); {
		case !holder.Running():
		case sameNode && waiter.Spec.HostNetwork && holder.Spec.HostNetwork && (portLine != "" || guess):
			held.what, held.logLine = usedPort(container, portLine)+" of node "+holder.Spec.NodeName+" through hostNetwork", portLine
			return held, true
		case shared != "" && (lockLine != "" || guess && sameNode && strings.HasPrefix(shared, "claim")):
			held.what, held.logLine, held.fix = "a file lock on "+shared, lockLine, fixOldFirst
			return held, true
		}
	}
	return holding{}, false
}

func lineWith(lines []string, pattern *regexp.Regexp) string {
	if i := slices.IndexFunc(lines, pattern.MatchString); i >= 0 {
		return lines[i]
	}
	return ""
}

// usedPort names the port in a line of the log, or else the one that the container's probes ask.
func usedPort(container rollout.Container, line string) string {
	if match := portNumber.FindAllStringSubmatch(line, -1); match != nil {
		return "port " + match[len(match)-1][1]
	}
	switch probe := cmp.Or(container.Spec.ReadinessProbe, container.Spec.LivenessProbe, container.Spec.StartupProbe, &corev1.Probe{}); {
	case probe.HTTPGet != nil:
		return "port " + probe.HTTPGet.Port.String()
	case probe.TCPSocket != nil:
		return "port " + probe.TCPSocket.Port.String()
	default:
		return "a port"
	}
}

// sharedStorage names a claim, or a folder of their node, that two pods can both write to. It returns "" for none.
func sharedStorage(waiter, holder rollout.Pod) string {
	for i := range waiter.Spec.Volumes {
		volume := &waiter.Spec.Volumes[i]
		if claim := volume.PersistentVolumeClaim; claim != nil && !claim.ReadOnly && slices.Contains(holder.ClaimNames(), claim.ClaimName) {
			return "claim " + claim.ClaimName
		}
		if volume.HostPath != nil && holder.Spec.NodeName == waiter.Spec.NodeName && slices.ContainsFunc(holder.Spec.Volumes, func(theirs corev1.Volume) bool {
			return theirs.HostPath != nil && theirs.HostPath.Path == volume.HostPath.Path
		}) {
			return fmt.Sprintf("host path %.200s", volume.HostPath.Path)
		}
	}
	return ""
}
