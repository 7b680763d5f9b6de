// Package restarts kills the controller in the middle of its remedies. Each such test needs the controller
// to itself, so they have a control plane apart from the other faults.
package restarts

import (
	"os"
	"testing"

	"github.com/rollout-guardian/rollout-guardian/test/harness/proxy"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// shared is set once, before any test runs.
var shared *proxy.Guardian //nolint:gochecknoglobals // TestMain has no other way to hand it over.

func TestMain(m *testing.M) {
	os.Exit(proxy.Run(func(guardian *proxy.Guardian) int {
		shared = guardian
		return m.Run()
	}))
}

// newStage is for tests that can run beside their siblings. A test that crashes the controller
// is a subtest of a parent that is not parallel, which keeps it away from all the others.
func newStage(t *testing.T) *stage.Stage {
	t.Helper()
	t.Parallel()
	return stage.New(t, shared.Cluster)
}
