package scan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Source is a cluster to read.
type Source struct {
	Client client.Client
	Config *rest.Config
	// Namespace is "" for all.
	Namespace string
	// Thorough reads pods and revisions even if every workload looks healthy.
	Thorough bool
	// Progress, if set, is told how many objects have been read so far.
	Progress func(objects int64)
}

// listing is one kind to read.
type listing struct {
	name string
	list client.ObjectList
	// lost says what goes unnoticed without it. It is empty if no finding can be trusted then.
	lost string
}

type loader struct {
	Source

	store *Store
	read  atomic.Int64
}

// FromCluster reads the workloads first, and then pods only of the namespaces in which something
// may be amiss. On a large cluster that is few of them.
func FromCluster(ctx context.Context, source Source) (*Store, error) {
	l := &loader{Source: source, store: newStore()}
	if err := l.listAll(ctx, map[string][]listing{l.Namespace: {
		{"StatefulSets", &appsv1.StatefulSetList{}, ""},
		{"Deployments", &appsv1.DeploymentList{}, ""},
		{"RolloutGuards", &v1alpha1.RolloutGuardList{}, "the default policy is assumed"},
		{"PodDisruptionBudgets", &policyv1.PodDisruptionBudgetList{}, "a budget that refuses a repair goes unnoticed"},
		{"PersistentVolumeClaims", &corev1.PersistentVolumeClaimList{}, "a held volume goes unnoticed"},
		{"ConfigMaps", &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}, "leader-for-life locks go unnoticed"},
	}}); err != nil {
		return nil, err
	}
	namespaces := l.namespacesToLookInto()
	if err := l.listAll(ctx, l.details(namespaces)); err != nil {
		return nil, err
	}
	if err := l.readOneByOne(ctx, namespaces); err != nil {
		return nil, err
	}
	return l.store, l.readReleases(ctx)
}

func (l *loader) details(namespaces []string) map[string][]listing {
	if len(namespaces) == 0 {
		return nil
	}
	const webhookLost = "a webhook that needs the old pod goes unnoticed"
	lists := map[string][]listing{"": {
		{"Nodes", &corev1.NodeList{}, "all are taken to be Ready"},
		{"ValidatingWebhookConfigurations", &admissionv1.ValidatingWebhookConfigurationList{}, webhookLost},
		{"MutatingWebhookConfigurations", &admissionv1.MutatingWebhookConfigurationList{}, webhookLost},
	}}
	for _, namespace := range namespaces {
		lists[namespace] = []listing{
			{"Pods", &corev1.PodList{}, ""},
			{"ReplicaSets", &appsv1.ReplicaSetList{}, ""},
			{"Leases", &coordinationv1.LeaseList{}, "a wait for a Lease goes unnoticed"},
			{"Services", &corev1.ServiceList{}, webhookLost},
			{"ServiceAccounts", &corev1.ServiceAccountList{}, "one that an old revision has lost goes unnoticed"},
		}
		if l.Thorough {
			lists[namespace] = append(lists[namespace], listing{"ControllerRevisions", &appsv1.ControllerRevisionList{}, "templates cannot be compared"})
		}
	}
	return lists
}

func (l *loader) listAll(ctx context.Context, byNamespace map[string][]listing) error {
	const atOnce = 8
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for namespace, listings := range byNamespace {
		for _, kind := range listings {
			group.Go(func() error { return l.excuse(l.list(ctx, kind.list, namespace), kind.name, kind.lost) })
		}
	}
	return group.Wait()
}

// excuse turns a refusal into a note.
func (l *loader) excuse(err error, what, lost string) error {
	switch {
	case err == nil || lost != "" && (meta.IsNoMatchError(err) || apierrors.IsNotFound(err)):
	case !apierrors.IsForbidden(err):
		return fmt.Errorf("reading %s: %w", what, err)
	case lost == "":
		l.store.note("You may not list %s, so stuck rollouts may be missing here. Ask for that right, or name a namespace in which you have it.", what)
		l.store.mu.Lock()
		defer l.store.mu.Unlock()
		l.store.incomplete = true
	default:
		l.store.note("You may not read %s, so %s.", what, lost)
	}
	return nil
}

func (l *loader) list(ctx context.Context, empty client.ObjectList, namespace string) error {
	const pageSize = 500
	for next := ""; ; {
		page, _ := empty.DeepCopyObject().(client.ObjectList)
		if err := l.Client.List(ctx, page, client.InNamespace(namespace), client.Limit(pageSize), client.Continue(next)); err != nil {
			return err
		}
		if err := meta.EachListItem(page, l.keep); err != nil {
			return err
		}
		if read := l.read.Add(int64(meta.LenList(page))); l.Progress != nil {
			l.Progress(read)
		}
		if next = page.GetContinue(); next == "" {
			return nil
		}
	}
}

