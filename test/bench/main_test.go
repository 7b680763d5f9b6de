// Package bench measures the guardian on a real control plane, each figure beside a baseline.
package bench

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
)

// installed starts a cluster with the chart on it, and no controller yet.
func installed(b *testing.B, values string, controllerFlags ...string) *cluster.Cluster {
	b.Helper()
	g := NewWithT(b)
	on, err := cluster.StartUnprivileged(b.Context(), controllerFlags...)
	g.Expect(err).NotTo(HaveOccurred())
	b.Cleanup(func() { on.Close(b.Failed()) })
	g.Expect(on.InstallWithoutPods(b.Context(), values)).To(Succeed())
	return on
}

func startManager(b *testing.B, on *cluster.Cluster) *cluster.Manager {
	b.Helper()
	manager, err := on.StartManager(b.Context(), cluster.ManagerOptions{})
	NewWithT(b).Expect(err).NotTo(HaveOccurred())
	return manager
}
