package plan_test

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// carryOut plays the API server and the ReplicaSet controller.
func (w *world) carryOut(effect effects.Effect) {
	deployment := w.Snapshot.Deployment()
	switch e := effect.(type) {
	case effects.EvictPod:
		w.remove(func(pod rollout.Pod) bool { return pod.UID == e.Pod.UID })
	case effects.DeletePod:
		pod, _ := w.Snapshot.PodWithUID(e.Pod.UID)
		w.remove(pod.Is)
		if deployment != nil && pod.Revision == deployment.TargetRevision() && deployment.New.DeletionTimestamp == nil && !pod.Finished() {
			w.replace(pod)
		}
	case effects.FreeLease:
		w.Snapshot.Locks = slices.DeleteFunc(w.Snapshot.Locks, func(lock rollout.Lock) bool { return lock.UID == e.Lease.UID })
	case effects.ScaleDown:
		w.carryOut(effects.Rescale{ReplicaSet: e.ReplicaSet, Replicas: e.Replicas})
	case effects.Rescale:
		set := deployment.Set(e.ReplicaSet.Name)
		if set.Spec.Replicas = &e.Replicas; e.Owners != nil {
			set.OwnerReferences = e.Owners
		}
		w.remove(func(pod rollout.Pod) bool {
			return pod.Revision == set.Name && e.Replicas == 0 && set.DeletionTimestamp == nil
		})
	case effects.LabelFallback:
		deployment.Set(e.ReplicaSet.Name).Labels[v1alpha1.LabelFallback] = e.Value
	case effects.SetOwners:
		deployment.Set(e.ReplicaSet.Name).OwnerReferences = e.Owners
	case effects.SetFinalizers:
		set := deployment.Set(e.ReplicaSet.Name)
		if set.Finalizers = e.Finalizers; !rollout.Frozen(set) {
			set.Finalizers, set.DeletionTimestamp = nil, nil // It goes, and is created anew.
		}
	case effects.CreateReplicaSet:
		w.Snapshot.Preflight = rollout.Preflight{Set: e.ReplicaSet, Pods: []rollout.Pod{Pod("app-preflight", "a", PendingFor(0, "RunContainerError"))}}
	case effects.DeleteReplicaSet:
		set := deployment.Set(e.ReplicaSet.Name)
		if set == nil {
			w.Snapshot.Preflight = rollout.Preflight{}
			return
		}
		if set.DeletionTimestamp = new(Ago(0)); e.Orphan {
			set.Finalizers = append(set.Finalizers, "orphan")
		}
		w.remove(func(pod rollout.Pod) bool { return e.PodsFirst && pod.Revision == set.Name })
		deployment.Old = slices.DeleteFunc(deployment.Old, func(old *appsv1.ReplicaSet) bool { return old == set && len(set.Finalizers) == 0 })
	}
}

func (w *world) remove(matches func(rollout.Pod) bool) {
	w.Snapshot.Pods = w.Snapshot.PodsWhere(func(pod rollout.Pod) bool { return !matches(pod) })
}

// replace adds a pod like one that was deleted, with another UID.
func (w *world) replace(pod rollout.Pod) {
	pod.Pod = pod.DeepCopy()
	pod.UID += types.UID("+")
	w.Snapshot.Pods = append(w.Snapshot.Pods, pod)
}

// retarget plays an owner who applies the template of a revision. A detached set is not found again.
func (w *world) retarget(revision string) {
	deployment := w.Snapshot.Deployment()
	sets, target := slices.Clone(deployment.Sets()), ReplicaSet(revision)
	deployment.Spec.Template = target.Spec.Template
	if !slices.ContainsFunc(sets, func(set *appsv1.ReplicaSet) bool { return deployment.IsTarget(set) && !rollout.Detached(set) }) {
		for deployment.Set(target.Name) != nil {
			target.Name += "-twin"
		}
		sets = append(sets, target)
	}
	w.Snapshot.Workload = rollout.NewDeployment(deployment.Deployment, sets)
}

// passPreflight starts a Recreate, and takes it past its preflight. Each of two checks creates a ReplicaSet, and deletes it.
func (w *world) passPreflight() {
	for range 4 {
		w.carryOut(w.decide().Effect)
	}
}

// until carries out decisions, a second apart, until one has an effect of type E.
func until[E effects.Effect](w *world) (effect E, found bool) {
	for range 1000 {
		decision := w.decide()
		if effect, found = decision.Effect.(E); found {
			return effect, true
		}
		w.carryOut(decision.Effect)
		w.Now = w.Now.Add(time.Second)
	}
	return effect, false
}

// ending returns the remedy that ends now, once it has removed its label from the fallback.
func (w *world) ending() *v1alpha1.RemedyRecord {
	next := w.decide()
	if unlabel, is := next.Effect.(effects.LabelFallback); is && unlabel.Value == "" {
		w.carryOut(unlabel)
		next = w.decide()
	}
	return next.Ended
}
