package bench

import (
	"context"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// BenchmarkCrowdedNamespace times evictions in a namespace with 2,000 more guards, and by turns in one
// with none. The added guards have no workloads.
func BenchmarkCrowdedNamespace(b *testing.B) {
	on := installed(b, "{defaults: {stuckAfter: 1s, maxAttempts: 100}, limits: {remediesPerMinute: 10000}}", "--node-monitor-grace-period=24h")
	go runHollowKubelet(b.Context(), on.Clientset)
	w := &world{WithT: NewWithT(b), b: b, on: on}
	w.growTo(2 * workloadsPerNamespace)
	added := func(i int) *v1alpha1.RolloutGuard {
		guard := guardOf(w.workloads + i)
		guard.Namespace = named(0).Namespace
		return guard
	}
	w.each(every(1, 0, 2000), func(ctx context.Context, i int) error { return on.Client.Create(ctx, added(i)) })
	w.awaitIdle(startManager(b, on))

	sets := map[string][]int{"crowded": every(2, 0, workloadsPerNamespace), "other": every(2, workloadsPerNamespace, w.workloads)}
	medians := map[string][]float64{}
	const rounds = 5
	for range rounds {
		for name, inTurn := range sets {
			w.breakSets(inTurn, true)
			p50, _ := w.latencies(w.revertInTurn(inTurn, func() bool { return true }))
			medians[name] = append(medians[name], p50)
		}
	}
	for name, values := range medians {
		b.ReportMetric(slices.Sorted(slices.Values(values))[rounds/2], name+"-p50-ms")
	}
	b.ReportMetric(0, "ns/op")
}
