//go:build !e2e

package scenarios

import (
	"context"

	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func startTier(ctx context.Context) (started tier, err error) {
	if started.Cluster, err = cluster.StartUnprivileged(ctx); err != nil {
		return started, err
	}
	if err := started.InstallWithoutPods(ctx, chartValues); err != nil {
		return started, err
	}
	// Nothing would restart a controller that lost its Lease on a busy machine.
	manager, err := started.StartManager(ctx, cluster.ManagerOptions{Flags: []string{"--leader-election-lease-duration=5m"}})
	started.metricsAddress = func(*stage.Stage) string { return manager.MetricsAddress }
	return started, err
}
