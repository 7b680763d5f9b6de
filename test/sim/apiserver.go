package sim

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This file has the API server's rules for writes.

func (w *world) newUUID() string {
	w.names++
	return fmt.Sprintf("00000000-0000-4000-8000-%012x", w.names)
}

// newSuffix is what the API server appends to a generateName.
func (w *world) newSuffix() string {
	const alphabet = "bcdfghjklmnpqrstvwxz2456789"
	w.names++
	suffix, x := make([]byte, 5), mix(w.races+uint64(w.names))
	for i := range suffix {
		suffix[i], x = alphabet[x%uint64(len(alphabet))], x/uint64(len(alphabet))
	}
	return string(suffix)
}

func (w *world) create(object client.Object) {
	object.SetUID(types.UID(w.newUUID()))
	object.SetCreationTimestamp(stamp(w.now))
	object.SetGeneration(1)
	w.store(object)
}

// store writes an object. One that is being deleted goes with its last finalizer.
func (w *world) store(object client.Object) {
	if _, isPod := object.(*corev1.Pod); !isPod && object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0 {
		w.remove(object)
		return
	}
	kind := reflect.TypeOf(object)
	before := w.objects.find(kind, object.GetName())
	w.version++
	object.SetResourceVersion(strconv.Itoa(w.version))
	w.objects.set(kind, object.GetName(), object)
	w.changed(before, object)
}

// edit changes a copy of an object's latest version, and stores that.
func edit[T client.Object](w *world, object T, change func(T)) T {
	edited, _ := get[T](w, object.GetName()).DeepCopyObject().(T)
	change(edited)
	w.store(edited)
	return edited
}

func (w *world) remove(object client.Object) {
	kind := reflect.TypeOf(object)
	before := w.objects.find(kind, object.GetName())
	w.objects.set(kind, object.GetName(), nil)
	w.changed(before, nil)
}

// deleteObject deletes an object that has no grace period.
func deleteObject[T client.Object](w *world, object T, propagation metav1.DeletionPropagation) {
	edit(w, object, func(object T) {
		finalizers := where(object.GetFinalizers(), func(name string) bool {
			return name != metav1.FinalizerOrphanDependents && name != metav1.FinalizerDeleteDependents
		})
		switch propagation {
		case metav1.DeletePropagationOrphan:
			finalizers = append(finalizers, metav1.FinalizerOrphanDependents)
		case metav1.DeletePropagationForeground:
			finalizers = append(finalizers, metav1.FinalizerDeleteDependents)
		default:
		}
		object.SetFinalizers(finalizers)
		if object.GetDeletionTimestamp() == nil {
			object.SetDeletionTimestamp(new(stamp(w.now)))
			object.SetGeneration(object.GetGeneration() + 1)
		}
	})
}

// deletePod removes a pod at once if nothing can be running, and otherwise leaves that to the kubelet.
func (w *world) deletePod(pod *corev1.Pod, by string) {
	if pod.DeletionTimestamp != nil {
		return
	}
	w.logf("%s deletes pod %s", by, pod.Name)
	if pod.Spec.NodeName == "" || finished(pod) {
		w.remove(pod)
		return
	}
	edit(w, pod, func(pod *corev1.Pod) {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(stamp(w.now+gracePeriod)), new(int64(gracePeriod/time.Second))
	})
}

// createPod creates a pod, unless admission refuses it.
func (w *world) createPod(pod *corev1.Pod) error {
	switch {
	case w.interference.active(Restrict):
		return errors.New(`pods is forbidden: violates PodSecurity "restricted:latest": allowPrivilegeEscalation != false`)
	case w.interference.active(RefusePods):
		return errors.New("pods is forbidden: ValidatingAdmissionPolicy 'freeze' with binding 'freeze' denied request")
	}
	if err := w.admitToQuota(); err != nil {
		return err
	}
	pod.Namespace, pod.Status.Phase = namespace, corev1.PodPending
	w.logf("pod %s is created", pod.Name)
	w.create(pod)
	return nil
}

// admitEviction asks the PodDisruptionBudget, and unless it is a dry run uses up a disruption.
// It follows pkg/registry/core/pod/storage/eviction.go.
func (w *world) admitEviction(pod *corev1.Pod, dryRun bool) error {
	budget := get[*policyv1.PodDisruptionBudget](w, name)
	switch {
	case budget == nil || !active(pod) || pod.Status.Phase == corev1.PodPending:
	case !ready(pod) && budget.Status.DesiredHealthy > 0 && budget.Status.CurrentHealthy >= budget.Status.DesiredHealthy:
	case budget.Status.DisruptionsAllowed <= 0:
		return apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
	case !dryRun:
		edit(w, budget, func(budget *policyv1.PodDisruptionBudget) { budget.Status.DisruptionsAllowed-- })
	}
	return nil
}
