package observe

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// ErrNotRead comes with a NotFound from a reader that has no objects of that kind at all, such as
// a dump that left them out. The object may well exist.
var ErrNotRead = errors.New("no objects of this kind were read")

// prerequisitesSource also reads ConfigMaps, claims, volumes, nodes and the Namespace, which other sources list.
func prerequisitesSource() Source {
	return Source{
		Input: rollout.InputPrerequisites, Needed: Query.mayRecreate, LiveOnly: true, Read: Observer.readPrerequisites,
		Resources: []Resource{
			resourceOf[corev1.ServiceAccount](corev1.SchemeGroupVersion, nil, Resource{
				Verbs: []string{"get"}, Scan: ScanTroubled, IfForbidden: "one that an old revision has lost goes unnoticed",
			}),
			resourceOf[corev1.ResourceQuota](corev1.SchemeGroupVersion, nil, Resource{
				Verbs: []string{"list"}, Scan: ScanAll, Optional: true, IfForbidden: "a quota with no room for a rollout goes unnoticed",
			}),
			resourceOf[corev1.LimitRange](corev1.SchemeGroupVersion, nil, Resource{
				Verbs: []string{"list"}, Scan: ScanTroubled, Optional: true, IfForbidden: "one that would refuse an old revision goes unnoticed",
			}),
		},
	}
}

// mayRecreate reports whether a Recreate is under way, or could start.
func (q Query) mayRecreate() bool {
	return q.Deployment() != nil && q.inTrouble() && (q.Deployment().Overlapping() || q.Guard.Status.Remedy != nil || q.Deployment().Fallback() != nil)
}

// setsInUse returns a Deployment's ReplicaSets that want pods, or that an undo could bring back.
func (q Query) setsInUse() []*appsv1.ReplicaSet {
	deployment, status := q.Deployment(), &q.Guard.Status
	if deployment == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(deployment.Sets()), func(set *appsv1.ReplicaSet) bool {
		isFallback := status.Remedy != nil && status.Remedy.Handover != nil &&
			(status.Remedy.Handover.Fallback == set.Name || status.Remedy.Handover.OtherFallback == set.Name)
		return rollout.WantedPods(set) == 0 && set.Name != status.LastWorkingRevision && !isFallback && !rollout.IsFallback(set)
	})
}

// readPrerequisites reads what is needed to create another pod, for the target revision and for each
// revision that an undo could bring back.
func (o Observer) readPrerequisites(ctx context.Context, q Query) (fill, error) {
	deployment, sets := q.Deployment(), q.setsInUse()
	if deployment == nil {
		return nil, nil
	}
	namespace, err := o.Namespace(ctx, deployment.Namespace)
	if err != nil {
		return nil, err
	}
	read := rollout.Prerequisites{NamespaceLabels: namespace.Labels, NamespaceUID: namespace.UID, Missing: map[rollout.Reference]bool{}}
	objects := map[rollout.Reference]client.Object{}
	for _, set := range sets {
		for _, reference := range rollout.References(&set.Spec.Template.Spec) {
			whole := rollout.Reference{Kind: reference.Kind, Name: reference.Name}
			if _, known := objects[whole]; !known {
				if objects[whole], read.Missing[whole], err = o.lookUp(ctx, deployment.Namespace, whole); err != nil {
					return nil, err
				}
			}
			if configMap, ok := objects[whole].(*corev1.ConfigMap); ok && reference.Key != "" {
				read.Missing[reference] = lacksKey(configMap, reference.Key)
			}
		}
	}
	read.OwnedByNew = ownedBy(deployment.New, objects)
	if read.Volumes, err = o.boundVolumes(ctx, q, objects); err != nil {
		return nil, err
	}
	if err := o.readRoom(ctx, q, &read); err != nil {
		return nil, err
	}
	if err := o.readReleaseNeighbours(ctx, q, &read); err != nil {
		return nil, err
	}
	read.Nodes, err = o.candidateNodes(ctx, q.Snapshot, sets)
	return func(snapshot *rollout.Snapshot) { snapshot.Prerequisites = read }, err
}

