package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// This file follows pkg/controller/deployment, for the strategy RollingUpdate.

const (
	annotationRevision = "deployment.kubernetes.io/revision"
	annotationDesired  = "deployment.kubernetes.io/desired-replicas"
	annotationMax      = "deployment.kubernetes.io/max-replicas"
)

// deploymentSync is one pass of the controller.
type deploymentSync struct {
	*world

	deployment *appsv1.Deployment
	// newSet may be nil. oldSets are in the order of their creation.
	newSet  *appsv1.ReplicaSet
	oldSets []*appsv1.ReplicaSet

	replicas, maxSurge, maxUnavailable int32
}

func (w *world) syncDeployment() {
	d := &deploymentSync{world: w, deployment: get[*appsv1.Deployment](w, name)}
	d.replicas = *d.deployment.Spec.Replicas
	strategy := d.deployment.Spec.Strategy.RollingUpdate
	surge, _ := intstr.GetScaledValueFromIntOrPercent(strategy.MaxSurge, int(d.replicas), true)
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(strategy.MaxUnavailable, int(d.replicas), false)
	d.maxSurge, d.maxUnavailable = int32(surge), min(int32(unavailable), d.replicas)
	d.claimSets()

	scalingEvent := slices.ContainsFunc(d.activeSets(), func(set *appsv1.ReplicaSet) bool { return number(set, annotationDesired) != d.replicas })
	switch {
	case d.deployment.Spec.Paused:
		d.scale()
		d.cleanUp()
	case scalingEvent:
		d.scale()
	case d.newSet == nil && !d.createNewSet():
		return
	case !d.reconcileNewSet() && !d.reconcileOldSets() && d.complete():
		d.cleanUp()
	}
	d.syncStatus()
}

func number(set *appsv1.ReplicaSet, annotation string) int32 {
	n, _ := strconv.ParseInt(set.Annotations[annotation], 10, 32)
	return int32(n)
}

func size(set *appsv1.ReplicaSet) int32 { return *set.Spec.Replicas }

func availableIn(set *appsv1.ReplicaSet) int32 { return set.Status.AvailableReplicas }

func sum(sets []*appsv1.ReplicaSet, count func(*appsv1.ReplicaSet) int32) (total int32) {
	for _, set := range sets {
		total += count(set)
	}
	return total
}

func olderFirst(a, b *appsv1.ReplicaSet) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// claimSets adopts the ReplicaSets without a controller, and ignores those that have another.
func (d *deploymentSync) claimSets() {
	for _, set := range slices.SortedFunc(slices.Values(list[*appsv1.ReplicaSet](d.world)), olderFirst) {
		if metav1.GetControllerOfNoCopy(set) == nil && set.DeletionTimestamp == nil {
			set = edit(d.world, set, func(set *appsv1.ReplicaSet) {
				set.OwnerReferences = controlledBy(d.deployment, "apps/v1", "Deployment")
			})
		}
		switch {
		case !metav1.IsControlledBy(set, d.deployment):
		case d.newSet == nil && d.releaseOf(&set.Spec.Template) == d.owner.latest:
			d.newSet = set
		default:
			d.oldSets = append(d.oldSets, set)
		}
	}
	if d.newSet != nil && number(d.newSet, annotationRevision) < d.nextRevision() {
		d.newSet = edit(d.world, d.newSet, func(set *appsv1.ReplicaSet) { set.Annotations[annotationRevision] = fmt.Sprint(d.nextRevision()) })
	}
}

func (d *deploymentSync) nextRevision() (next int32) {
	for _, set := range d.oldSets {
		next = max(next, number(set, annotationRevision))
	}
	return next + 1
}

func (d *deploymentSync) sets() []*appsv1.ReplicaSet {
	if d.newSet == nil {
		return d.oldSets
	}
	return append(slices.Clip(d.oldSets), d.newSet)
}

func (d *deploymentSync) activeSets() []*appsv1.ReplicaSet {
	return where(d.sets(), func(set *appsv1.ReplicaSet) bool { return size(set) > 0 })
}

// createNewSet counts a collision instead, if the name is that of a set which the Deployment does not control.
func (d *deploymentSync) createNewSet() (created bool) {
	hash := d.owner.latest.name
	if collisions := d.deployment.Status.CollisionCount; collisions != nil {
		hash += fmt.Sprint("x", *collisions)
	}
	if get[*appsv1.ReplicaSet](d.world, name+"-"+hash) != nil {
		edit(d.world, d.deployment, func(deployment *appsv1.Deployment) {
			deployment.Status.CollisionCount = new(*cmp.Or(deployment.Status.CollisionCount, new(int32)) + 1)
		})
		return false
	}
	set := &appsv1.ReplicaSet{ObjectMeta: named(name + "-" + hash), Spec: appsv1.ReplicaSetSpec{
		Replicas: new(d.grownSize(0)), MinReadySeconds: d.deployment.Spec.MinReadySeconds, Template: *d.deployment.Spec.Template.DeepCopy(),
	}}
	set.Spec.Template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
	set.Labels, set.Spec.Selector = maps.Clone(set.Spec.Template.Labels), &metav1.LabelSelector{MatchLabels: set.Spec.Template.Labels}
	set.OwnerReferences = controlledBy(d.deployment, "apps/v1", "Deployment")
	set.Annotations = map[string]string{annotationRevision: fmt.Sprint(d.nextRevision())}
	d.annotateSizes(set)
	d.logf("the Deployment creates ReplicaSet %s with %d", set.Name, size(set))
	d.create(set)
	d.newSet = set
	return true
}

