package cause_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func unscheduled(pod *rollout.Pod) {
	PendingFor(time.Hour, "")(pod)
	pod.Spec.NodeName, pod.Status.ContainerStatuses = "", nil
}

// turnedDown gives the pod the scheduler's whole message for some reasons.
func turnedDown(reasons string) PodOption {
	return func(pod *rollout.Pod) {
		unscheduled(pod)
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
			Message: "0/12 nodes are available: " + reasons +
				". no new claims to deallocate, preemption: 0/12 nodes are available: 12 Preemption is not helpful for scheduling.",
		}}
	}
}

func TestSchedulerReasons(t *testing.T) {
	t.Parallel()
	for reasons, reason := range map[string]v1alpha1.CauseReason{
		"12 node(s) were unschedulable":                                 "NodeCordoned",
		"12 node(s) had untolerated taint(s)":                           "UntoleratedTaint",
		"12 node(s) had untolerated taint {dedicated: db}":              "UntoleratedTaint",
		"12 node(s) didn't match the requested node name":               "NodeSelectorMismatch",
		"12 node(s) didn't match Pod's node affinity/selector":          "NodeSelectorMismatch",
		"12 node(s) didn't match scheduler-enforced node affinity":      "NodeSelectorMismatch",
		"12 node(s) didn't match Pod's required features":               "NodeSelectorMismatch",
		"pod affinity terms conflict":                                   "NodeSelectorMismatch",
		"12 node(s) didn't have free ports for the requested pod ports": "HostPortInUse",
		"12 Insufficient cpu":                                           "InsufficientResources",
		"12 Insufficient nvidia.com/gpu":                                "InsufficientResources",
		"12 Too many pods":                                              "InsufficientResources",
		"12 node(s) had no available disk":                              "VolumeInUse",

		"12 node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod": "VolumeInUse",

		"12 node(s) exceed max volume count":                                                      "VolumeUnreachable",
		"12 node(s) had no available volume zone":                                                 "VolumeUnreachable",
		"12 node(s) didn't match PersistentVolume's node affinity":                                "VolumeUnreachable",
		"12 node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)":            "VolumeUnreachable",
		"12 node(s) didn't find available persistent volumes to bind":                             "ClaimNotBound",
		"12 node(s) did not have enough free storage":                                             "ClaimNotBound",
		"pod has unbound immediate PersistentVolumeClaims":                                        "ClaimNotBound",
		`waiting for ephemeral volume controller to create the persistentvolumeclaim "app-1-tmp"`: "ClaimNotBound",
		`persistentvolumeclaim "data" not found`:                                                  "MissingClaim",
		`persistentvolumeclaim "data" is being deleted`:                                           "MissingClaim",
		`persistentvolumeclaim "data" bound to non-existent persistentvolume "pv"`:                "MissingClaim",
		"12 node(s) didn't match pod topology spread constraints":                                 "TopologySpread",
		"12 node(s) didn't match pod topology spread constraints (missing required label)":        "TopologySpread",
		"12 node(s) didn't match pod affinity rules":                                              "PodAffinity",
		"12 node(s) didn't match pod anti-affinity rules":                                         "PodAntiAffinity",
		"12 node(s) didn't satisfy existing pods anti-affinity rules":                             "PodAntiAffinity",
		"12 cannot allocate all claims":                                                           "DeviceUnavailable",
		"12 resourceclaim not available on the node":                                              "DeviceUnavailable",
		"request gpu: device class gpu.example.com does not exist":                                "DeviceUnavailable",
		"waiting for minCount pods from a gang to appear in scheduling queue":                     "Unschedulable",
	} {
		t.Run(reasons, func(t *testing.T) {
			t.Parallel()
			quote := `: "` + strings.TrimPrefix(reasons, "12 ") + `".`
			want{reason: reason, says: texts{quote}, omits: texts{"12", "reemption"}}.check(t, explain(app(turnedDown(reasons))))
		})
	}
}

