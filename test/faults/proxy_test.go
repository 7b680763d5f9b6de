package faults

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

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rollout-guardian/rollout-guardian/test/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/stage"
)

// guardian is the controller behind the proxy.
type guardian struct {
	cluster  *cluster.Cluster
	upstream http.Handler
	options  cluster.ManagerOptions
	// meddlers maps a namespace to the http.HandlerFunc that gets its writes.
	meddlers sync.Map

	mu      sync.Mutex
	manager *cluster.Manager
}

func startGuardian(ctx context.Context, on *cluster.Cluster) (*guardian, error) {
	const values = "{fencing: {enabled: true}, podLogs: {enabled: true}, limits: {remediesPerMinute: 10000}," +
		" helmReleases: {enabled: true, ownerAPIGroups: [fixtures.invalid]}}"
	if err := errors.Join(on.InstallWithoutPods(ctx, values), on.InstallStores(ctx)); err != nil {
		return nil, err
	}
	upstream, err := on.ForwardTo(on.Config.Host)
	if err != nil {
		return nil, err
	}
	g := &guardian{cluster: on, upstream: upstream}
	// With leader election, each crash would cost the 15 seconds of the dead leader's Lease.
	g.options = cluster.ManagerOptions{Flags: []string{"--leader-elect=false", "--metrics-bind-address=0"}}
	g.options.Server, g.options.Authority = serve(g)
	g.manager, err = on.StartManager(ctx, g.options)
	return g, err
}

// serve listens on loopback until the tests end.
func serve(handler http.Handler) (server string, authority []byte) {
	proxy := httptest.NewUnstartedServer(handler)
	proxy.EnableHTTP2, proxy.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	proxy.StartTLS()
	return proxy.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw})
}

func (g *guardian) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, below, _ := strings.Cut(r.URL.Path, "/namespaces/")
	namespace, resource, _ := strings.Cut(below, "/")
	meddler, _ := g.meddlers.Load(namespace)
	handle, meddling := meddler.(http.HandlerFunc)
	if !meddling || r.Method == http.MethodGet || strings.HasPrefix(resource, "events") {
		g.upstream.ServeHTTP(w, r)
		return
	}
	// Detached from the caller, a request can still arrive after the controller has died.
	body, _ := io.ReadAll(r.Body)
	r = r.WithContext(context.WithoutCancel(r.Context()))
	r.Body = io.NopCloser(bytes.NewReader(body))
	handle(w, r)
}

// meddle passes the guardian's writes in a stage's namespace, other than Events, to handle.
func (g *guardian) meddle(s *stage.Stage, handle http.HandlerFunc) {
	g.meddlers.Store(s.Namespace, handle)
	s.T.Cleanup(func() { g.stopMeddling(s) })
}

func (g *guardian) stopMeddling(s *stage.Stage) { g.meddlers.Delete(s.Namespace) }

func touchesAGuard(r *http.Request) bool { return strings.Contains(r.URL.Path, "/rolloutguards/") }

// refuse answers every change to the workload as the API server would refuse it.
func (g *guardian) refuse(s *stage.Stage, refusal *apierrors.StatusError) (requests *atomic.Int32) {
	requests = new(atomic.Int32)
	g.meddle(s, func(w http.ResponseWriter, r *http.Request) {
		if touchesAGuard(r) {
			g.upstream.ServeHTTP(w, r)
			return
		}
		requests.Add(1)
		answer(w, refusal)
	})
	return requests
}

func answer(w http.ResponseWriter, refusal *apierrors.StatusError) {
	status := refusal.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	if seconds, delay := apierrors.SuggestsClientDelay(refusal); delay {
		w.Header().Set("Retry-After", strconv.Itoa(seconds))
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) // The caller may be gone.
}

// holdFirstChange keeps the guardian's first change to the workload on the wire. await returns
// once it is there, and release then delivers it or loses it.
func (g *guardian) holdFirstChange(s *stage.Stage) (await func(), release func(deliver bool)) {
	var held atomic.Bool
	verdict := make(chan bool, 1)
	g.meddle(s, func(w http.ResponseWriter, r *http.Request) {
		deliver := touchesAGuard(r) || r.URL.Query().Has("dryRun")
		if !deliver && held.CompareAndSwap(false, true) {
			deliver = <-verdict
		}
		if deliver {
			g.upstream.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	return func() { s.Eventually(held.Load).Should(BeTrue(), "the guardian sent no change") },
		func(deliver bool) {
			g.stopMeddling(s)
			verdict <- deliver
		}
}

// crash kills the controller, runs whileDown, and starts a new one.
func (g *guardian) crash(ctx context.Context, whileDown func()) (err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.manager.Kill()
	defer func() {
		var restarted *cluster.Manager
		if restarted, err = g.cluster.LaunchManager(context.WithoutCancel(ctx), g.options); err == nil {
			g.manager = restarted
		}
	}()
	whileDown()
	return nil
}

// crashAfterEveryWrite kills the controller after each write of its own in a stage's namespace
// has taken effect, and before it hears the reply.
func (g *guardian) crashAfterEveryWrite(s *stage.Stage) (crashes *atomic.Int32) {
	return g.crashAfter(s, func(*http.Request) bool { return true })
}

// crashAfter is crashAfterEveryWrite for the writes that match.
func (g *guardian) crashAfter(s *stage.Stage, matches func(*http.Request) bool) (crashes *atomic.Int32) {
	crashes = new(atomic.Int32)
	g.meddle(s, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("dryRun") || !matches(r) {
			g.upstream.ServeHTTP(w, r)
			return
		}
		g.upstream.ServeHTTP(httptest.NewRecorder(), r)
		if err := g.crash(r.Context(), func() { crashes.Add(1) }); err != nil {
			log.Print("Could not restart the controller: ", err)
		}
	})
	return crashes
}
