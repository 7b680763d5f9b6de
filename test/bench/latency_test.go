package bench

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/stage"
)

// BenchmarkRevertToEviction measures, in the audit log, from when the API server receives the
// revert until it receives the eviction, for a pod that is already past stuckAfter.
func BenchmarkRevertToEviction(b *testing.B) {
	on := installed(b, "")
	startManager(b, on)

	b.Run("guardian", func(b *testing.B) {
		s := stage.New(b, on)
		zk := s.StatefulSet(3)
		guard := zk.Guard(stage.StuckAfter("1s"))
		measure(b, s, zk, func(*corev1.Pod) {
			guard.AwaitFinding(v1alpha1.FindingFailingRevision, v1alpha1.BlockNewRevisionBroken)
		})
	})
	b.Run("bare watch", func(b *testing.B) {
		s := stage.New(b, on)
		measure(b, s, s.StatefulSet(3), func(broken *corev1.Pod) { evictOnNewRevision(s, broken) })
	})
}

func measure(b *testing.B, s *stage.Stage, zk stage.StatefulSet, prepare func(broken *corev1.Pod)) {
	b.Helper()
	var latencies []time.Duration
	for b.Loop() {
		zk.AwaitRolledOut().Apply(stage.BadImage())
		prepare(s.AwaitPod("zk-2", stage.Waiting("ImagePullBackOff")))
		zk.Apply()
		zk.AwaitRolledOut()

		writes, err := s.Cluster.Writes(s.Namespace)
		s.Expect(err).NotTo(HaveOccurred())
		last := map[string]time.Time{}
		for _, write := range writes {
			if write.Accepted {
				last[write.Resource] = write.Received
			}
		}
		s.Expect(last["pods/eviction"]).To(BeTemporally(">", last["statefulsets"]))
		latencies = append(latencies, last["pods/eviction"].Sub(last["statefulsets"]))
	}
	stage.ReportTimes(b, latencies)
}

// evictOnNewRevision is the least that any tool must do: it evicts, with no checks, as soon as the
// StatefulSet names another revision. It uses the guardian's account, whose requests are logged.
func evictOnNewRevision(s *stage.Stage, broken *corev1.Pod) {
	ctx := s.T.Context()
	config := rest.CopyConfig(s.Cluster.Config)
	var err error
	config.BearerToken, err = s.Cluster.Token(ctx, cluster.Namespace, cluster.Release)
	s.Expect(err).NotTo(HaveOccurred())
	client := kubernetes.NewForConfigOrDie(config)
	changes, err := client.AppsV1().StatefulSets(s.Namespace).Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
	s.Expect(err).NotTo(HaveOccurred())
	go func(ctx context.Context) {
		defer changes.Stop()
		for change := range changes.ResultChan() {
			if set, ok := change.Object.(*appsv1.StatefulSet); ok && set.Status.UpdateRevision != broken.Labels[appsv1.StatefulSetRevisionLabel] {
				// A failure shows as a rollout that does not finish.
				_ = client.CoreV1().Pods(s.Namespace).EvictV1(ctx, &policyv1.Eviction{ObjectMeta: s.Meta(broken.Name)})
				return
			}
		}
	}(ctx)
}