func TestClosestNodesWin(t *testing.T) {
	t.Parallel()
	const taint, selector = "node(s) had untolerated taint(s)", "node(s) didn't match Pod's node affinity/selector"
	for name, tc := range map[string]struct {
		closest, others string
		reason          v1alpha1.CauseReason
	}{
		"a taint over a cordon":    {taint, "node(s) were unschedulable", "UntoleratedTaint"},
		"a selector over a taint":  {selector, taint, "NodeSelectorMismatch"},
		"a port over a selector":   {"node(s) didn't have free ports for the requested pod ports", selector, "HostPortInUse"},
		"room over a selector":     {"Insufficient memory", selector, "InsufficientResources"},
		"a volume over room":       {"node(s) didn't match PersistentVolume's node affinity", "Insufficient cpu", "VolumeUnreachable"},
		"spread over a volume":     {"node(s) didn't match pod topology spread constraints", "node(s) exceed max volume count", "TopologySpread"},
		"anti-affinity over room":  {"node(s) didn't match pod anti-affinity rules", "Insufficient cpu", "PodAntiAffinity"},
		"the one node of a daemon": {taint, "node(s) didn't satisfy plugin(s) [NodeAffinity]", "UntoleratedTaint"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			few := explain(app(turnedDown("1 " + tc.closest + ", 11 " + tc.others)))
			want{reason: tc.reason, says: texts{tc.closest, tc.others}, omits: texts{"1 ", "12"}}.check(t, few)
			// The scheduler sorts the reasons by their counts.
			NewWithT(t).Expect(explain(app(turnedDown("3 " + tc.others + ", 9 " + tc.closest)))).To(Equal(few))
		})
	}
}

func TestSchedulingDetails(t *testing.T) {
	t.Parallel()
	const mixed = "1 node(s) had untolerated taint(s), 11 node(s) didn't match Pod's node affinity/selector"
	node := func(all bool, spec corev1.NodeSpec) fact {
		return func(snapshot *rollout.Snapshot) {
			snapshot.Evidence.AllNodes, snapshot.Evidence.Nodes = all, []*corev1.Node{{
				ObjectMeta: metav1.ObjectMeta{Name: "db-1", Labels: map[string]string{"pool": "db"}}, Spec: spec,
				Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{"cpu": resource.MustParse("4")}},
			}}
		}
	}
	tainted := corev1.NodeSpec{Taints: []corev1.Taint{{Key: "dedicated", Value: "db", Effect: corev1.TaintEffectNoSchedule}}}
	pool := func(pod *rollout.Pod) { pod.Spec.NodeSelector = map[string]string{"pool": "db"} }
	gated := func(pod *rollout.Pod) {
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/queue"}}
	}
	large := app(turnedDown("12 Insufficient cpu"), func(pod *rollout.Pod) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("8"), "memory": resource.MustParse("1Gi")}
	})
	repellent := func(snapshot *rollout.Snapshot) {
		old := Pod("app-old", "a")
		old.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{LabelSelector: &metav1.LabelSelector{MatchLabels: old.Labels}, TopologyKey: corev1.LabelHostname},
		}}}
		snapshot.Pods = append(snapshot.Pods, old)
	}
	podCases{
		"a gate":       {explain(app(unscheduled, gated)), want{reason: "SchedulingGated", says: texts{"example.com/queue"}}},
		"no scheduler": {explain(app(unscheduled)), want{reason: "NoScheduler", says: texts{"default-scheduler"}}},
		"a selector":   {explain(app(turnedDown(mixed), pool)), want{reason: "NodeSelectorMismatch", says: texts{"pool=db"}}},
		"a taint on the selected node": {
			explain(app(turnedDown(mixed), pool), node(true, tainted)), want{"UntoleratedTaint", "Node/db-1", texts{"dedicated=db:NoSchedule"}, nil},
		},
		"a cordon on the selected node": {
			explain(app(turnedDown("1 node(s) were unschedulable, "+mixed), pool), node(true, corev1.NodeSpec{Unschedulable: true})),
			want{reason: "NodeCordoned", object: "Node/db-1"},
		},
		"larger than any node": {
			explain(large, node(true, corev1.NodeSpec{})),
			want{"InsufficientResources", "", texts{"8 of cpu, which is more than any node has", "a larger node"}, texts{"1Gi", "remove other pods"}},
		},
		"larger than the nodes that were read": {
			explain(large, node(false, corev1.NodeSpec{})), want{reason: "InsufficientResources", says: texts{"It requests 8 of cpu.", "Add capacity"}},
		},
		"Karpenter": {
			explain(large, warning("FailedScheduling", "all available instance types exceed limits for nodepool"), func(snapshot *rollout.Snapshot) {
				snapshot.Evidence.Events[0].Source.Component = "karpenter"
			}),
			want{reason: "InsufficientResources", says: texts{"adds no node", "exceed limits"}},
		},
		"the autoscaler": {
			explain(large, normal("NotTriggerScaleUp", "pod didn't trigger scale-up: 2 max node group size reached")),
			want{reason: "InsufficientResources", says: texts{`"pod didn't trigger scale-up: max node group size reached"`}},
		},
		"an old pod's rule": {
			explain(app(turnedDown("12 node(s) didn't satisfy existing pods anti-affinity rules")), repellent),
			want{reason: "PodAntiAffinity", object: "Pod/app-old"},
		},
	}.run(t)
}
