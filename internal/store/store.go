// Package store keeps objects in memory, and serves them as the API server would. That lets the
// controller's own observer work on files, or on a cluster that was read once.
package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/internal/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Store is a client.Reader. Add may be called from several goroutines, but not while it is read.
type Store struct {
	mu      sync.Mutex
	objects map[reflect.Type]map[string]map[string]client.Object
}

// New returns an empty store.
func New() *Store { return &Store{objects: map[reflect.Type]map[string]map[string]client.Object{}} }

// Add stores an object. It returns the one that it replaces, or nil.
func (s *Store) Add(object client.Object) client.Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	kind, namespace := reflect.TypeOf(object), object.GetNamespace()
	if s.objects[kind] == nil {
		s.objects[kind] = map[string]map[string]client.Object{}
	}
	if s.objects[kind][namespace] == nil {
		s.objects[kind][namespace] = map[string]client.Object{}
	}
	before := s.objects[kind][namespace][object.GetName()]
	s.objects[kind][namespace][object.GetName()] = object
	return before
}

// in returns the objects of a kind in a namespace, or for "" in all, in order.
func (s *Store) in(kind reflect.Type, namespace string) (objects []client.Object) {
	for own, byName := range s.objects[kind] {
		if namespace == "" || namespace == own {
			objects = slices.AppendSeq(objects, maps.Values(byName))
		}
	}
	slices.SortFunc(objects, func(a, b client.Object) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects
}

// All returns the objects of a type in a namespace, or for "" in all, in order.
func All[T client.Object](s *Store, namespace string) (objects []T) {
	for _, object := range s.in(reflect.TypeFor[T](), namespace) {
		if typed, ok := object.(T); ok {
			objects = append(objects, typed)
		}
	}
	return objects
}

// Get implements client.Reader. The only metadata that the observer asks for is a ConfigMap's.
func (s *Store) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	kind := reflect.TypeOf(into)
	metadata, onlyMetadata := into.(*metav1.PartialObjectMetadata)
	if onlyMetadata {
		kind = reflect.TypeFor[*corev1.ConfigMap]()
	}
	found := s.objects[kind][key.Namespace][key.Name]
	notFound := apierrors.NewNotFound(schema.GroupResource{Resource: kind.Elem().Name()}, key.Name)
	switch {
	case len(s.objects[kind]) == 0:
		return fmt.Errorf("%w: %w", observe.ErrNotRead, notFound)
	case found == nil:
		return notFound
	case onlyMetadata:
		*metadata = *meta.AsPartialObjectMetadata(found)
	default:
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(found).Elem())
	}
	return nil
}

// List implements client.Reader.
func (s *Store) List(_ context.Context, into client.ObjectList, options ...client.ListOption) error {
	query := (&client.ListOptions{LabelSelector: labels.Everything()}).ApplyOptions(options)
	kind := reflect.PointerTo(reflect.ValueOf(into).Elem().FieldByName("Items").Type().Elem())
	_, onlyMetadata := into.(*metav1.PartialObjectMetadataList)
	if onlyMetadata {
		kind = reflect.TypeFor[*corev1.ConfigMap]()
	}
	var items []runtime.Object
	for _, object := range s.in(kind, query.Namespace) {
		if onlyMetadata {
			object = meta.AsPartialObjectMetadata(object)
		}
		if query.LabelSelector.Matches(labels.Set(object.GetLabels())) {
			items = append(items, object)
		}
	}
	return meta.SetList(into, items)
}

// Workloads returns the workloads of a namespace, or for "" of all, without their ReplicaSets. They are
// in the order of namespace, kind and name.
func (s *Store) Workloads(namespace string) (workloads []rollout.Workload) {
	for _, kind := range rollout.Kinds() {
		for _, object := range s.in(reflect.TypeOf(kind.New()), namespace) {
			workloads = append(workloads, kind.Wrap(object, rollout.Owned{}))
		}
	}
	slices.SortStableFunc(workloads, func(a, b rollout.Workload) int { return cmp.Compare(a.GetNamespace(), b.GetNamespace()) })
	return workloads
}
