package cause

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

func schedulingGated(c Case) *v1alpha1.Cause {
	var gates []string
	for _, gate := range c.Pod.Spec.SchedulingGates {
		gates = append(gates, gate.Name)
	}
	if gates == nil {
		return nil
	}
	return New(v1alpha1.CauseSchedulingGated, c.object(), "Check who owns the gate",
		fmt.Sprintf("It has the scheduling gate %.300s, so the scheduler does not look at it.", strings.Join(gates, ", ")),
		"Check the controller that is meant to remove the gate.")
}

func noScheduler(c Case) *v1alpha1.Cause {
	if c.Pod.Spec.NodeName != "" {
		return nil
	}
	return New(v1alpha1.CauseNoScheduler, c.object(), "Check the scheduler",
		fmt.Sprintf("Its scheduler, %.253s, has not looked at it.", cmp.Or(c.Pod.Spec.SchedulerName, corev1.DefaultSchedulerName)),
		"Check that a scheduler of that name runs, or correct schedulerName.")
}

// unschedulable explains the scheduler's message. It gives one reason for each node, so this picks the
// reason of the nodes that came closest, and quotes the rest.
func unschedulable(c Case) *v1alpha1.Cause {
	message := WithoutCounts(c.Pod.SchedulerMessage())
	if message == "" {
		return nil
	}
	if other, found := c.repelledBy(message); found && other.Revision != c.Workload.TargetRevision() {
		return New(v1alpha1.CausePodAntiAffinity, "Pod/"+other.Name, "Replace "+other.Name,
			fmt.Sprintf("Pod %s, of an earlier revision, still has a required podAntiAffinity rule (%s) that keeps this one away: %s.",
				other.Name, affinityTerms(other.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution), Quote(message)),
			fmt.Sprintf("Add a node or, when it can be spared, run `kubectl delete -n %s pod %s`.", other.Namespace, other.Name))
	}
	patterns, reasons := c.adapted(schedulerReasons()), message
	without := func(reason v1alpha1.CauseReason) {
		patterns = slices.DeleteFunc(patterns, func(p pattern) bool { return p.reason == reason })
	}
	// A node that is tainted or cordoned is not checked any further, so it may or may not be one that the pod selects.
	switch node, rest := c.refusingNode(), controlPlaneTaint.ReplaceAllString(message, ""); {
	case node != nil:
		if without(v1alpha1.CauseNodeSelectorMismatch); rollout.CordonedFor(node, c.Pod) {
			without(v1alpha1.CauseUntoleratedTaint)
		}
	case c.Evidence.AllNodes && len(c.intendedNodes()) == 0:
		reasons += ", node affinity"
	case strings.Contains(rest, "node(s)"):
		reasons = rest
	}
	for i := range patterns {
		if p := &patterns[i]; p.reason == v1alpha1.CauseInsufficientResources && c.largerThanAnyNode() {
			p.advice, p.next = "Lower the requests, or add a larger node.", "Lower the requests"
		}
	}
	detail, object := c.schedulingDetail(recognise(patterns, reasons, "").Reason, message)
	return recogniseBy(patterns, reasons, message, cmp.Or(object, c.object()), detail, c.autoscalerQuote())
}

var (
	nodeCounts       = regexp.MustCompile(`^\d+/\d+ nodes are available: (\d+ )?|(^|, )\d+ `)
	autoscalerCounts = regexp.MustCompile(`(, |: )\d+ `)
	// The scheduler goes on to say what it tried to free, which is never the cause.
	afterthought = regexp.MustCompile(`\.? (preemption:|no new claims to deallocate|still not schedulable).*`)
)

