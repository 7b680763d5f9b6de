//go:build chaos

package faults

import (
	"context"
	"errors"
	"flag"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/proxy"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
)

//nolint:gochecknoglobals // Flags of a test have no other place.
var (
	faultsWanted = flag.Int("faults", 100, "how many faults to inject")
)

// chaos stands between two replicas of the controller and an API server of their own.
type chaos struct {
	next          http.Handler
	restartServer func() error
	options       cluster.ManagerOptions
	replicas      [2]*cluster.Manager
	// lagUntil is when watches deliver again, in Unix nanoseconds.
	lagUntil atomic.Int64

	mu       sync.Mutex
	requests *rand.Rand
	injected map[string]int
}

func startChaos(ctx context.Context) (*chaos, error) {
	shared.Kill()
	server, restart := shared.Cluster.SpareAPIServer(ctx)
	upstream, err := shared.Cluster.ForwardTo(server)
	if err := errors.Join(err, restart()); err != nil {
		return nil, err
	}
	shared.Upstream = upstream
	c := &chaos{next: shared, restartServer: restart, requests: rand.New(rand.NewPCG(slice.Seed(), 0)), injected: map[string]int{}}
	c.options.Flags = []string{"--metrics-bind-address=0"}
	c.options.Server, c.options.Authority = proxy.Serve(c)
	return c, c.replaceDeadReplicas(ctx)
}

func (c *chaos) count(fault string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.injected[fault]++
}

func (c *chaos) tally() (byKind map[string]int, total int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, count := range c.injected {
		total += count
	}
	return maps.Clone(c.injected), total
}

func (c *chaos) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Has("watch") {
		c.next.ServeHTTP(lagging{w, &c.lagUntil}, r)
		return
	}
	c.mu.Lock()
	roll := c.requests.IntN(100)
	c.mu.Unlock()
	// Writes are few and are where harm is done, so they fail more often. Lost Events would only pad the count.
	writes := r.Method != http.MethodGet
	if !writes {
		roll *= 8
	}
	switch inATest := strings.Contains(r.URL.Path, "/namespaces/chaos"); {
	case !inATest || strings.Contains(r.URL.Path, "/events"):
		c.next.ServeHTTP(w, r)
	case roll < 6:
		c.count("429")
		proxy.Answer(w, apierrors.NewTooManyRequests("too many requests", 1))
	case roll < 12:
		c.count("500")
		proxy.Answer(w, apierrors.NewInternalError(errors.New("etcd timed out")))
	case roll < 26 && writes:
		c.count("lost reply")
		c.next.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	default:
		c.next.ServeHTTP(w, r)
	}
}

type lagging struct {
	http.ResponseWriter

	until *atomic.Int64
}

func (l lagging) Write(data []byte) (int, error) {
	time.Sleep(time.Until(time.Unix(0, l.until.Load())))
	return l.ResponseWriter.Write(data)
}

func (l lagging) Unwrap() http.ResponseWriter { return l.ResponseWriter }

// disrupt goes on until the context ends. Each round has every kind of fault, in a random order.
func (c *chaos) disrupt(ctx context.Context) error {
	random, lasting := rand.New(rand.NewPCG(slice.Seed(), 1)), context.WithoutCancel(ctx)
	for {
		round := []string{"API server restart", "kill", "kill", "kill", "failover", "failover", "lagging watch", "lagging watch", "lagging watch"}
		random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		for _, fault := range round {
			select {
			case <-ctx.Done():
				return c.replaceDeadReplicas(lasting)
			case <-time.After(2*time.Second + time.Duration(random.Int64N(int64(5*time.Second)))):
			}
			if err := errors.Join(c.inject(lasting, fault, random), c.replaceDeadReplicas(lasting)); err != nil {
				return err
			}
			c.count(fault)
		}
	}
}

func (c *chaos) inject(ctx context.Context, fault string, random *rand.Rand) error {
	switch fault {
	case "API server restart":
		return c.restartServer()
	case "lagging watch":
		c.lagUntil.Store(time.Now().Add(time.Duration(2+random.IntN(5)) * time.Second).UnixNano())
		return nil
	case "failover":
		for _, replica := range c.replicas {
			if replica.Logged("Starting workers") {
				replica.Stop(10 * time.Second)
			}
		}
		return nil
	default:
		for _, replica := range c.replicas {
			replica.Kill()
		}
		// Both are dead, so nobody needs to wait for the Lease to expire.
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: cluster.Release}}
		return client.IgnoreNotFound(shared.Cluster.Client.Delete(ctx, lease))
	}
}

// replaceDeadReplicas plays the kubelet. A replica also exits when it loses its Lease.
func (c *chaos) replaceDeadReplicas(ctx context.Context) (err error) {
	for i, replica := range c.replicas {
		if replica != nil && replica.Logged("panic") {
			return errors.New("the controller panicked; see " + replica.Log)
		}
		if replica == nil || replica.Exited() {
			if c.replicas[i], err = shared.Cluster.LaunchManager(ctx, c.options); err != nil {
				return err
			}
		}
	}
	return nil
}
