package sim

import (
	"reflect"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe"
)

// cache is the guardian's informers. It has the real trimming and packing, and each kind can fall behind by itself.
type cache struct {
	*world

	trimmed  objects
	packed   observe.Packed
	indexers map[reflect.Type]toolscache.Indexer
	trim     toolscache.TransformFunc
	watches  map[reflect.Type]*watch
}

// watch has the changes to one kind that the cache has yet to see.
type watch struct {
	task    *task
	pending []change
}

type change struct {
	name string
	// object is nil for one that is gone.
	object client.Object
}

// watchedKinds are those that StaleCache can pick.
func watchedKinds() []client.Object {
	return []client.Object{
		&corev1.Pod{}, &appsv1.ReplicaSet{}, &appsv1.Deployment{}, &appsv1.StatefulSet{}, &v1alpha1.RolloutGuard{},
		&coordinationv1.Lease{}, &corev1.ConfigMap{}, &corev1.PersistentVolumeClaim{},
	}
}

func newCache(w *world, trim toolscache.TransformFunc) *cache {
	c := &cache{world: w, trimmed: objects{}, indexers: map[reflect.Type]toolscache.Indexer{}, trim: trim, watches: map[reflect.Type]*watch{}}
	for _, example := range []client.Object{&corev1.Pod{}, &appsv1.ReplicaSet{}} {
		byNamespace := toolscache.Indexers{toolscache.NamespaceIndex: toolscache.MetaNamespaceIndexFunc}
		c.indexers[reflect.TypeOf(example)] = c.packed.NewInformer(&toolscache.ListWatch{}, example, 0, byNamespace).GetIndexer()
	}
	for _, example := range append(watchedKinds(), &corev1.Node{}, &corev1.Namespace{}, &policyv1.PodDisruptionBudget{}) {
		kind := reflect.TypeOf(example)
		c.watches[kind] = &watch{task: w.newTask("watch "+kind.Elem().Name(), func() { c.deliver(kind) })}
		for _, object := range w.objects[kind] {
			c.put(kind, change{object.GetName(), object})
		}
	}
	return c
}

func (c *cache) send(before, after client.Object) {
	object := after
	if after == nil {
		object = before
	}
	kind := reflect.TypeOf(object)
	watch := c.watches[kind]
	if _, isLease := object.(*coordinationv1.Lease); isLease && before != nil && holderOf(before) == holderOf(after) &&
		watch.pending == nil && c.now >= watch.task.stoppedUntil {
		c.trimmed.set(kind, object.GetName(), after) // A renewal wakes nobody and has nothing to trim, and there are very many.
		return
	}
	watch.pending = append(slices.DeleteFunc(watch.pending, func(older change) bool { return older.name == object.GetName() }), change{object.GetName(), after})
	watch.task.wakeAt(c.now + c.jitter(watch.task.name, time.Millisecond, 30*time.Millisecond))
}

func (c *cache) deliver(kind reflect.Type) {
	watch := c.watches[kind]
	for _, next := range watch.pending {
		before := c.trimmed.find(kind, next.name)
		if c.put(kind, next); c.wakesGuard(kind, before, next.object) {
			c.guardian.wake()
		}
		if set, isSet := next.object.(*appsv1.ReplicaSet); isSet && marked(set) {
			c.notify(c.guardian.sweeper)
		}
	}
	watch.pending = nil
}

// wakesGuard follows controllers/guard_watches.go.
func (c *cache) wakesGuard(kind reflect.Type, before, after client.Object) bool {
	switch kind {
	case reflect.TypeFor[*corev1.Node]():
		return false // No node's readiness changes.
	case reflect.TypeFor[*coordinationv1.Lease](), reflect.TypeFor[*corev1.ConfigMap]():
		return holderOf(before) != holderOf(after)
	case reflect.TypeFor[*corev1.PersistentVolumeClaim](), reflect.TypeFor[*policyv1.PodDisruptionBudget]():
		guard, _ := c.trimmed.find(reflect.TypeFor[*v1alpha1.RolloutGuard](), name).(*v1alpha1.RolloutGuard)
		return guard != nil && len(guard.Status.Findings) > 0
	case reflect.TypeFor[*v1alpha1.RolloutGuard]():
		return after == nil || after.GetResourceVersion() != c.guardian.atRest
	default:
		return true
	}
}

func (c *cache) put(kind reflect.Type, next change) {
	indexer, isPacked := c.indexers[kind]
	var item any
	if next.object != nil {
		item = must(c.trim(next.object.DeepCopyObject()))
	}
	switch {
	case isPacked && item == nil:
		mustWork(indexer.Delete(toolscache.DeletedFinalStateUnknown{Key: namespace + "/" + next.name}))
	case isPacked:
		mustWork(indexer.Update(item))
	default:
		object, _ := item.(client.Object)
		c.trimmed.set(kind, next.name, object)
	}
}

// stall stops the watch that a StaleCache fault picks.
func (c *cache) stall(fault Fault) {
	for i, example := range watchedKinds() {
		if task := c.watches[reflect.TypeOf(example)].task; fault.N == 0 || int(fault.N) == i+1 {
			task.stoppedUntil = max(task.stoppedUntil, c.now+fault.lasts())
		}
	}
}

// relist brings every kind up to date, as a start of the controller does.
func (c *cache) relist() {
	for kind, watch := range c.watches {
		for _, next := range watch.pending {
			c.put(kind, next)
		}
		watch.pending, watch.task.stoppedUntil = nil, 0
	}
}

// must and mustWork are for errors that only a bug in the simulation could cause.
func must[T any](value T, err error) T {
	mustWork(err)
	return value
}

func mustWork(err error) {
	if err != nil {
		panic(err)
	}
}
