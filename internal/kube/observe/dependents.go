package observe

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// ownedConfigMaps names, for each pod, the ConfigMaps that would be deleted with it. It leaves out leader locks.
func (o Observer) ownedConfigMaps(ctx context.Context, q Query) (map[types.UID][]string, error) {
	from, options := o.orCache(), []client.ListOption{client.InNamespace(q.Guard.Namespace)}
	if o.purpose == rollout.ForExplaining {
		from = *o.cache
	}
	if !from.IsLive() {
		options = append(options, client.MatchingFields{indexOwned: "true"}, client.UnsafeDisableDeepCopy)
	}
	list := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
	if err := from.reader.List(ctx, &list, options...); err != nil {
		return nil, err
	}
	owned := map[types.UID][]string{}
	for i := range list.Items {
		configMap := &list.Items[i]
		owner, found := q.FindPod(func(pod rollout.Pod) bool { return pod.IsOwnerOf(configMap) })
		if !found {
			continue
		}
		lock, isLock := rollout.ConfigMapLock(configMap, true)
		if named := slices.Contains(q.Guard.KnownLocks(), lock.LockReference); isLock && !named {
			var err error
			if isLock, err = o.isRealLock(ctx, lock, q.Pods); err != nil {
				return nil, err
			}
		}
		if !isLock {
			owned[owner.UID] = append(owned[owner.UID], configMap.Name)
			slices.Sort(owned[owner.UID])
		}
	}
	return owned, nil
}

// ownedWorkloads names, for each pod, the running pods and the workloads that would be deleted with it. It goes through the cache's copy of the namespace.
func (o Observer) ownedWorkloads(ctx context.Context, q Query) (map[types.UID][]string, error) {
	owned := map[types.UID][]string{}
	if !o.beforeAWorkedPodMayGo(q) && !o.installation.Repairs {
		return owned, nil
	}
	note := func(kind string, object metav1.Object) {
		for _, owner := range object.GetOwnerReferences() {
			if owner.Kind == "Pod" {
				owned[owner.UID] = append(owned[owner.UID], kind+" "+object.GetName())
				slices.Sort(owned[owner.UID])
			}
		}
	}
	from := cmp.Or(o.cache, &o)
	for _, list := range []client.ObjectList{&appsv1.StatefulSetList{}, &appsv1.DeploymentList{}, &appsv1.DaemonSetList{}} {
		if err := from.reader.List(ctx, list, client.InNamespace(q.Guard.Namespace), client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		if err := meta.EachListItem(list, func(item runtime.Object) error {
			if object, isObject := item.(client.Object); isObject {
				note(string(rollout.AsWorkload(object).Target().Kind), object)
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}
	pods, err := from.podsIn(ctx, q.Guard.Namespace)
	for _, pod := range pointersTo(pods) {
		if (rollout.Pod{Pod: pod}).Active() {
			note("pod", pod)
		}
	}
	return owned, err
}

// claimUsers returns the pods that could be working on the claim of a StatefulSet's unready pod. Those are the pods of Jobs and those
// without a controller. If the claim is meant for one node, they are also the other workloads' pods on the member's node, such as a toolbox.
func (o Observer) claimUsers(ctx context.Context, q Query, claims []corev1.PersistentVolumeClaim) ([]corev1.Pod, error) {
	unready := q.PodsWhere(func(pod rollout.Pod) bool { return !pod.Ready() && len(pod.ClaimNames()) > 0 })
	shared := slices.ContainsFunc(claims, func(claim corev1.PersistentVolumeClaim) bool {
		return slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany)
	})
	mayUse := func(pod metav1.Object, node string) bool {
		owner := metav1.GetControllerOfNoCopy(pod)
		return owner == nil || owner.Kind == "Job" ||
			!shared && owner.UID != q.Workload.GetUID() && slices.ContainsFunc(unready, func(member rollout.Pod) bool { return member.Spec.NodeName == node })
	}
	switch cache := cmp.Or(o.cache, &o); {
	case len(unready) == 0 || q.StatefulSet() == nil:
		return nil, nil
	case !cache.IsLive():
		all := find(cache.packed.pods, toolscache.NamespaceIndex, q.Guard.Namespace)
		return unpack[corev1.Pod](slices.DeleteFunc(all, func(pod *packedObject) bool { return !mayUse(pod, pod.node) }))
	case o.installation.Repairs:
		pods, err := o.podsIn(ctx, q.Guard.Namespace)
		return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !mayUse(&pod, pod.Spec.NodeName) }), err
	default:
		return nil, nil
	}
}

// beforeAWorkedPodMayGo reports whether this is the controller's live read, and a pod that has worked could be removed. Slow
// reads are made only then, so that a pod which never worked is replaced at once.
func (o Observer) beforeAWorkedPodMayGo(q Query) bool {
	_, found := q.FindPod(func(pod rollout.Pod) bool { return pod.WasEverReady() && (!pod.Ready() || q.Deployment() != nil) })
	return found && o.IsLive() && o.cache != nil
}
