// Package rollout is the read-only picture of one workload, and what follows from it by
// Kubernetes' own rules. It wraps objects that may be shared with a cache: never modify them.
package rollout

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Snapshot is one workload at one moment. At most one of StatefulSet and Deployment is set;
// neither is when the workload does not exist.
type Snapshot struct {
	StatefulSet *StatefulSet
	Deployment  *Deployment
	// Pods holds, by name, only pods whose controller chain reaches the workload's UID.
	Pods []Pod
	// Budgets are the PodDisruptionBudgets of the namespace.
	Budgets []policyv1.PodDisruptionBudget
	// Locks are those of the namespace, and the one that the guard names. They are read after
	// the pods, so a pod that is missing above cannot take one that is free here.
	Locks []Lock
	// Claims gives the access modes of the claims that the pods use, by name.
	Claims map[string][]corev1.PersistentVolumeAccessMode
	// Webhooks are the admission webhooks that a Service of the namespace serves.
	Webhooks []Webhook
	// Prerequisites is nil unless a Recreate is in question and the snapshot was not read from a cache.
	Prerequisites *Prerequisites
	// Release is nil if the workload belongs to no Helm release, or releases are not watched.
	Release *Release
	Fencing Fencing
}

// Workload is what both kinds have in common.
type Workload interface {
	metav1.Object

	// TargetRevision is the revision of the present template, or "" if there is none yet.
	TargetRevision() string
	// CurrentRevision is the revision that the rollout moves away from.
	CurrentRevision() string
	// StatusIsCurrent reports whether the workload's controller has seen its latest spec.
	StatusIsCurrent() bool
	Replicas() int
	MinReady() time.Duration
}

// Workload returns the workload, or nil if it does not exist.
func (s Snapshot) Workload() Workload {
	switch {
	case s.StatefulSet != nil:
		return s.StatefulSet
	case s.Deployment != nil:
		return s.Deployment
	default:
		return nil
	}
}

// Object returns the workload as the API knows it, or nil if it does not exist.
func (s Snapshot) Object() runtime.Object {
	switch {
	case s.StatefulSet != nil:
		return s.StatefulSet.StatefulSet
	case s.Deployment != nil:
		return s.Deployment.Deployment
	default:
		return nil
	}
}

// Template returns the workload's pod template. In a snapshot from a cache it has no containers.
func (s Snapshot) Template() *corev1.PodTemplateSpec {
	if s.Deployment != nil {
		return &s.Deployment.Spec.Template
	}
	return &s.StatefulSet.Spec.Template
}

// PodNamed finds a pod by name.
func (s Snapshot) PodNamed(name string) (Pod, bool) {
	return s.FindPod(func(pod Pod) bool { return pod.Name == name })
}

// PodWithUID finds a pod by UID.
func (s Snapshot) PodWithUID(uid types.UID) (Pod, bool) {
	return s.FindPod(func(pod Pod) bool { return pod.UID == uid })
}

// FindPod returns the first pod that matches.
func (s Snapshot) FindPod(matches func(Pod) bool) (Pod, bool) {
	if i := slices.IndexFunc(s.Pods, matches); i >= 0 {
		return s.Pods[i], true
	}
	return Pod{}, false
}

// PodsWhere returns the pods that match.
func (s Snapshot) PodsWhere(matches func(Pod) bool) []Pod {
	var pods []Pod
	for _, pod := range s.Pods {
		if matches(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// TargetPods returns the active pods of the target revision.
func (s Snapshot) TargetPods() []Pod {
	return s.ActivePodsOf(s.Workload().TargetRevision())
}

// ActivePodsOf returns the active pods of a revision.
func (s Snapshot) ActivePodsOf(revision string) []Pod {
	return s.PodsWhere(func(pod Pod) bool { return pod.Revision == revision && pod.Active() })
}

// ReadyPodsOf counts the active pods of a revision that are Ready.
func (s Snapshot) ReadyPodsOf(revision string) int {
	return len(s.PodsWhere(func(pod Pod) bool { return pod.Revision == revision && pod.Active() && pod.Ready() }))
}

// OldPods returns the active pods of every other revision.
func (s Snapshot) OldPods() []Pod {
	target := s.Workload().TargetRevision()
	return s.PodsWhere(func(pod Pod) bool { return pod.Revision != target && pod.Active() })
}
