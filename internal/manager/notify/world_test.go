package notify

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// world runs a notifier on the fake clock of synctest, where hours pass at once. It is also its Monitor.
type world struct {
	*WithT

	t        *testing.T
	notifier *Notifier
	stop     context.CancelFunc
	route    func(...Destination)

	mu       sync.Mutex
	guards   map[types.UID]*v1alpha1.RolloutGuard
	answer   func(ctx context.Context, to *Destination, notices []Notice) *failure
	requests map[string][]request
	failing  map[string]bool
	dropped  int
}

type request struct {
	at      time.Time
	notices []Notice
	ok      bool
}

func destination(name string, service Service) Destination {
	return Destination{Name: name, Type: service, Namespaces: []string{"*"}}
}

func inWorld(t *testing.T, test func(*world)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{WithT: NewWithT(t), t: t, guards: map[types.UID]*v1alpha1.RolloutGuard{}, requests: map[string][]request{}, failing: map[string]bool{}}
		w.start(nil)
		test(w)
		w.stop()
		w.notifier.Wait()
	})
}

func (w *world) start(ledger []byte) {
	w.notifier = New(Options{}, func() []*v1alpha1.RolloutGuard { return slices.Collect(maps.Values(w.guards)) }, w)
	w.notifier.post = func(ctx context.Context, to *Destination, notices []Notice) (f *failure) {
		w.mu.Lock()
		at, answer := time.Now(), w.answer
		w.mu.Unlock()
		if answer != nil {
			f = answer(ctx, to, notices)
		}
		w.locked(func() { w.requests[to.Name] = append(w.requests[to.Name], request{at, notices, f == nil}) })
		return f
	}
	w.Expect(w.notifier.Restore(ledger)).To(Succeed())
	ctx, stop := context.WithCancel(w.t.Context())
	w.stop, w.route = stop, func(destinations ...Destination) { w.notifier.Route(ctx, destinations) }
}

// failOver replaces the notifier by one that has only the ledger, and no destinations yet.
func (w *world) failOver() {
	w.stop()
	w.notifier.Wait()
	ledger, err := w.notifier.Ledger()
	w.Expect(err).NotTo(HaveOccurred())
	w.start(ledger)
}

func (w *world) store(guards ...*v1alpha1.RolloutGuard) {
	for _, guard := range guards {
		w.guards[guard.UID] = guard
		w.notifier.Observe(guard)
	}
}

func (w *world) repair(name string) {
	w.store(guardOf("prod", name, ended(v1alpha1.OutcomeSucceeded, time.Now())))
}

func (*world) pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) answerWith(answer func(context.Context, *Destination, []Notice) *failure) {
	w.locked(func() { w.answer = answer })
}

func (w *world) failWith(f *failure) {
	w.answerWith(func(context.Context, *Destination, []Notice) *failure { return f })
}

// told lists the workloads of the notices that a destination has accepted.
func (w *world) told(name string) (workloads []string) {
	for _, r := range w.sent(name) {
		for i := range r.notices {
			if r.ok {
				workloads = append(workloads, r.notices[i].Workload)
			}
		}
	}
	return workloads
}

func (w *world) sent(name string) (requests []request) {
	w.locked(func() { requests = slices.Clone(w.requests[name]) })
	return requests
}

func (w *world) isFailing() (failing bool) {
	w.locked(func() { failing = slices.Contains(slices.Collect(maps.Values(w.failing)), true) })
	return failing
}

func (w *world) drops() (count int) {
	w.locked(func() { count = w.dropped })
	return count
}

func (*world) Added(string)                    {}
func (*world) Removed(string)                  {}
func (*world) Delivered(string, int)           {}
func (w *world) Failed(name, _ string, _ bool) { w.locked(func() { w.failing[name] = true }) }
func (w *world) Clear(name string)             { w.locked(func() { w.failing[name] = false }) }
func (w *world) Dropped(_ string, count int)   { w.locked(func() { w.dropped += count }) }
