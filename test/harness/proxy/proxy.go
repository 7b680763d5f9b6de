// Package proxy stands on loopback between the controller and a real API server, so that a test can
// refuse or hold a write, or kill the controller after it.
package proxy

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// Guardian is the controller behind the proxy.
type Guardian struct {
	Cluster *cluster.Cluster
	// Upstream passes a request on to the API server.
	Upstream http.Handler

	options cluster.ManagerOptions
	// meddlers maps a namespace to the http.HandlerFunc that gets its writes.
	meddlers sync.Map

	mu      sync.Mutex
	manager *cluster.Manager
}

// Run gives a suite a guardian on a cluster of its own, and returns the suite's exit code.
func Run(suite func(*Guardian) int) (code int) {
	ctx := context.Background()
	on, err := cluster.StartUnprivileged(ctx)
	if err != nil {
		log.Print("Could not start the cluster: ", err)
		return 1
	}
	defer func() { on.Close(code != 0) }()
	guardian, err := start(ctx, on)
	if err != nil {
		log.Print("Could not start the guardian: ", err)
		return 1
	}
	return suite(guardian)
}

// start installs the chart, and runs the controller behind a new proxy.
func start(ctx context.Context, on *cluster.Cluster) (*Guardian, error) {
	const values = "{fencing: {enabled: true}, podLogs: {enabled: true}, limits: {remediesPerMinute: 10000}," +
		" helmReleases: {enabled: true, ownerAPIGroups: [fixtures.invalid]}}"
	if err := errors.Join(on.InstallWithoutPods(ctx, values), on.InstallStores(ctx)); err != nil {
		return nil, err
	}
	upstream, err := on.ForwardTo(on.Config.Host)
	if err != nil {
		return nil, err
	}
	g := &Guardian{Cluster: on, Upstream: upstream}
	// With leader election, each crash would cost the 15 seconds of the dead leader's Lease.
	g.options = cluster.ManagerOptions{Flags: []string{"--leader-elect=false", "--metrics-bind-address=0"}}
	g.options.Server, g.options.Authority = Serve(g)
	g.manager, err = on.StartManager(ctx, g.options)
	return g, err
}

// Serve listens on loopback until the tests end.
func Serve(handler http.Handler) (server string, authority []byte) {
	proxy := httptest.NewUnstartedServer(handler)
	proxy.EnableHTTP2, proxy.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	proxy.StartTLS()
	return proxy.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw})
}

func (g *Guardian) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, below, _ := strings.Cut(r.URL.Path, "/namespaces/")
	namespace, resource, _ := strings.Cut(below, "/")
	meddler, _ := g.meddlers.Load(namespace)
	handle, meddling := meddler.(http.HandlerFunc)
	if !meddling || r.Method == http.MethodGet || strings.HasPrefix(resource, "events") {
		g.Upstream.ServeHTTP(w, r)
		return
	}
	// Detached from the caller, a request can still arrive after the controller has died.
	body, _ := io.ReadAll(r.Body)
	r = r.WithContext(context.WithoutCancel(r.Context()))
	r.Body = io.NopCloser(bytes.NewReader(body))
	handle(w, r)
}

// Meddle passes the guardian's writes in a stage's namespace, other than Events, to handle.
func (g *Guardian) Meddle(s *stage.Stage, handle http.HandlerFunc) {
	g.meddlers.Store(s.Namespace, handle)
	s.T.Cleanup(func() { g.StopMeddling(s) })
}

// StopMeddling lets the writes in a stage's namespace through again.
func (g *Guardian) StopMeddling(s *stage.Stage) { g.meddlers.Delete(s.Namespace) }

// TouchesAGuard reports whether a request is for a RolloutGuard.
func TouchesAGuard(r *http.Request) bool { return strings.Contains(r.URL.Path, "/rolloutguards/") }

// Refuse answers every change to the workload as the API server would refuse it.
func (g *Guardian) Refuse(s *stage.Stage, refusal *apierrors.StatusError) (requests *atomic.Int32) {
	requests = new(atomic.Int32)
	g.Meddle(s, func(w http.ResponseWriter, r *http.Request) {
		if TouchesAGuard(r) {
			g.Upstream.ServeHTTP(w, r)
			return
		}
		requests.Add(1)
		Answer(w, refusal)
	})
	return requests
}

// Answer refuses a request as the API server would.
func Answer(w http.ResponseWriter, refusal *apierrors.StatusError) {
	status := refusal.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	if seconds, delay := apierrors.SuggestsClientDelay(refusal); delay {
		w.Header().Set("Retry-After", strconv.Itoa(seconds))
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) // The caller may be gone.
}

// HoldFirstChange keeps the guardian's first change to the workload on the wire. await returns
// once it is there, and release then delivers it or loses it.
func (g *Guardian) HoldFirstChange(s *stage.Stage) (await func(), release func(deliver bool)) {
	var held atomic.Bool
	verdict := make(chan bool, 1)
	g.Meddle(s, func(w http.ResponseWriter, r *http.Request) {
		deliver := TouchesAGuard(r) || r.URL.Query().Has("dryRun")
		if !deliver && held.CompareAndSwap(false, true) {
			deliver = <-verdict
		}
		if deliver {
			g.Upstream.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	return func() { s.Eventually(held.Load).Should(gomega.BeTrue(), "the guardian sent no change") },
		func(deliver bool) {
			g.StopMeddling(s)
			verdict <- deliver
		}
}

// Kill ends the controller for good, for a test that runs replicas of its own.
func (g *Guardian) Kill() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.manager.Kill()
}

// Crash kills the controller, runs whileDown, and starts a new one.
func (g *Guardian) Crash(ctx context.Context, whileDown func()) (err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.manager.Kill()
	defer func() {
		var restarted *cluster.Manager
		if restarted, err = g.Cluster.LaunchManager(context.WithoutCancel(ctx), g.options); err == nil {
			g.manager = restarted
		}
	}()
	whileDown()
	return nil
}

// CrashAfterEveryWrite kills the controller after each write of its own in a stage's namespace
// has taken effect, and before it hears the reply.
func (g *Guardian) CrashAfterEveryWrite(s *stage.Stage) (crashes *atomic.Int32) {
	return g.CrashAfter(s, func(*http.Request) bool { return true })
}

// CrashAfter is CrashAfterEveryWrite for the writes that match.
func (g *Guardian) CrashAfter(s *stage.Stage, matches func(*http.Request) bool) (crashes *atomic.Int32) {
	crashes = new(atomic.Int32)
	g.Meddle(s, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("dryRun") || !matches(r) {
			g.Upstream.ServeHTTP(w, r)
			return
		}
		g.Upstream.ServeHTTP(httptest.NewRecorder(), r)
		if err := g.Crash(r.Context(), func() { crashes.Add(1) }); err != nil {
			log.Print("Could not restart the controller: ", err)
		}
	})
	return crashes
}
