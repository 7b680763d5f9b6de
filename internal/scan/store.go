// Package scan does for a person what the controller does for a guard: it reads a cluster or files
// once, and says which rollouts are stuck and which could become so. It changes nothing.
package scan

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
	"github.com/rollout-guardian/rollout-guardian/internal/observe/releases"
)

// Store holds what was read. It is a client.Reader, so the controller's own observer works on it.
type Store struct {
	mu      sync.Mutex
	objects map[reflect.Type]map[string]map[string]client.Object
	// releases is nil unless they could be read from a cluster.
	releases *releases.Watch
	notes    []string
	// incomplete is true if something that every finding depends on could not be read.
	incomplete bool
	fromFiles  bool
}

func newStore() *Store {
	return &Store{objects: map[reflect.Type]map[string]map[string]client.Object{}}
}

// add returns the object that it replaces, or nil.
func (s *Store) add(object client.Object) client.Object {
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

func (s *Store) note(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if note := fmt.Sprintf(format, args...); !slices.Contains(s.notes, note) {
		s.notes = append(s.notes, note)
	}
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

func all[T client.Object](s *Store, namespace string) (objects []T) {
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
