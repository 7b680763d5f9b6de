package bench

import (
	"context"
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/process"
)

var idleTime = flag.Duration("idle", 2*time.Minute, "how long to watch the idle controller") //nolint:gochecknoglobals // It is a flag.

// BenchmarkScale takes every figure at 2,000 pods, then grows the cluster and takes them at 20,000.
func BenchmarkScale(b *testing.B) {
	// Nothing sends heartbeats for the hollow nodes.
	on := installed(b, "{defaults: {stuckAfter: 1s}, limits: {remediesPerMinute: 10000}}", "--node-monitor-grace-period=24h")
	go runHollowKubelet(b.Context(), on.Clientset)
	w := &world{on: on}
	for _, workloads := range []int{200, 2000} {
		b.Run(fmt.Sprint(workloads*podsPerWorkload, " pods"), func(b *testing.B) {
			w.b, w.WithT = b, NewWithT(b)
			w.growTo(workloads)
			seeding := startManager(b, on)
			w.awaitQuiet(every(1, 0, workloads))
			seeding.Stop(time.Minute)

			w.measurePlainInformers()
			w.measureScan()
			manager := w.measureStart()
			w.measureIdle(manager)
			w.measureIncidents("guardian", true)
			w.measureIncidentAmongNewGuards()
			w.report("guardian-peak-MiB")(manager.PeakMemory())
			manager.Stop(time.Minute)

			defer w.bareWatch()()
			w.measureIncidents("bare", false)
			b.ReportMetric(0, "ns/op")
		})
	}
}

func (w *world) report(unit string) func(float64, error) {
	return func(value float64, err error) {
		w.Expect(err).NotTo(HaveOccurred())
		w.b.ReportMetric(value, unit)
	}
}

func (w *world) build(source string) (program string) {
	program = filepath.Join(w.b.TempDir(), filepath.Base(source))
	w.Expect(exec.CommandContext(w.b.Context(), "go", "build", "-o", program, source).CombinedOutput()).To(BeEmpty())
	return program
}

// measureScan has a stuck rollout in every fifth namespace. Its baseline is kubectl get pods -A.
func (w *world) measureScan() {
	ctx, plugin, stuck := w.b.Context(), w.build("../../cmd/kubectl-guard"), every(5*workloadsPerNamespace, 0, w.workloads)
	w.breakSets(stuck, false)
	w.each(stuck, w.revert)
	started := time.Now()
	output, _ := exec.CommandContext(ctx, plugin, "--kubeconfig="+w.on.Kubeconfig, "scan", "-A", "--stuck-after=1s").CombinedOutput() // It exits with 1.
	w.b.ReportMetric(time.Since(started).Seconds(), "scan-s")
	w.Expect(string(output)).To(ContainSubstring(" workloads checked: %d stuck", len(stuck)))
	started = time.Now()
	_, err := w.on.Kubectl(ctx, "", "get", "pods", "--all-namespaces")
	w.report("kubectl-get-pods-s")(time.Since(started).Seconds(), err)
	w.each(stuck, func(ctx context.Context, i int) error {
		return w.on.Clientset.CoreV1().Pods(named(i).Namespace).Delete(ctx, lastPod(named(i).Name), metav1.DeleteOptions{})
	})
	w.each(stuck, w.awaitRolledOut)
}

func (w *world) measurePlainInformers() {
	program := w.build("./plain")
	started := time.Now()
	plain, err := process.Start(program+".log", nil, program, w.on.Kubeconfig)
	w.Expect(err).NotTo(HaveOccurred())
	defer plain.Kill()
	w.Eventually(plain.Tail, 5*time.Minute, 10*time.Millisecond).Should(ContainSubstring("synced"))
	w.b.ReportMetric(time.Since(started).Seconds(), "plain-sync-s")
	w.report("plain-peak-MiB")(plain.PeakMemory())
}