// WithoutCounts returns the reasons in a scheduler's message, without the numbers of nodes, which also decide their order.
func WithoutCounts(message string) string {
	reasons := nodeCounts.Split(strings.TrimSuffix(afterthought.ReplaceAllString(message, ""), "."), -1)
	slices.Sort(reasons)
	return strings.Join(slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" }), ", ")
}

// repelledBy finds a pod of the workload whose anti-affinity keeps the pod away, although the pod has
// no such rule itself.
func (c Case) repelledBy(message string) (rollout.Pod, bool) {
	return c.FindPod(func(other rollout.Pod) bool {
		return strings.Contains(message, "existing pods anti-affinity") && other.Spec.NodeName != "" && !other.Finished() &&
			other.Repels(c.Pod) && !c.Pod.Repels(other)
	})
}

// repellingStranger names a pod of another workload that the pod's own anti-affinity selects.
func (c Case) repellingStranger() string {
	for _, other := range c.Evidence.Repelled {
		if _, own := c.PodWithUID(other.UID); !own && other.Spec.NodeName != "" && !other.Finished() {
			return fmt.Sprintf(" That also selects the pods of another workload, such as %s on node %s, so its labels may be too few.", other.Name, other.Spec.NodeName)
		}
	}
	return ""
}

// schedulingDetail says what the pod asks for, and names a better object to look at if there is one.
func (c Case) schedulingDetail(reason v1alpha1.CauseReason, message string) (sentence, object string) {
	spec := &c.Pod.Spec
	affinity := ptr.Deref(spec.Affinity, corev1.Affinity{})
	switch reason {
	case v1alpha1.CauseInsufficientResources:
		return c.requestsDetail(message), ""
	case v1alpha1.CauseHostPortInUse:
		return "It needs host port " + strings.Join(c.Pod.HostPorts(), ", ") + ".", ""
	case v1alpha1.CauseNodeSelectorMismatch:
		return cmp.Or(c.absentLabel(), nodeSelection(spec)), ""
	case v1alpha1.CausePodAffinity:
		return "Its rule is " + affinityTerms(ptr.Deref(affinity.PodAffinity, corev1.PodAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution) + ".", ""
	case v1alpha1.CausePodAntiAffinity:
		if terms := ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution; len(terms) > 0 {
			return "Its required podAntiAffinity is " + affinityTerms(terms) + "." + c.repellingStranger(), ""
		}
	case v1alpha1.CauseTopologySpread:
		return spreadConstraints(spec), ""
	case v1alpha1.CauseUntoleratedTaint, v1alpha1.CauseNodeCordoned:
		if node := c.refusingNode(); node != nil {
			return c.refusalDetail(node), "Node/" + node.Name
		}
	case v1alpha1.CauseVolumeUnreachable, v1alpha1.CauseVolumeInUse, v1alpha1.CauseClaimNotBound:
		if claims := c.Pod.AllClaimNames(); len(claims) > 0 {
			return "It mounts claim " + strings.Join(claims, ", ") + ".", "PersistentVolumeClaim/" + claims[0]
		}
	default:
	}
	return "", ""
}

func (c Case) requestsDetail(message string) string {
	var amounts []string
	requests := c.Pod.Requests()
	for _, resource := range slices.Sorted(maps.Keys(requests)) {
		amount := requests[resource]
		if !strings.Contains(message, "Insufficient "+string(resource)) {
			continue
		}
		text := amount.String() + " of " + string(resource)
		if c.noNodeHas(resource) {
			text += ", which is more than any node has"
		}
		amounts = append(amounts, text)
	}
	if amounts == nil {
		return ""
	}
	return "It requests " + strings.Join(amounts, " and ") + "."
}

// largerThanAnyNode reports whether more nodes of the same size, or fewer other pods, would be of no use to the pod.
func (c Case) largerThanAnyNode() bool {
	return c.noNodeHas(corev1.ResourceCPU) || c.noNodeHas(corev1.ResourceMemory)
}

// noNodeHas reports whether the pod requests more of a resource than any node has in all.
func (c Case) noNodeHas(resource corev1.ResourceName) bool {
	amount := c.Pod.Requests()[resource]
	has := func(node *corev1.Node) bool { return amount.Cmp(node.Status.Allocatable[resource]) <= 0 }
	return c.Evidence.AllNodes && !slices.ContainsFunc(c.Evidence.Nodes, has)
}

func (c Case) autoscalerQuote() string {
	switch event := c.Evidence.AutoscalerEvent(c.Pod); {
	case event == nil:
		return ""
	case rollout.AddsANode(event):
		return "The node autoscaler is adding a node."
	default:
		return "The node autoscaler adds no node: " + Quote(autoscalerCounts.ReplaceAllString(c.use(event), "$1")) + "."
	}
}

func nodeSelection(spec *corev1.PodSpec) string {
	var rules []string
	if len(spec.NodeSelector) > 0 {
		rules = append(rules, labels.Set(spec.NodeSelector).String())
	}
	for _, term := range requiredNodeTerms(spec) {
		for _, rule := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			rules = append(rules, fmt.Sprintf("%s %s %v", rule.Key, rule.Operator, rule.Values))
		}
	}
	return fmt.Sprintf("It selects nodes by %.400s.", strings.Join(rules, ", "))
}

func affinityTerms(terms []corev1.PodAffinityTerm) string {
	texts := make([]string, len(terms))
	for i := range terms {
		texts[i] = fmt.Sprintf("pods with %s, by %s", metav1.FormatLabelSelector(terms[i].LabelSelector), terms[i].TopologyKey)
	}
	return fmt.Sprintf("%.400s", strings.Join(texts, "; "))
}

func spreadConstraints(spec *corev1.PodSpec) string {
	var texts []string
	for _, constraint := range spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
			texts = append(texts, fmt.Sprintf("maxSkew %d by %s", constraint.MaxSkew, constraint.TopologyKey))
		}
	}
	return fmt.Sprintf("It must be spread with %.400s.", strings.Join(texts, " and "))
}
