package proxy

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// HoldAtStep lets the guardian record a step, and then keeps the reply from it until release. A step
// that had nothing to do is never recorded, so the next one stands in for it.
func (g *Guardian) HoldAtStep(s *stage.Stage, step v1alpha1.RemedyStep) (await, release func()) {
	var held atomic.Bool
	released := make(chan struct{})
	g.Meddle(s, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		var guard v1alpha1.RolloutGuard
		if !strings.HasSuffix(r.URL.Path, "/status") || json.Unmarshal(body, &guard) != nil || !hasReached(guard.Status, step) {
			g.Upstream.ServeHTTP(w, r)
			return
		}
		reply := httptest.NewRecorder()
		if g.Upstream.ServeHTTP(reply, r); reply.Code == http.StatusOK && held.CompareAndSwap(false, true) {
			select {
			case <-released:
			case <-s.T.Context().Done():
			}
		}
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w) // The caller may have timed out.
	})
	return func() { s.Eventually(held.Load).Should(gomega.BeTrue(), "the remedy did not reach step %s", step) }, func() { close(released) }
}

func hasReached(status v1alpha1.RolloutGuardStatus, step v1alpha1.RemedyStep) bool {
	if status.Remedy == nil {
		return len(status.History) > 0
	}
	return slices.Index(Steps(), status.Remedy.Step) >= slices.Index(Steps(), step)
}

// Steps are in the order in which a Recreate and its undo take them.
func Steps() []v1alpha1.RemedyStep {
	return []v1alpha1.RemedyStep{
		"Rehearse", "RetireStandbys", "RetireHolder", "AwaitRelease", "RestartWaiters", "Verify", "Probation",
		"UndoRescale", "UndoRestartWaiters", "UndoVerify", "Finish",
	}
}
