package recreate

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file builds the ReplicaSet of a preflight. The old ReplicaSet itself cannot be used, because the Deployment would scale it down again at once.

// noScheduler is a scheduler that does not exist. A pod that names it goes through admission, and then stays Pending.
const noScheduler = "rollout-guardian-preflight"

// canRunBesideItsHolder reports whether a second pod of a template can start without touching what the first pod uses.
func canRunBesideItsHolder(pod rollout.Pod) bool {
	needsHoldersPlace := pod.Spec.HostNetwork || pod.Spec.NodeName != "" || len(pod.Spec.ResourceClaims) > 0 ||
		slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.PersistentVolumeClaim != nil })
	return !needsHoldersPlace && !slices.ContainsFunc(pod.Containers(), func(c rollout.Container) bool {
		return pod.WritesStoredData(c) || pod.MayMigrateElsewhere(c)
	})
}

// preflightSet returns a ReplicaSet with one pod of the fallback's template. Its owner is the pod that the remedy is to retire. So
// if the guardian stops and somebody removes that pod by hand, the preflight goes too, and does not keep the lock.
func preflightSet(preflight v1alpha1.Preflight, fallback *appsv1.ReplicaSet, remedy v1alpha1.Intent) *appsv1.ReplicaSet {
	const longestShutdown = 5 // The pod serves nobody, and the remedy waits for it to go.
	// The other hash keeps the fallback's ReplicaSet from selecting the pod.
	own := labels.Set{v1alpha1.LabelPreflight: preflight.ReplicaSet, appsv1.DefaultDeploymentUniqueLabelKey: "preflight"}
	template := fallback.Spec.Template.DeepCopy()
	template.Labels = labels.Merge(template.Labels, own)
	spec := &template.Spec
	spec.TerminationGracePeriodSeconds = new(min(ptr.Deref(spec.TerminationGracePeriodSeconds, longestShutdown), longestShutdown))
	if preflight.Runs {
		spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = "", nil, nil // The pod must not preempt another pod.
	} else {
		spec.SchedulerName, spec.NodeName = noScheduler, ""
	}
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: fallback.Namespace, Name: preflight.ReplicaSet, Labels: template.Labels,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: remedy.Pod, UID: remedy.PodUID, Controller: new(true)}},
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(1)), Selector: metav1.SetAsLabelSelector(own), Template: *template},
	}
}
