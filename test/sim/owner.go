package sim

import (
	"cmp"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// owner is what the workload's owner has applied.
type owner struct {
	releases []*release
	// latest and previous are the last two templates. The second may be nil.
	latest, previous       *release
	appliedAt, reappliedAt time.Duration
	replicas               int32
	hasSecret              bool
	// schema is the version of the stored data.
	schema int
}

// release is one template, and the truth about it.
type release struct {
	name      string
	behaviour Behaviour
	// config is the ConfigMap that its container needs to start.
	config string
	// schema is the newest version of the stored data that it can read.
	schema int
	// migrated is true once an init container of the release has done its long work.
	migrated bool
	// served is true once one of its pods has been Ready.
	served bool
}

// newRelease has a ConfigMap of its own, unless it is given one.
func (w *world) newRelease(behaviour Behaviour, config string) *release {
	r := &release{name: fmt.Sprint("v", len(w.owner.releases)+1), behaviour: behaviour}
	r.config = cmp.Or(config, "config-"+r.name)
	for _, earlier := range w.owner.releases {
		r.schema = max(r.schema, earlier.schema)
	}
	if config != "" { // A restart runs the same program.
		r.schema = w.owner.latest.schema
	} else if behaviour == Migrates {
		r.schema++
	}
	w.owner.releases = append(w.owner.releases, r)
	return r
}

func (r *release) image() string { return "app:" + r.config }

// releaseOf takes the metadata of a pod or a template.
func (w *world) releaseOf(object metav1.Object) *release {
	return where(w.owner.releases, func(r *release) bool { return r.name == object.GetAnnotations()[annotationRelease] })[0]
}

func (w *world) apply(r *release) {
	w.logf("the template is now %s, which %s", r.name, r.behaviour)
	w.owner.latest, w.owner.previous, w.owner.appliedAt = r, w.owner.latest, w.now
	if w.remedyHasNoWayBack() {
		w.takeRisk(WayBackLost) // The template that is replaced may be the only one that could work.
	}
	if get[*corev1.ConfigMap](w, r.config) == nil {
		w.create(w.newConfigMap(r.config))
	}
	w.editSpec(func(template *corev1.PodTemplateSpec, _ *int32) { *template = w.template(r) })
}

func (w *world) editSpec(change func(template *corev1.PodTemplateSpec, replicas *int32)) {
	if w.Workload == Members {
		w.owner.replicas = *edit(w, get[*appsv1.StatefulSet](w, name), func(set *appsv1.StatefulSet) {
			change(&set.Spec.Template, set.Spec.Replicas)
			fields := metav1.NewFieldsV1(`{"f:spec":{"f:template":{}}}`)
			set.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "helm", Time: new(stamp(w.owner.appliedAt)), FieldsV1: fields}}
			set.Generation++
		}).Spec.Replicas
		return
	}
	w.owner.replicas = *edit(w, get[*appsv1.Deployment](w, name), func(deployment *appsv1.Deployment) {
		change(&deployment.Spec.Template, deployment.Spec.Replicas)
		deployment.Generation++
	}).Spec.Replicas
}

func (w *world) setPaused(paused bool) {
	edit(w, get[*appsv1.Deployment](w, name), func(deployment *appsv1.Deployment) {
		deployment.Spec.Paused = paused
		deployment.Generation++
	})
}

// prune reports whether there was a ConfigMap to delete.
func (w *world) prune() (pruned bool) {
	for _, configMap := range list[*corev1.ConfigMap](w) {
		if configMap.Name != lockName && configMap.Name != sharedName && configMap.Name != w.owner.latest.config {
			w.remove(configMap)
			pruned = true
		}
	}
	if pruned {
		w.noteLostWayBack()
	}
	return pruned
}

// reapply deletes the Deployment with --cascade=orphan, and creates it again from the same manifest.
func (w *world) reapply() {
	deployment := get[*appsv1.Deployment](w, name)
	for _, set := range list[*appsv1.ReplicaSet](w) {
		edit(w, set, func(set *appsv1.ReplicaSet) {
			set.OwnerReferences = where(set.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID != deployment.UID })
		})
	}
	w.remove(deployment)
	w.create(&appsv1.Deployment{ObjectMeta: named(name), Spec: *deployment.Spec.DeepCopy()})
	w.owner.reappliedAt = w.now
}
