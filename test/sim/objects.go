package sim

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// objects holds the cluster's objects by type, in the order of their names. They are replaced, and never modified.
// Like the plugin's store, it ignores field selectors.
type objects map[reflect.Type][]client.Object

func (o objects) search(kind reflect.Type, name string) (int, bool) {
	return slices.BinarySearchFunc(o[kind], name, func(object client.Object, name string) int { return cmp.Compare(object.GetName(), name) })
}

func (o objects) find(kind reflect.Type, name string) client.Object {
	if i, found := o.search(kind, name); found {
		return o[kind][i]
	}
	return nil
}

// set stores an object, or for nil removes it.
func (o objects) set(kind reflect.Type, name string, object client.Object) {
	switch i, found := o.search(kind, name); {
	case found && object == nil:
		o[kind] = slices.Delete(o[kind], i, i+1)
	case found:
		o[kind][i] = object
	case object != nil:
		o[kind] = slices.Insert(o[kind], i, object)
	}
}

// get returns nil for an object that does not exist.
func get[T client.Object](w *world, name string) T {
	typed, _ := w.objects.find(reflect.TypeFor[T](), name).(T)
	return typed
}

func list[T client.Object](w *world) []T {
	stored := w.objects[reflect.TypeFor[T]()]
	typed := make([]T, len(stored))
	for i, object := range stored {
		typed[i], _ = object.(T)
	}
	return typed
}

func where[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Get implements client.Reader. The only metadata that is asked for is a ConfigMap's.
func (o objects) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	kind := reflect.TypeOf(into)
	metadata, onlyMetadata := into.(*metav1.PartialObjectMetadata)
	if onlyMetadata {
		kind = reflect.TypeFor[*corev1.ConfigMap]()
	}
	switch found := o.find(kind, key.Name); {
	case found == nil:
		return apierrors.NewNotFound(schema.GroupResource{Resource: kind.Elem().Name()}, key.Name)
	case onlyMetadata:
		*metadata = *meta.AsPartialObjectMetadata(found)
	default:
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(found).Elem())
	}
	return nil
}

// List implements client.Reader.
func (o objects) List(_ context.Context, into client.ObjectList, options ...client.ListOption) error {
	if metadata, onlyMetadata := into.(*metav1.PartialObjectMetadataList); onlyMetadata {
		stored := o[reflect.TypeFor[*corev1.ConfigMap]()]
		metadata.Items = make([]metav1.PartialObjectMetadata, len(stored))
		for i, object := range stored {
			if configMap, ok := object.(*corev1.ConfigMap); ok {
				metadata.Items[i].ObjectMeta = configMap.ObjectMeta
			}
		}
		return nil
	}
	selector := (&client.ListOptions{LabelSelector: labels.Everything()}).ApplyOptions(options).LabelSelector
	items := reflect.ValueOf(into).Elem().FieldByName("Items")
	matching := where(o[reflect.PointerTo(items.Type().Elem())], func(object client.Object) bool { return selector.Matches(labels.Set(object.GetLabels())) })
	items.Set(reflect.MakeSlice(items.Type(), len(matching), len(matching)))
	for i, object := range matching {
		items.Index(i).Set(reflect.ValueOf(object).Elem())
	}
	return nil
}
