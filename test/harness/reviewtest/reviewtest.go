// Package reviewtest reviews a table of objects, as read from the API server and as read from the cache.
package reviewtest

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/manifest"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/store"
)

// Case is the objects around one guard at one moment.
type Case struct {
	Name   string
	Guard  types.NamespacedName
	Now    time.Time
	Config policy.Config
	// Objects is YAML or JSON, as kubectl get prints it.
	Objects json.RawMessage
	// Release and Fencing stand in for their watches.
	Release *rollout.HelmRelease
	Fencing rollout.Fencing
}

// Load reads a compressed file that has one Case on each line.
func Load(tb testing.TB, path string) (cases []Case) {
	tb.Helper()
	g := gomega.NewWithT(tb)
	file, err := os.Open(path)
	g.Expect(err).NotTo(gomega.HaveOccurred())
	defer file.Close()
	lines, err := gzip.NewReader(file)
	g.Expect(err).NotTo(gomega.HaveOccurred())
	for decoder := json.NewDecoder(lines); decoder.More(); {
		cases = append(cases, Case{})
		g.Expect(decoder.Decode(&cases[len(cases)-1])).To(gomega.Succeed())
	}
	return cases
}

// Decode returns a fresh copy of the case's objects.
func (c Case) Decode(tb testing.TB) (objects []client.Object) {
	tb.Helper()
	g, resources := gomega.NewWithT(tb), observe.Resources()
	_, err := manifest.Reader{Object: func(document manifest.Document) error {
		i := slices.IndexFunc(resources, func(resource observe.Resource) bool { return resource.Kind == document.Kind })
		g.Expect(i).NotTo(gomega.Equal(-1), "no source reads a %s", document.Kind)
		objects = append(objects, resources[i].New())
		return document.Into(objects[len(objects)-1])
	}}.Read(bytes.NewReader(c.Objects))
	g.Expect(err).NotTo(gomega.HaveOccurred())
	return objects
}

// Read builds the input of a review.
func (c Case) Read(tb testing.TB, from observe.Observer) review.Input {
	tb.Helper()
	g := gomega.NewWithT(tb)
	guard, err := from.Guard(tb.Context(), c.Guard)
	g.Expect(err).NotTo(gomega.HaveOccurred())
	seen, err := from.Read(tb.Context(), guard, rollout.Wanted{})
	g.Expect(err).NotTo(gomega.HaveOccurred())
	seen.Release, seen.Fencing, seen.Read = c.Release, c.Fencing, seen.Read|rollout.InputRelease|rollout.InputFencing
	return review.NewInput(seen, c.Config, c.Now)
}

// Live returns an observer that reads the objects whole.
func Live(objects []client.Object) observe.Observer {
	whole := store.New()
	for _, object := range objects {
		whole.Add(object)
	}
	return observe.Live(whole)
}

// Cached returns an observer that reads the objects as the controller's cache keeps them.
func Cached(tb testing.TB, objects []client.Object) observe.Observer {
	tb.Helper()
	g, trim, trimmed, packed := gomega.NewWithT(tb), observe.NewTrim(), store.New(), &observe.Packed{}
	indexers := map[reflect.Type]toolscache.Indexer{}
	for _, example := range []client.Object{&corev1.Pod{}, &appsv1.ReplicaSet{}} {
		byNamespace := toolscache.Indexers{toolscache.NamespaceIndex: toolscache.MetaNamespaceIndexFunc}
		indexers[reflect.TypeOf(example)] = packed.NewInformer(&toolscache.ListWatch{}, example, 0, byNamespace).GetIndexer()
	}
	for _, object := range objects {
		if indexer, isPacked := indexers[reflect.TypeOf(object)]; isPacked {
			item, err := trim(object.DeepCopyObject())
			g.Expect(err).NotTo(gomega.HaveOccurred())
			g.Expect(indexer.Add(item)).To(gomega.Succeed())
		} else {
			trimmed.Add(trimOne(tb, object))
		}
	}
	return observe.Cached(trimmed, packed, nil, observe.Installation{})
}

// trimOne returns a trimmed copy of an object, of the same type.
func trimOne(tb testing.TB, object client.Object) client.Object {
	tb.Helper()
	object, _ = object.DeepCopyObject().(client.Object)
	if configMap, ok := object.(*corev1.ConfigMap); ok {
		object = &corev1.ConfigMap{ObjectMeta: configMap.ObjectMeta}
	}
	for _, resource := range observe.Resources() {
		if resource.Trim != nil && reflect.TypeOf(resource.New()) == reflect.TypeOf(object) {
			gomega.NewWithT(tb).Expect(resource.Trim(object)).To(gomega.Succeed())
		}
	}
	return object
}
