// Package controllers wires the guardian to a cluster: its watches and its reconcilers.
package controllers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/act"
	"github.com/rollout-guardian/rollout-guardian/internal/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/observe/releases"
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
	for _, object := range cachedKinds(config) {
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
	pruneRate := config.HelmReleases.PruneRate()
	actor := act.Actor{Client: clientset, PruneRate: rate.NewLimiter(rate.Limit(pruneRate), pruneRate)}
	guards := &guardReconciler{
		client:   mgr.GetClient(),
		cached:   cached,
		live:     observe.Live(mgr.GetAPIReader()),
		actor:    actor,
		config:   config,
		recorder: recorder,
		metrics:  metrics,
	}
	if config.HelmReleases.Enabled {
		if guards.releases, err = addReleaseWatch(mgr, config.HelmReleases); err != nil {
			return fmt.Errorf("preparing to watch Helm releases: %w", err)
		}
	}
	if config.Fencing.Enabled {
		if err := (&fenceReconciler{cached: cached, actor: actor, metrics: metrics}).watch(mgr); err != nil {
			return err
		}
	}
	optIns := &optInReconciler{client: mgr.GetClient(), cached: cached, recorder: recorder}
	synced := &cacheSynced{}
	return errors.Join(
		registry.Register(metrics), guards.watch(mgr), optIns.watch(mgr), mgr.Add(synced), mgr.AddReadyzCheck("cache", synced.check))
}

func addReleaseWatch(mgr ctrl.Manager, config policy.HelmReleases) (*releases.Watch, error) {
	secrets, secretsErr := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	others, othersErr := dynamic.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err := errors.Join(secretsErr, othersErr); err != nil {
		return nil, err
	}
	watch, err := releases.NewWatch(config, secrets, others, mgr.GetRESTMapper())
	if err != nil {
		return nil, err
	}
	return watch, mgr.Add(watch)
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
