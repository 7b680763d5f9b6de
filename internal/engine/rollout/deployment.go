package rollout

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// Annotations that the Deployment controller keeps on its ReplicaSets.
const (
	AnnotationDesiredReplicas = "deployment.kubernetes.io/desired-replicas"
	AnnotationRevision        = "deployment.kubernetes.io/revision"
	annotationRevisionHistory = "deployment.kubernetes.io/revision-history"
)

// Deployment is a Deployment and its ReplicaSets. A revision is a ReplicaSet's name.
type Deployment struct {
	*appsv1.Deployment

	// New is the ReplicaSet of the latest template, if it exists yet.
	New *appsv1.ReplicaSet
	// Old are the other ReplicaSets, oldest first.
	Old []*appsv1.ReplicaSet
}

// NewDeployment sorts a Deployment's ReplicaSets into new and old, as the Deployment controller
// does. The new ReplicaSet is the oldest whose template equals the Deployment's.
func NewDeployment(deployment *appsv1.Deployment, owned []*appsv1.ReplicaSet) *Deployment {
	sorted := &Deployment{Deployment: deployment}
	for _, set := range slices.SortedFunc(slices.Values(owned), oldestFirst) {
		if sorted.New == nil && !Detached(set) && sameTemplate(set.Spec.Template, deployment.Spec.Template) {
			sorted.New = set
		} else {
			sorted.Old = append(sorted.Old, set)
		}
	}
	return sorted
}

func deploymentKind() Kind {
	return Kind{
		Name: v1alpha1.KindDeployment, ShortName: "deploy", UsesReplicaSets: true,
		New: func() Object { return &appsv1.Deployment{} },
		Wrap: func(object Object, owned Owned) Workload {
			if deployment, ok := object.(*appsv1.Deployment); ok {
				return NewDeployment(deployment, owned.ReplicaSets)
			}
			return nil
		},
		Trim: func(object Object) {
			if deployment, ok := object.(*appsv1.Deployment); ok {
				status := deployment.Status
				deployment.Status = appsv1.DeploymentStatus{ObservedGeneration: status.ObservedGeneration, Replicas: status.Replicas, CollisionCount: status.CollisionCount}
				for _, condition := range status.Conditions {
					if condition.Type == v1alpha1.WorkloadConditionFailed {
						deployment.Status.Conditions = append(deployment.Status.Conditions, condition)
					}
				}
			}
		},
	}
}

// APIObject implements Workload.
func (d *Deployment) APIObject() Object { return d.Deployment }

// Target implements Workload.
func (d *Deployment) Target() v1alpha1.TargetReference {
	return v1alpha1.TargetReference{Kind: v1alpha1.KindDeployment, Name: d.Name}
}

// Template implements Workload.
func (d *Deployment) Template() *corev1.PodTemplateSpec { return &d.Spec.Template }

// Selector implements Workload.
func (d *Deployment) Selector() *metav1.LabelSelector { return d.Spec.Selector }

// PodOwners implements Workload.
func (d *Deployment) PodOwners() (owners []types.UID) {
	for _, set := range d.Sets() {
		owners = append(owners, set.UID)
	}
	return owners
}

// RevisionOf implements Workload.
func (d *Deployment) RevisionOf(pod *corev1.Pod) string {
	for _, set := range d.Sets() {
		if metav1.IsControlledBy(pod, set) {
			return set.Name
		}
	}
	return ""
}

// CountedPods implements Workload.
func (d *Deployment) CountedPods() int { return int(d.Status.Replicas) }

// HasStatus implements Workload.
func (d *Deployment) HasStatus() bool { return d.Status.ObservedGeneration > 0 }

// LooksRolledOut implements Workload. It returns false for twice the grace period after the rollout
// last progressed, because the status does not count pods that are still terminating.
func (d *Deployment) LooksRolledOut(now time.Time) bool {
	grace := Pod{Pod: &corev1.Pod{Spec: d.Spec.Template.Spec}}.GracePeriod()
	movedLately := slices.ContainsFunc(d.Status.Conditions, func(condition appsv1.DeploymentCondition) bool {
		return condition.Type == appsv1.DeploymentProgressing && now.Sub(condition.LastUpdateTime.Time) < 2*grace
	})
	return !movedLately && d.StatusIsCurrent() && allEqual(ptr.Deref(d.Spec.Replicas, 1), d.Status.Replicas, d.Status.ReadyReplicas, d.Status.UpdatedReplicas)
}

// PodOrder implements Workload: by ReplicaSet, from old to new.
func (d *Deployment) PodOrder(pod Pod) int {
	return slices.IndexFunc(d.Sets(), func(set *appsv1.ReplicaSet) bool { return set.Name == pod.Revision })
}

// Gap implements Workload.
func (d *Deployment) Gap(pods []Pod) (gap Gap) {
	all := Snapshot{Workload: d, Pods: pods}
	target, old := all.TargetPods(), all.OldPods()
	if d.Spec.Paused {
		if len(old) > 0 || len(target) < d.Replicas() {
			gap.HeldBy = "paused"
		}
		for _, set := range d.Sets() { // A paused Deployment still keeps its ReplicaSets at their size.
			gap.Missing += max(0, int(WantedPods(set))-len(all.ActivePodsOf(set.Name)))
		}
		return gap
	}
	gap.Missing, gap.Outdated, gap.Surplus = max(0, d.Replicas()-len(target)), old, target[min(len(target), max(0, d.Replicas())):]
	return gap
}

