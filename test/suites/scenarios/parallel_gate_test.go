//go:build !e2e

package scenarios

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// With the gate the other way round, every release leaves the pods: an old one replaces none at
// all, as 1.35.0 to 1.35.3 do by default, and a new one behaves like an old one.
func TestParallelWithTheFeatureGateFlipped(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	gate := fmt.Sprintf("--feature-gates=MaxUnavailableStatefulSet=%t", shared.Version.Minor() < replacesStalePodsAtOnce)
	own, err := cluster.StartUnprivileged(t.Context(), gate)
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { own.Close(t.Failed()) })
	g.Expect(own.InstallWithoutPods(t.Context(), "")).To(Succeed())
	g.Expect(own.StartManager(t.Context(), cluster.ManagerOptions{})).Error().NotTo(HaveOccurred())

	playParallelQuorum(stage.New(t, own), true)
}
