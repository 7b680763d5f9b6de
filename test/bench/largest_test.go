package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
)

var mostPods = flag.Int("pods", 150_000, "how many pods BenchmarkLargestCluster has") //nolint:gochecknoglobals // It is a flag.

// BenchmarkLargestCluster measures memory and the start at Kubernetes' limit. Its controllers would not
// fit beside that many pods, so they make one namespace, which is then copied in etcd.
func BenchmarkLargestCluster(b *testing.B) {
	on := installed(b, "", "--node-monitor-grace-period=24h")
	kubelet, stopKubelet := context.WithCancel(b.Context())
	go runHollowKubelet(kubelet, on.Clientset)
	w := &world{WithT: NewWithT(b), b: b, on: on}
	w.growTo(workloadsPerNamespace)
	seeding := startManager(b, on)
	w.awaitQuiet(every(1, 0, w.workloads))
	seeding.Stop(time.Minute)
	stopKubelet()
	on.StopControllers()

	namespaces, originals := *mostPods/podsPerWorkload/workloadsPerNamespace, w.storedObjects()
	for i := 1; i < namespaces; i++ {
		w.storeCopies(originals, i)
	}
	w.Eventually(func() (*metav1.ListMeta, error) {
		pods, err := on.Clientset.CoreV1().Pods("").List(b.Context(), metav1.ListOptions{Limit: 1})
		return &pods.ListMeta, err
	}, 5*time.Minute, time.Second).Should(HaveField("RemainingItemCount", HaveValue(BeEquivalentTo(*mostPods-1))))

	w.measurePlainInformers()
	manager := w.measureStart()
	w.awaitIdle(manager)
	w.report("guardian-peak-MiB")(manager.PeakMemory())
	b.ReportMetric(0, "ns/op")
}

// awaitIdle waits until the controller has reviewed every guard, which shows only in its use of the processor.
func (w *world) awaitIdle(manager *cluster.Manager) {
	var before time.Duration
	w.Eventually(func() (used time.Duration, err error) {
		now, err := manager.CPUTime()
		used, before = now-before, now
		return used, err
	}, 10*time.Minute, 2*time.Second).Should(BeNumerically("<", 100*time.Millisecond))
	w.b.ReportMetric(before.Seconds(), "guardian-CPU-s")
}

// stored is an entry of etcd, as its JSON gateway writes it.
type stored struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
	// uids has the position of each UID in Value.
	uids [][]int
}

// storedObjects returns the first namespace with its objects and nodes, but without its Events.
func (w *world) storedObjects() []stored {
	var all struct{ Kvs []stored }
	w.askEtcd("range", map[string][]byte{"key": []byte("/registry/"), "range_end": []byte("/registry0")}, &all)
	wanted, uid := regexp.MustCompile(`/(team-0|hollow-)`), regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	objects := slices.DeleteFunc(all.Kvs, func(s stored) bool {
		return !wanted.Match(s.Key) || bytes.HasPrefix(s.Key, []byte("/registry/events/"))
	})
	for i := range objects {
		objects[i].uids = uid.FindAllIndex(objects[i].Value, -1)
	}
	return objects
}

// storeCopies gives the objects new names and UIDs. Those keep their lengths, so the encoding stays valid.
func (w *world) storeCopies(originals []stored, number int) {
	id := fmt.Sprintf("%05d", number)
	rename := func(data []byte) []byte {
		for old, name := range map[string]string{"team-0": "t" + id, "hollow-": "h" + id + "-", "service-": "sv" + id + "-"} {
			data = bytes.ReplaceAll(data, []byte(old), []byte(name))
		}
		return data
	}
	const perTransaction = 50 // etcd takes 1.5 MiB at a time.
	for chunk := range slices.Chunk(originals, perTransaction) {
		puts := make([]map[string]stored, len(chunk))
		for i, original := range chunk {
			value := rename(original.Value)
			for _, uid := range original.uids {
				copy(value[uid[0]:], id)
			}
			puts[i] = map[string]stored{"request_put": {Key: rename(original.Key), Value: value}}
		}
		w.askEtcd("txn", map[string][]map[string]stored{"success": puts}, &struct{}{})
	}
}

func (w *world) askEtcd(method string, question, answer any) {
	body, err := json.Marshal(question)
	w.Expect(err).NotTo(HaveOccurred())
	request, err := http.NewRequestWithContext(w.b.Context(), http.MethodPost, w.on.Etcd+"/v3/kv/"+method, bytes.NewReader(body))
	w.Expect(err).NotTo(HaveOccurred())
	response, err := http.DefaultClient.Do(request)
	w.Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	w.Expect(response).To(HaveHTTPStatus(http.StatusOK))
	w.Expect(json.NewDecoder(response.Body).Decode(answer)).To(Succeed())
}
