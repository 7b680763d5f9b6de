package observe

import (
	"cmp"
	"context"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// ConfigMapMetadata is the form in which ConfigMaps are watched, so that their data is not.
func ConfigMapMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
}

// Locks reads the locks of the guard's namespace, and any other that its spec or remedy names.
func (o Observer) Locks(ctx context.Context, guard *v1alpha1.RolloutGuard, pods []rollout.Pod) ([]rollout.Lock, error) {
	locks, err := o.discoverLocks(ctx, guard.Namespace, pods)
	if err != nil {
		return nil, err
	}
	for _, reference := range guard.KnownLocks() {
		if _, found := (rollout.Snapshot{Locks: locks}).Lock(&reference); found || !o.canRead(reference.Namespace) {
			continue
		}
		named, err := o.namedLock(ctx, reference)
		if err != nil {
			return nil, err
		}
		locks = append(locks, named...)
	}
	slices.SortFunc(locks, func(a, b rollout.Lock) int { return cmp.Compare(a.String(), b.String()) })
	return locks, o.markContested(ctx, locks, pods)
}

func (o Observer) canRead(namespace string) bool { return o.covers == nil || o.covers(namespace) }

func (o Observer) lockNamespaces(guard *v1alpha1.RolloutGuard, locksMatter bool) []string {
	if !locksMatter {
		return nil
	}
	return slices.DeleteFunc(lockNamespaces(guard), func(namespace string) bool { return !o.canRead(namespace) })
}

// namedLock returns the lock, or none if it is not held.
func (o Observer) namedLock(ctx context.Context, reference v1alpha1.LockReference) ([]rollout.Lock, error) {
	if reference.Kind == v1alpha1.LockLease {
		locks, err := o.leaseLocks(ctx, reference.Namespace)
		return slices.DeleteFunc(locks, func(lock rollout.Lock) bool { return lock.Name != reference.Name }), err
	}
	configMap := ConfigMapMetadata()
	err := o.reader.Get(ctx, types.NamespacedName{Namespace: reference.Namespace, Name: reference.Name}, configMap)
	if lock, held := rollout.ConfigMapLock(configMap, true); held && err == nil {
		return []rollout.Lock{lock}, nil
	}
	return nil, client.IgnoreNotFound(err)
}

func (o Observer) leaseLocks(ctx context.Context, namespace string) (locks []rollout.Lock, err error) {
	var leases coordinationv1.LeaseList
	if o.IsLive() {
		err = o.reader.List(ctx, &leases, client.InNamespace(namespace))
	} else {
		leases.Items, err = o.leases.List(ctx, namespace)
	}
	for i := range leases.Items {
		if lock, held := rollout.LeaseLock(&leases.Items[i]); held {
			locks = append(locks, lock)
		}
	}
	return locks, err
}

func (o Observer) discoverLocks(ctx context.Context, namespace string, pods []rollout.Pod) ([]rollout.Lock, error) {
	locks, err := o.leaseLocks(ctx, namespace)
	if err != nil {
		return nil, err
	}
	configMaps := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
	if err := o.reader.List(ctx, &configMaps, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for i := range configMaps.Items {
		lock, held := rollout.ConfigMapLock(&configMaps.Items[i], false)
		if !held {
			continue
		}
		genuine, err := o.genuine(ctx, lock, pods)
		if err != nil {
			return nil, err
		}
		if genuine {
			locks = append(locks, lock)
		}
	}
	return locks, nil
}

// genuine tells a leader-for-life lock, which is empty, from a ConfigMap in which one of the
// workload's pods keeps data. Only a live read can.
func (o Observer) genuine(ctx context.Context, lock rollout.Lock, pods []rollout.Pod) (bool, error) {
	if !o.IsLive() || !slices.ContainsFunc(pods, func(pod rollout.Pod) bool { return pod.UID == lock.Owner }) {
		return true, nil
	}
	var configMap corev1.ConfigMap
	err := o.reader.Get(ctx, types.NamespacedName{Namespace: lock.Namespace, Name: lock.Name}, &configMap)
	return err == nil && len(configMap.Data)+len(configMap.BinaryData) == 0, client.IgnoreNotFound(err)
}

// markContested looks for other pods beside a lock that share a hostname which it names.
func (o Observer) markContested(ctx context.Context, locks []rollout.Lock, own []rollout.Pod) error {
	for i := range locks {
		lock := &locks[i]
		if !slices.ContainsFunc(own, func(pod rollout.Pod) bool {
			return pod.AnswersTo(lock.Identity) && !rollout.IdentityNames(lock.Identity, pod.Name)
		}) {
			continue
		}
		neighbours, err := o.podsIn(ctx, lock.Namespace)
		if err != nil {
			return err
		}
		for j := range neighbours {
			other := rollout.Pod{Pod: &neighbours[j]}
			_, isOwn := rollout.Snapshot{Pods: own}.PodWithUID(other.UID)
			lock.Contested = lock.Contested || !isOwn && !other.Finished() && other.AnswersTo(lock.Identity)
		}
	}
	return nil
}
