// Package controllers wires the guardian to a cluster: its watches and its two reconcilers.
package controllers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/act"
	"github.com/rollout-guardian/rollout-guardian/internal/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/report"
)

// Name identifies the guardian in Events and as the manager of fields.
const Name = v1alpha1.FieldManager

// CacheOptions returns the cache settings that Setup expects.
func CacheOptions() cache.Options {
	return cache.Options{
		DefaultTransform: observe.Trim,
		// This keeps a stray read from caching a whole kind.
		ReaderFailOnMissingInformer: true,
		ByObject: map[client.Object]cache.ByObject{
			&coordinationv1.Lease{}: {Field: fields.OneTermNotEqualSelector("metadata.namespace", corev1.NamespaceNodeLease)},
		},
	}
}

// Setup adds the reconcilers and a readiness check to a manager.
func Setup(ctx context.Context, mgr ctrl.Manager, config policy.Config, registry prometheus.Registerer) error {
	if err := observe.AddIndexes(ctx, mgr.GetFieldIndexer()); err != nil {
		return fmt.Errorf("preparing the cache (is the RolloutGuard CRD installed?): %w", err)
	}
	// Informers that exist before the manager starts run on every replica, so a standby is warm.
	for _, object := range cachedKinds() {
		if _, err := mgr.GetCache().GetInformer(ctx, object); err != nil {
			return fmt.Errorf("preparing the cache for %T: %w", object, err)
		}
	}
	clientset, err := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return fmt.Errorf("creating the API client: %w", err)
	}
	metrics := report.NewMetrics()
	recorder := mgr.GetEventRecorder(Name)
	cached := observe.Cached(mgr.GetCache())
	guards := &guardReconciler{
		client:   mgr.GetClient(),
		cached:   cached,
		live:     observe.Live(mgr.GetAPIReader()),
		actor:    act.Actor{Client: clientset},
		config:   config,
		recorder: recorder,
		metrics:  metrics,
	}
	optIns := &optInReconciler{client: mgr.GetClient(), cached: cached, recorder: recorder}
	synced := &cacheSynced{}
	return errors.Join(
		registry.Register(metrics), guards.watch(mgr), optIns.watch(mgr), mgr.Add(synced), mgr.AddReadyzCheck("cache", synced.check))
}

func controllerOptions[Request comparable](workers int) controller.TypedOptions[Request] {
	return controller.TypedOptions[Request]{
		MaxConcurrentReconciles: workers,
		ReconciliationTimeout:   time.Minute,
		// The default back-off reaches 16 minutes, which is too long to leave a remedy half done.
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[Request](50*time.Millisecond, 30*time.Second),
	}
}

// cacheSynced makes readiness independent of leading. A guardian that had to lead to be Ready
// would deadlock its own rollout.
type cacheSynced struct {
	done atomic.Bool
}

// Start is called once the caches have synced.
func (c *cacheSynced) Start(context.Context) error {
	c.done.Store(true)
	return nil
}

func (*cacheSynced) NeedLeaderElection() bool { return false }

func (c *cacheSynced) check(*http.Request) error {
	if !c.done.Load() {
		return errors.New("the caches have not synced; if this lasts, look for RBAC errors in the log")
	}
	return nil
}
