// Package outage cuts the replicas of the controller off from a real API server.
package outage

import (
	"encoding/pem"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

//nolint:gochecknoglobals // Flags of a test have no other place.
var (
	outageHangs = flag.Duration("outage-hangs", 30*time.Second, "how long the API server hangs in TestOutage")
	outageDown  = flag.Duration("outage-down", 30*time.Second, "how long it then refuses connections")
)

// link is one replica's way to the API server.
type link struct {
	s        *stage.Stage
	upstream http.Handler
	server   *httptest.Server
	// hang is locked while nothing gets through, in either direction.
	hang sync.RWMutex
	// withoutLease fails the requests for the guardian's Lease, and no others.
	withoutLease atomic.Bool
	// writes counts those in the stage's namespace, other than Events.
	writes atomic.Int32
}

func newLink(s *stage.Stage) *link {
	upstream, err := s.Cluster.ForwardTo(s.Cluster.Config.Host)
	s.Expect(err).NotTo(HaveOccurred())
	l := &link{s: s, upstream: upstream}
	l.listen("127.0.0.1:0")
	return l
}

func (l *link) listen(address string) {
	var listener net.Listener
	l.s.Eventually(func() (err error) {
		listener, err = new(net.ListenConfig).Listen(l.s.T.Context(), "tcp", address)
		return err
	}).Should(Succeed())
	l.server = &httptest.Server{
		Listener: listener, EnableHTTP2: true, Config: &http.Server{Handler: l, ErrorLog: log.New(io.Discard, "", 0), ReadHeaderTimeout: time.Minute},
	}
	l.server.StartTLS()
}

// refuse ends every connection, and refuses new ones until accept.
func (l *link) refuse() { l.s.Expect(l.server.Config.Close()).To(Succeed()) }

func (l *link) accept() { l.listen(l.server.Listener.Addr().String()) }

func (l *link) pass() {
	l.hang.RLock()
	defer l.hang.RUnlock()
}

func (l *link) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	l.pass()
	if l.withoutLease.Load() && strings.Contains(r.URL.Path, "/namespaces/"+cluster.Namespace+"/leases") {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	if r.Method != http.MethodGet && strings.Contains(r.URL.Path, l.s.Namespace) && !strings.Contains(r.URL.Path, "/events") {
		l.writes.Add(1)
	}
	l.upstream.ServeHTTP(hanging{w, l}, r)
}

type hanging struct {
	http.ResponseWriter

	link *link
}

func (h hanging) Write(data []byte) (int, error) {
	h.link.pass()
	return h.ResponseWriter.Write(data)
}

func (h hanging) Unwrap() http.ResponseWriter { return h.ResponseWriter }

// replica is a controller that takes part in the election, behind a link of its own.
type replica struct {
	*cluster.Manager
	*link
}

func (l *link) launch(program string) replica {
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: l.server.Certificate().Raw})
	manager, err := l.s.Cluster.LaunchManager(l.s.T.Context(), cluster.ManagerOptions{Server: l.server.URL, Authority: authority, Program: program})
	l.s.Expect(err).NotTo(HaveOccurred())
	return replica{manager, l}
}

func (r replica) awaitReady() replica {
	r.s.Eventually(r.Ready).WithArguments(r.s.T.Context()).Should(Succeed(), r.Tail)
	return r
}

func leaseHolder(s *stage.Stage) func() (string, error) {
	return func() (string, error) {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: cluster.Release}}
		if err := s.Read(lease)(); err != nil {
			return "", err
		}
		return *lease.Spec.HolderIdentity, nil
	}
}

// electionStage has a cluster of its own, with the chart installed and no replica running.
func electionStage(t *testing.T) *stage.Stage {
	t.Helper()
	on, err := cluster.StartUnprivileged(t.Context())
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { on.Close(t.Failed()) })
	s := stage.New(t, on)
	s.Expect(on.InstallWithoutPods(t.Context(), "")).To(Succeed())
	return s
}

// expectAlive plays the kubelet's liveness probe for a while.
func expectAlive(s *stage.Stage, duration time.Duration, replicas ...replica) {
	s.T.Helper()
	s.Consistently(func(g Gomega) {
		for _, r := range replicas {
			g.Expect(r.Exited()).To(BeFalse(), r.Tail)
			g.Expect(r.Alive(s.T.Context())).To(Succeed())
		}
	}).WithTimeout(duration).WithPolling(2 * time.Second).Should(Succeed())
}

// The replicas have the default Lease of 15 seconds. The test mostly idles.
func TestOutage(t *testing.T) {
	t.Parallel()
	s := electionStage(t)
	holder := leaseHolder(s)
	leader := newLink(s).launch("").awaitReady()
	s.Eventually(holder).ShouldNot(BeEmpty())
	first, _ := holder()
	standby := newLink(s).launch("").awaitReady()
	zk := s.StatefulSet(1)
	links := []*link{leader.link, standby.link, newLink(s)}

	for _, l := range links {
		l.hang.Lock()
	}
	late := links[2].launch("")
	s.Eventually(late.Alive).WithArguments(t.Context()).Should(Succeed(), "a replica that starts now must pass its liveness probe")
	zk.BreakAndRevert("zk-0")
	guard := zk.Guard()
	expectAlive(s, *outageHangs, leader, standby, late)
	for _, l := range links {
		l.refuse()
		l.hang.Unlock()
	}
	expectAlive(s, *outageDown, leader, standby, late)
	s.Expect(late.Ready(t.Context())).NotTo(Succeed())
	standby.accept()
	late.accept()
	expectAlive(s, 5*time.Second, standby) // It finds the Lease long expired, and must still leave it to the leader.
	leader.accept()

	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	s.ExpectChanges("evict zk-0")
	s.Expect(holder()).To(Equal(first))
	s.Expect(standby.writes.Load() + late.writes.Load()).To(BeZero())
	late.awaitReady().Stop(time.Minute)
	s.Expect(late.ExitCode()).To(BeZero())

	testLeaderIsReplaced(s, guard, leader, standby)
}

// testLeaderIsReplaced cuts the leader off from its Lease alone, so that nothing but its own restraint keeps it from writing.
func testLeaderIsReplaced(s *stage.Stage, guard stage.Guard, leader, standby replica) {
	holder := leaseHolder(s)
	first, _ := holder()
	leader.withoutLease.Store(true)
	s.Eventually(holder).ShouldNot(Equal(first))
	written := leader.writes.Load()
	standby.hang.Lock()
	guard.Edit(stage.Suspended(true))
	s.Eventually(leader.Logged).WithArguments("not sent, because this replica could not renew").Should(BeTrue())
	standby.hang.Unlock()
	guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonSuspended)

	leader.withoutLease.Store(false)
	s.Eventually(leader.Logged).WithArguments("Another replica leads now").Should(BeTrue())
	leader.awaitReady()
	s.Expect(leader.writes.Load()).To(Equal(written))

	second, _ := holder()
	standby.Stop(time.Minute)
	s.Expect(holder()).NotTo(Equal(second), "a leader that stops must hand the Lease back")
	guard.Edit(stage.Suspended(false))
	guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonGuarding)
	s.Expect(leader.Exited()).To(BeFalse())
}