func ownedBy(set *appsv1.ReplicaSet, objects map[rollout.Reference]client.Object) (owned []rollout.Reference) {
	for reference, object := range objects {
		if set != nil && object != nil && slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == set.UID }) {
			owned = append(owned, reference)
		}
	}
	slices.SortFunc(owned, rollout.Reference.Compare)
	return owned
}

// boundVolumes reads the PersistentVolumes of the claims among some objects. It lists each by name, since the guardian may not get them.
func (o Observer) boundVolumes(ctx context.Context, q Query, objects map[rollout.Reference]client.Object) (map[string]*corev1.PersistentVolume, error) {
	volumes, remedy := map[string]*corev1.PersistentVolume{}, q.Guard.Status.Remedy
	for _, object := range objects {
		claim, isClaim := object.(*corev1.PersistentVolumeClaim)
		if !isClaim || claim.Spec.VolumeName == "" || remedy != nil && !remedy.Preparing() {
			continue
		}
		var list corev1.PersistentVolumeList
		if err := o.reader.List(ctx, &list, client.MatchingFields{"metadata.name": claim.Spec.VolumeName}); err != nil && !apierrors.IsForbidden(err) {
			return nil, err // A user of the plugin may lack the right.
		}
		if i := slices.IndexFunc(list.Items, func(volume corev1.PersistentVolume) bool { return volume.Name == claim.Spec.VolumeName }); i >= 0 {
			volumes[claim.Name] = &list.Items[i]
		}
	}
	return volumes, nil
}

// lookUp reads a referenced object. It returns nil for an object that is missing or cannot be read.
func (o Observer) lookUp(ctx context.Context, namespace string, reference rollout.Reference) (object client.Object, missing bool, err error) {
	switch reference.Kind {
	case rollout.KindConfigMap:
		object = &corev1.ConfigMap{}
	case rollout.KindClaim:
		object = &corev1.PersistentVolumeClaim{}
	case rollout.KindServiceAccount:
		object = &corev1.ServiceAccount{}
	default:
		return nil, false, nil
	}
	if err := o.reader.Get(ctx, types.NamespacedName{Namespace: namespace, Name: reference.Name}, object); err != nil {
		return nil, !errors.Is(err, ErrNotRead), client.IgnoreNotFound(err)
	}
	return object, object.GetDeletionTimestamp() != nil, nil
}

func lacksKey(configMap *corev1.ConfigMap, key string) bool {
	_, text := configMap.Data[key]
	_, binary := configMap.BinaryData[key]
	return !text && !binary
}

// candidateNodes reads the nodes of the workload's pods. If a ReplicaSet's pod fits on none of
// them, it reads one page of the other nodes, since listing all nodes of a large cluster is slow.
func (o Observer) candidateNodes(ctx context.Context, snapshot rollout.Snapshot, sets []*appsv1.ReplicaSet) (nodes []*corev1.Node, err error) {
	known := map[string]bool{"": true}
	for _, pod := range snapshot.Pods {
		if known[pod.Spec.NodeName] {
			continue
		}
		known[pod.Spec.NodeName] = true
		node := &corev1.Node{}
		if err := o.reader.Get(ctx, types.NamespacedName{Name: pod.Spec.NodeName}, node); err == nil {
			nodes = append(nodes, node)
		} else if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	for _, set := range sets {
		next := snapshot.NextPod(set)
		takes := func(node *corev1.Node) bool { return rollout.NodeRefusal(node, next) == "" }
		if slices.ContainsFunc(nodes, takes) {
			continue
		}
		const pageSize = 500
		var others corev1.NodeList
		if err := o.reader.List(ctx, &others, client.MatchingLabels(next.Spec.NodeSelector), client.Limit(pageSize)); err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(others.Items, func(node corev1.Node) bool { return takes(&node) }); i >= 0 {
			nodes = append(nodes, &others.Items[i])
		}
	}
	return nodes, nil
}
