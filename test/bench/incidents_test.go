package bench

import (
	"context"
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
)

func lastPod(set string) string { return fmt.Sprint(set, "-", podsPerWorkload-1) }

func (w *world) setImage(ctx context.Context, i int, image string) error {
	patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": %q}]`, image)
	return w.on.Client.Patch(ctx, &appsv1.StatefulSet{ObjectMeta: named(i)}, client.RawPatch(types.JSONPatchType, patch))
}

func (w *world) revert(ctx context.Context, i int) error { return w.setImage(ctx, i, goodImage) }

// breakSets gives StatefulSets a bad image, and waits until each has a pod past stuckAfter.
func (w *world) breakSets(sets []int, guarded bool) {
	w.each(sets, func(ctx context.Context, i int) error { return w.setImage(ctx, i, badImage) })
	w.each(sets, func(ctx context.Context, i int) error {
		set, guard := &appsv1.StatefulSet{ObjectMeta: named(i)}, guardOf(i)
		err := w.await(ctx, set, 200*time.Millisecond, func() bool {
			return set.Status.ObservedGeneration == set.Generation && set.Status.UpdatedReplicas == 1 && set.Status.Replicas == podsPerWorkload
		})
		if err != nil || !guarded {
			return err
		}
		// Any finding would not do: while the busy controller has yet to replace the pod, there is a NoProgress.
		return w.await(ctx, guard, 200*time.Millisecond, func() bool {
			return slices.ContainsFunc(guard.Status.Findings, func(f v1alpha1.Finding) bool { return f.Type == v1alpha1.FindingFailingRevision })
		})
	})
	time.Sleep(3 * time.Second) // Their Events are still being written.
}

// revertInTurn reverts one StatefulSet at a time for as long as more says so, and returns those.
func (w *world) revertInTurn(sets []int, more func() bool) []int {
	for n, i := range sets {
		if n > 0 && !more() {
			return sets[:n]
		}
		w.Expect(w.revert(w.b.Context(), i)).To(Succeed())
		time.Sleep(200 * time.Millisecond) // Polling would compete with what is measured.
		w.Expect(w.awaitRolledOut(w.b.Context(), i)).To(Succeed())
	}
	return sets
}

// timeline reads from the audit log when the API server received each set's last revert and eviction.
func (w *world) timeline(sets []int) (reverts, evictions []time.Time) {
	writes, err := w.on.AllWrites()
	w.Expect(err).NotTo(HaveOccurred())
	last := map[string]time.Time{}
	for _, write := range writes {
		if write.Accepted {
			last[write.Resource+"/"+write.Name] = write.Received
		}
	}
	for _, i := range sets {
		revert, eviction := last["statefulsets/"+named(i).Name], last["pods/eviction/"+lastPod(named(i).Name)]
		w.Expect(eviction).To(BeTemporally(">", revert), "no eviction followed the revert of %s", named(i).Name)
		reverts, evictions = append(reverts, revert), append(evictions, eviction)
	}
	return reverts, evictions
}

func (w *world) latencies(sets []int) (p50, p99 float64) {
	reverts, evictions := w.timeline(sets)
	milliseconds := make([]float64, len(sets))
	for i := range sets {
		milliseconds[i] = evictions[i].Sub(reverts[i]).Seconds() * 1000
	}
	slices.Sort(milliseconds)
	return milliseconds[len(sets)/2], milliseconds[(len(sets)*99+99)/100-1]
}

// revertAtOnce returns the seconds from the first revert to the last eviction.
func (w *world) revertAtOnce(sets []int) float64 {
	w.each(sets, w.revert)
	w.each(sets, w.awaitRolledOut)
	reverts, evictions := w.timeline(sets)
	return slices.MaxFunc(evictions, time.Time.Compare).Sub(slices.MinFunc(reverts, time.Time.Compare)).Seconds()
}

// bareWatch is the least that any tool must do: it evicts, with no checks, as soon as a StatefulSet
// is seen to be reverted. It uses the guardian's account, whose requests are logged.
func (w *world) bareWatch() (stop func()) {
	ctx, stop := context.WithCancel(w.b.Context())
	config := rest.CopyConfig(w.on.Config)
	var err error
	config.BearerToken, err = w.on.Token(ctx, cluster.Namespace, cluster.Release)
	w.Expect(err).NotTo(HaveOccurred())
	api := kubernetes.NewForConfigOrDie(config)
	broken := map[string]bool{}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(api.AppsV1().RESTClient(), "statefulsets", corev1.NamespaceAll, fields.Everything()),
		ObjectType:    &appsv1.StatefulSet{},
		Handler: cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, object any) {
			set, _ := object.(*appsv1.StatefulSet)
			differs := set.Status.UpdateRevision != set.Status.CurrentRevision
			if broken[set.Name] && !differs {
				eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: lastPod(set.Name)}}
				go func() { _ = api.CoreV1().Pods(set.Namespace).EvictV1(ctx, eviction) }() // A failure shows as a rollout that does not finish.
			}
			broken[set.Name] = differs
		}},
	})
	go informer.RunWithContext(ctx)
	w.Eventually(informer.HasSynced, time.Minute).Should(BeTrue())
	return stop
}