func (d *deploymentSync) annotateSizes(set *appsv1.ReplicaSet) {
	set.Annotations[annotationDesired], set.Annotations[annotationMax] = fmt.Sprint(d.replicas), fmt.Sprint(d.replicas+d.maxSurge)
}

// grownSize is NewRSNewReplicas.
func (d *deploymentSync) grownSize(from int32) int32 {
	return from + min(max(0, d.replicas+d.maxSurge-sum(d.sets(), size)), d.replicas-from)
}

// resize reports whether the size changed. Only then, or if forced, does it bring the annotations up to date.
func (d *deploymentSync) resize(set *appsv1.ReplicaSet, to int32, force bool) (resized bool) {
	if resized = size(set) != to; !resized && (!force || number(set, annotationDesired) == d.replicas) {
		return false
	}
	d.logf("the Deployment scales ReplicaSet %s from %d to %d", set.Name, size(set), to)
	edited := edit(d.world, set, func(set *appsv1.ReplicaSet) {
		if d.annotateSizes(set); resized {
			set.Spec.Replicas = &to
			set.Generation++
		}
	})
	if i := slices.Index(d.oldSets, set); i >= 0 {
		d.oldSets[i] = edited
	} else {
		d.newSet = edited
	}
	return resized
}

func (d *deploymentSync) reconcileNewSet() (scaled bool) {
	return d.resize(d.newSet, d.grownSize(size(d.newSet)), false)
}

func (d *deploymentSync) reconcileOldSets() (scaled bool) {
	minAvailable := d.replicas - d.maxUnavailable
	unhealthyLeft := sum(d.sets(), size) - minAvailable - (size(d.newSet) - availableIn(d.newSet))
	if unhealthyLeft <= 0 {
		return false
	}
	for _, set := range d.oldSets {
		if unhealthyLeft <= 0 || size(set) == 0 {
			continue
		}
		count := min(unhealthyLeft, size(set)-availableIn(set))
		if count < 0 {
			return false // The set's status is behind, which upstream treats as an error.
		}
		scaled, unhealthyLeft = d.resize(set, size(set)-count, false) || scaled, unhealthyLeft-count
	}
	healthyLeft := sum(d.sets(), availableIn) - minAvailable
	for _, set := range d.oldSets {
		if count := min(size(set), healthyLeft); count > 0 {
			scaled, healthyLeft = d.resize(set, size(set)-count, false), healthyLeft-count
		}
	}
	return scaled
}

func (d *deploymentSync) complete() bool {
	status := d.deployment.Status
	return status.UpdatedReplicas == d.replicas && status.Replicas == d.replicas && status.AvailableReplicas == d.replicas &&
		status.ObservedGeneration >= d.deployment.Generation
}

// cleanUp deletes the empty ReplicaSets beyond revisionHistoryLimit.
func (d *deploymentSync) cleanUp() {
	alive := where(d.oldSets, func(set *appsv1.ReplicaSet) bool { return set.DeletionTimestamp == nil })
	slices.SortStableFunc(alive, func(a, b *appsv1.ReplicaSet) int {
		return cmp.Compare(number(a, annotationRevision), number(b, annotationRevision))
	})
	for _, set := range alive[:max(0, len(alive)-int(*d.deployment.Spec.RevisionHistoryLimit))] {
		if set.Status.Replicas == 0 && size(set) == 0 && set.Generation <= set.Status.ObservedGeneration {
			d.logf("the Deployment deletes ReplicaSet %s", set.Name)
			d.noteLostHistory()
			deleteObject(d.world, set, metav1.DeletePropagationBackground)
		}
	}
}

func (d *deploymentSync) syncStatus() {
	old := d.deployment.Status
	replicas, available, updated := sum(d.sets(), func(set *appsv1.ReplicaSet) int32 { return set.Status.Replicas }), sum(d.sets(), availableIn), int32(0)
	if d.newSet != nil {
		updated = d.newSet.Status.Replicas
	}
	if old.ObservedGeneration != d.deployment.Generation || old.Replicas != replicas || old.AvailableReplicas != available || old.UpdatedReplicas != updated {
		edit(d.world, d.deployment, func(deployment *appsv1.Deployment) {
			status := &deployment.Status
			status.ObservedGeneration, status.Replicas, status.AvailableReplicas, status.UpdatedReplicas = deployment.Generation, replicas, available, updated
		})
	}
}