// AwaitedPods implements Workload. After the rollout, it returns no pods as long as one pod is Ready.
func (d *Deployment) AwaitedPods(pods []Pod, _ *Clock) []Pod {
	awaited := Snapshot{Pods: pods}.ActivePodsOf(d.TargetRevision())
	if d.CurrentRevision() == d.TargetRevision() && slices.ContainsFunc(awaited, Pod.Ready) {
		return nil
	}
	return awaited
}

// TargetRevision implements Workload.
func (d *Deployment) TargetRevision() string {
	if d.New == nil {
		return ""
	}
	return d.New.Name
}

// CurrentRevision implements Workload: the oldest ReplicaSet that still wants pods.
func (d *Deployment) CurrentRevision() string {
	for _, set := range d.Old {
		if WantedPods(set) > 0 {
			return set.Name
		}
	}
	return d.TargetRevision()
}

// StatusIsCurrent implements Workload.
func (d *Deployment) StatusIsCurrent() bool { return d.Status.ObservedGeneration == d.Generation }

// Replicas implements Workload.
func (d *Deployment) Replicas() int { return int(ptr.Deref(d.Spec.Replicas, 1)) }

// MinReady implements Workload.
func (d *Deployment) MinReady() time.Duration { return seconds(d.Spec.MinReadySeconds) }

// Set returns the ReplicaSet of a revision, or nil.
func (d *Deployment) Set(revision string) *appsv1.ReplicaSet {
	for _, set := range d.Sets() {
		if set.Name == revision {
			return set
		}
	}
	return nil
}

// Sets returns all the ReplicaSets, the new one last.
func (d *Deployment) Sets() []*appsv1.ReplicaSet {
	if d.New == nil {
		return d.Old
	}
	return append(slices.Clip(d.Old), d.New)
}

// Overlapping reports whether the controller keeps old pods until new ones are available.
func (d *Deployment) Overlapping() bool {
	return d.New != nil && WantedPods(d.New) > 0 && d.CurrentRevision() != d.TargetRevision() &&
		d.Spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType
}

// MaxUnavailable returns how many old pods the controller removes before any new one is Ready.
func (d *Deployment) MaxUnavailable() int {
	if d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return d.Replicas()
	}
	settings, quarter := ptr.Deref(d.Spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{}), new(intstr.FromString("25%"))
	unavailable := Scaled(cmp.Or(settings.MaxUnavailable, quarter), d.Replicas(), false)
	if unavailable == 0 && Scaled(cmp.Or(settings.MaxSurge, quarter), d.Replicas(), true) == 0 {
		return 1
	}
	return unavailable
}

// MinAvailable returns how many old pods the controller keeps while no new one is Ready.
func (d *Deployment) MinAvailable() int { return max(0, d.Replicas()-d.MaxUnavailable()) }

// Scaled resolves a number or a percentage of total.
func Scaled(amount *intstr.IntOrString, total int, roundUp bool) int {
	value, _ := intstr.GetScaledValueFromIntOrPercent(amount, total, roundUp) // The API server would refuse an invalid value.
	return value
}

// IsTarget reports whether a ReplicaSet has the Deployment's latest template.
func (d *Deployment) IsTarget(set *appsv1.ReplicaSet) bool {
	return set != nil && sameTemplate(set.Spec.Template, d.Spec.Template)
}

// CreationFailure returns the condition of a ReplicaSet that cannot create pods, or nil.
func CreationFailure(set *appsv1.ReplicaSet) *appsv1.ReplicaSetCondition {
	for i, condition := range set.Status.Conditions {
		if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Status == corev1.ConditionTrue && condition.Reason == "FailedCreate" {
			return &set.Status.Conditions[i]
		}
	}
	return nil
}

// CreationRefusal returns why admission refuses a ReplicaSet's pods, or "". It leaves out a full
// quota, which has room again once a pod has gone.
func CreationRefusal(set *appsv1.ReplicaSet) string {
	if failure := CreationFailure(set); failure != nil && !strings.Contains(failure.Message, "exceeded quota") {
		return WithoutCredentials(failure.Message, &set.Spec.Template)
	}
	return ""
}

// WantedPods returns a ReplicaSet's spec.replicas, or zero for a nil ReplicaSet.
func WantedPods(set *appsv1.ReplicaSet) int32 {
	if set == nil {
		return 0
	}
	return ptr.Deref(set.Spec.Replicas, 1)
}

func oldestFirst(a, b *appsv1.ReplicaSet) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

func sameTemplate(a, b corev1.PodTemplateSpec) bool {
	if a.Name != b.Name || !maps.Equal(a.Annotations, b.Annotations) { // Much quicker, and the cache keeps a template's digest as its name.
		return false
	}
	a.Labels, b.Labels = maps.Clone(a.Labels), maps.Clone(b.Labels)
	delete(a.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	delete(b.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	return equality.Semantic.DeepEqual(a, b)
}