// measureStart times the answer to a guard that was edited while the controller was down.
func (w *world) measureStart() *cluster.Manager {
	ctx, guard := w.b.Context(), guardOf(w.workloads-1)
	w.Expect(w.on.Client.Patch(ctx, guard, client.RawPatch(types.MergePatchType, []byte(`{"spec": {"maxAttempts": 4}}`)))).To(Succeed())
	manager, err := w.on.LaunchManager(ctx, cluster.ManagerOptions{})
	w.Expect(err).NotTo(HaveOccurred())
	started := time.Now()
	w.Expect(w.await(ctx, guard, 25*time.Millisecond, func() bool { return guard.Status.ObservedGeneration == guard.Generation })).To(Succeed())
	w.b.ReportMetric(time.Since(started).Seconds(), "first-decision-s")
	time.Sleep(5 * time.Second) // It goes on to the other guards, which leaves no trace to wait for.
	return manager
}

// measureIdle renews each workload's Lease every 2 seconds, or as fast as the cluster can, and each
// node's status with it.
func (w *world) measureIdle(manager *cluster.Manager) {
	started, rounds := time.Now(), 0
	before, err := manager.CPUTime()
	w.Expect(err).NotTo(HaveOccurred())
	for ticker := time.NewTicker(2 * time.Second); time.Since(started) < *idleTime; <-ticker.C {
		w.each(every(1, 0, w.workloads), func(ctx context.Context, i int) error {
			if i%workloadsPerNode == 0 && rounds%5 == 0 {
				if err := w.on.Client.Status().Update(ctx, hollowNode(i)); err != nil {
					return err
				}
			}
			renewal := fmt.Appendf(nil, `{"spec": {"renewTime": %q}}`, time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"))
			return w.on.Client.Patch(ctx, leaseOf(i), client.RawPatch(types.MergePatchType, renewal))
		})
		rounds++
	}
	after, err := manager.CPUTime()
	w.report("idle-CPU-%")(100*(after-before).Seconds()/time.Since(started).Seconds(), err)
	w.b.ReportMetric(float64(rounds*w.workloads)/time.Since(started).Seconds(), "renewals/s")
	writes, err := w.on.AllWrites()
	w.report("idle-writes")(float64(len(slices.DeleteFunc(writes, func(write cluster.Write) bool {
		return !write.ByGuardian || write.Received.Before(started) || write.Resource == "leases" && write.Namespace == cluster.Namespace
	}))), err)
}

func (w *world) measureIncidents(who string, guarded bool) {
	inTurn, atOnce := every(2, 0, 200), every(4, 0, w.workloads)
	w.breakSets(inTurn, guarded)
	p50, p99 := w.latencies(w.revertInTurn(inTurn, func() bool { return true }))
	w.b.ReportMetric(p50, who+"-p50-ms")
	w.b.ReportMetric(p99, who+"-p99-ms")
	w.breakSets(atOnce, guarded)
	w.b.ReportMetric(w.revertAtOnce(atOnce), who+"-at-once-s")
	if guarded {
		w.awaitQuiet(atOnce)
	}
}

// measureIncidentAmongNewGuards creates the other guards anew, one after the other as kubectl does.
func (w *world) measureIncidentAmongNewGuards() {
	ctx, sets := w.b.Context(), every(2, 0, w.workloads/20)
	others := slices.DeleteFunc(every(1, 0, w.workloads), func(i int) bool { return slices.Contains(sets, i) })
	w.each(others, func(ctx context.Context, i int) error { return w.on.Client.Delete(ctx, guardOf(i)) })
	w.breakSets(sets, true)
	var done atomic.Bool
	failures := make(chan error, len(others))
	go func() {
		defer close(failures)
		defer done.Store(true)
		for _, i := range others {
			failures <- w.createGuard(ctx, i)
		}
	}()
	measured := w.revertInTurn(sets, func() bool { return !done.Load() })
	p50, _ := w.latencies(measured)
	w.b.ReportMetric(p50, "among-new-guards-p50-ms")
	for err := range failures {
		w.Expect(err).NotTo(HaveOccurred())
	}
	w.each(sets[len(measured):], w.revert)
	w.awaitQuiet(every(1, 0, w.workloads))
}
