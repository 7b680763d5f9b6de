package observe

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

func claimsSource() Source {
	return Source{
		Input: rollout.InputClaims, Needed: Query.inTrouble, Read: Observer.readClaims,
		Resources: []Resource{resourceOf(corev1.SchemeGroupVersion, trimClaim, Resource{
			Verbs: getListWatch(), Wakes: WakeStuckGuards, Scan: ScanAll, IfForbidden: "a held volume goes unnoticed",
		})},
	}
}

func (o Observer) readClaims(ctx context.Context, q Query) (fill, error) {
	var modes map[string][]corev1.PersistentVolumeAccessMode
	claims, err := o.claimsOf(ctx, q.Guard.Namespace, q.Pods)
	if err == nil && q.Deployment() != nil { // Only its old and new pods compete for a claim.
		modes, err = o.orCache().accessModes(ctx, q.Pods)
	}
	if err != nil {
		return nil, err
	}
	var quotas corev1.ResourceQuotaList
	workers, err := o.ownedWorkloads(ctx, q)
	if err == nil && q.StatefulSet() != nil && o.beforeAWorkedPodMayGo(q) {
		err = o.reader.List(ctx, &quotas, client.InNamespace(q.Guard.Namespace))
	}
	if err != nil {
		return nil, err
	}
	users, err := o.claimUsers(ctx, q, claims)
	if err != nil {
		return nil, err
	}
	published, err := o.publishingServices(ctx, q)
	if err != nil {
		return nil, err
	}
	configMaps, err := o.ownedConfigMaps(ctx, q)
	return func(snapshot *rollout.Snapshot) {
		snapshot.Claims, snapshot.MemberQuotas, snapshot.ClaimUsers = modes, pointersTo(quotas.Items), users
		for i := range snapshot.Pods {
			pod := &snapshot.Pods[i]
			pod.OwnedClaims, pod.OwnedConfigMaps, pod.ClaimsAreNew = claimsOwnedBy(*pod, claims), configMaps[pod.UID], claimsAreNew(*pod, claims)
			pod.OwnedWorkloads, pod.DeletedClaims, pod.PublishedBy = workers[pod.UID], deletedClaimsOf(*pod, claims), published[pod.UID]
		}
	}, err
}

// accessModes reads the access modes of the claims of pods that have not started.
func (o Observer) accessModes(ctx context.Context, pods []rollout.Pod) (map[string][]corev1.PersistentVolumeAccessMode, error) {
	claims, err := o.mountedClaims(ctx, pods, func(pod rollout.Pod) bool { return pod.Status.Phase == corev1.PodPending })
	modes := map[string][]corev1.PersistentVolumeAccessMode{}
	for i := range claims {
		// A bound claim's status has its volume's modes, which can be wider than it asked for.
		modes[claims[i].Name] = slices.Concat(claims[i].Spec.AccessModes, claims[i].Status.AccessModes)
	}
	return modes, err
}

// mountedClaims reads the claims that some of the pods mount.
func (o Observer) mountedClaims(ctx context.Context, pods []rollout.Pod, wanted func(rollout.Pod) bool) (claims []corev1.PersistentVolumeClaim, err error) {
	read := map[string]bool{}
	for _, pod := range pods {
		for _, name := range pod.ClaimNames() {
			if read[name] || !wanted(pod) {
				continue
			}
			read[name] = true
			var claim corev1.PersistentVolumeClaim
			if err := o.reader.Get(ctx, types.NamespacedName{Namespace: pod.Namespace, Name: name}, &claim); client.IgnoreNotFound(err) != nil {
				return nil, err
			}
			claims = append(claims, claim)
		}
	}
	return claims, nil
}

// claimsOf reads the claims that unready pods mount, and the claims that one of the pods may own. Before the removal of a
// stale pod, the owned claims come from the cache, because listing a namespace's claims is too slow.
func (o Observer) claimsOf(ctx context.Context, namespace string, pods []rollout.Pod) ([]corev1.PersistentVolumeClaim, error) {
	mounted, err := o.mountedClaims(ctx, pods, func(pod rollout.Pod) bool { return !pod.Ready() })
	if err != nil {
		return nil, err
	}
	from, options := o.orCache(), []client.ListOption{client.InNamespace(namespace)}
	if !from.IsLive() {
		options = append(options, client.MatchingFields{indexOwned: "true"}, client.UnsafeDisableDeepCopy)
	}
	var list corev1.PersistentVolumeClaimList
	err = from.reader.List(ctx, &list, options...)
	return slices.Concat(mounted, slices.DeleteFunc(list.Items, func(claim corev1.PersistentVolumeClaim) bool { return len(claim.OwnerReferences) == 0 })), err
}

// claimsAreNew reports whether a pod is the first to use each of its claims, and none of them was restored or cloned.
// A StatefulSet creates a claim just before its pod.
func claimsAreNew(pod rollout.Pod, claims []corev1.PersistentVolumeClaim) bool {
	const sameSync = 2 * time.Second
	return !slices.ContainsFunc(pod.ClaimNames(), func(name string) bool {
		return !slices.ContainsFunc(claims, func(claim corev1.PersistentVolumeClaim) bool {
			return claim.Name == name && claim.Spec.DataSourceRef == nil && pod.CreationTimestamp.Sub(claim.CreationTimestamp.Time) <= sameSync
		})
	})
}

func deletedClaimsOf(pod rollout.Pod, claims []corev1.PersistentVolumeClaim) []string {
	return slices.DeleteFunc(pod.ClaimNames(), func(name string) bool {
		return !slices.ContainsFunc(claims, func(claim corev1.PersistentVolumeClaim) bool {
			return claim.Name == name && claim.DeletionTimestamp != nil
		})
	})
}

func claimsOwnedBy(pod rollout.Pod, claims []corev1.PersistentVolumeClaim) (names []string) {
	for i := range claims {
		if pod.Owns(&claims[i]) {
			names = append(names, claims[i].Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func trimClaim(claim *corev1.PersistentVolumeClaim) {
	metadata := identityOf(claim)
	metadata.CreationTimestamp, metadata.DeletionTimestamp = claim.CreationTimestamp, claim.DeletionTimestamp
	for _, owner := range claim.OwnerReferences {
		if owner.Kind == "Pod" {
			metadata.OwnerReferences = append(metadata.OwnerReferences, owner)
		}
	}
	*claim = corev1.PersistentVolumeClaim{
		ObjectMeta: metadata,
		Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: claim.Spec.AccessModes, DataSourceRef: claim.Spec.DataSourceRef},
		Status:     corev1.PersistentVolumeClaimStatus{AccessModes: claim.Status.AccessModes},
	}
}