func (l *loader) keep(item runtime.Object) error {
	switch typed := item.(type) {
	case *metav1.PartialObjectMetadata:
		l.store.add(&corev1.ConfigMap{ObjectMeta: typed.ObjectMeta})
	case client.Object:
		l.store.add(typed)
	}
	return nil
}

func (l *loader) namespacesToLookInto() []string {
	wanted := map[string]bool{l.Namespace: l.Thorough}
	want := func(object client.Object, amiss bool) {
		wanted[object.GetNamespace()] = wanted[object.GetNamespace()] || amiss
	}
	for _, set := range all[*appsv1.StatefulSet](l.store, "") {
		want(set, !allEqual(ptr.Deref(set.Spec.Replicas, 1), set.Status.Replicas, set.Status.ReadyReplicas, set.Status.UpdatedReplicas))
	}
	for _, deployment := range all[*appsv1.Deployment](l.store, "") {
		status := deployment.Status
		want(deployment, mayHaveTerminatingPods(deployment) ||
			!allEqual(ptr.Deref(deployment.Spec.Replicas, 1), status.Replicas, status.ReadyReplicas, status.UpdatedReplicas))
	}
	for _, configMap := range all[*corev1.ConfigMap](l.store, "") {
		lock, held := rollout.ConfigMapLock(configMap, true)
		want(configMap, held && lock.ForLife())
	}
	for _, guard := range all[*v1alpha1.RolloutGuard](l.store, "") {
		want(guard, len(guard.Status.Findings)+len(guard.Status.CrashLoops) > 0)
	}
	maps.DeleteFunc(wanted, func(namespace string, amiss bool) bool { return !amiss || namespace == "" })
	return slices.Collect(maps.Keys(wanted))
}

func allEqual(counts ...int32) bool { return slices.Min(counts) == slices.Max(counts) }

// mayHaveTerminatingPods goes by the time since the last rollout, since the counts leave such pods out.
func mayHaveTerminatingPods(deployment *appsv1.Deployment) bool {
	grace := rollout.Pod{Pod: &corev1.Pod{Spec: deployment.Spec.Template.Spec}}.GracePeriod()
	return slices.ContainsFunc(deployment.Status.Conditions, func(condition appsv1.DeploymentCondition) bool {
		return condition.Type == appsv1.DeploymentProgressing && time.Since(condition.LastUpdateTime.Time) < 2*grace
	})
}

// readOneByOne reads the Namespaces, the locks that guards name, and the ConfigMaps whose data matters.
func (l *loader) readOneByOne(ctx context.Context, namespaces []string) error {
	var objects []client.Object
	for _, namespace := range namespaces {
		objects = append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
		objects = append(objects, l.configMapsToRead(namespace)...)
		for _, guard := range all[*v1alpha1.RolloutGuard](l.store, namespace) {
			if lock := guard.NamedLock(); lock != nil && lock.Namespace != namespace {
				name := metav1.ObjectMeta{Namespace: lock.Namespace, Name: lock.Name}
				objects = append(objects, map[v1alpha1.LockKind]client.Object{
					v1alpha1.LockLease: &coordinationv1.Lease{ObjectMeta: name}, v1alpha1.LockConfigMap: &corev1.ConfigMap{ObjectMeta: name},
				}[lock.Kind])
			}
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, object := range objects {
		group.Go(func() error {
			err := l.Client.Get(ctx, client.ObjectKeyFromObject(object), object)
			if err == nil {
				l.store.add(object)
			}
			if _, isNamespace := object.(*corev1.Namespace); isNamespace {
				return l.excuse(err, "Namespaces", "a stop annotation goes unnoticed")
			}
			return l.excuse(err, "a ConfigMap or Lease", "a wait for a lock may go unnoticed, or a key seem to be missing")
		})
	}
	return group.Wait()
}

// configMapsToRead returns those that look like a leader-for-life lock, which must be empty, and
// those of which a Deployment that is rolling out needs a certain key.
func (l *loader) configMapsToRead(namespace string) (objects []client.Object) {
	sets, keyed := all[*appsv1.ReplicaSet](l.store, namespace), map[string]bool{}
	rollingOut := map[string]bool{}
	for _, deployment := range all[*appsv1.Deployment](l.store, namespace) {
		rollingOut[deployment.Name] = !allEqual(deployment.Status.Replicas, deployment.Status.UpdatedReplicas, ptr.Deref(deployment.Spec.Replicas, 1))
	}
	for _, set := range sets {
		if owner := rollout.OwnerOf(set); owner == nil || !rollingOut[owner.Name] {
			continue
		}
		for _, reference := range rollout.References(&set.Spec.Template.Spec) {
			keyed[reference.Name] = keyed[reference.Name] || reference.Kind == rollout.KindConfigMap && reference.Key != ""
		}
	}
	for _, configMap := range all[*corev1.ConfigMap](l.store, namespace) {
		if lock, held := rollout.ConfigMapLock(configMap, false); held && lock.ForLife() || keyed[configMap.Name] {
			objects = append(objects, configMap.DeepCopy())
		}
	}
	return objects
}
