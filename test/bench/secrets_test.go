package bench

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// BenchmarkPruning starts the controller beside 40,000 leaked Secrets, has it count and then prune
// them, and checks what is left. The baseline is the same controller with none.
func BenchmarkPruning(b *testing.B) {
	const leakedPairs = 20_000
	on := installed(b, "helmReleases: {enabled: true, prunesPerSecond: 500}")
	s := stage.New(b, on)
	account := &corev1.ServiceAccount{ObjectMeta: s.Meta("store")}
	account.Annotations = map[string]string{"meta.helm.sh/release-name": "store", "meta.helm.sh/release-namespace": s.Namespace}
	s.Create(account)
	var used []string
	pull := func() []corev1.LocalObjectReference {
		pair, err := s.GeneratePair(b.Context(), account)
		s.Expect(err).NotTo(HaveOccurred())
		used = append(used, pair.Token, pair.Pull)
		return []corev1.LocalObjectReference{{Name: pair.Pull}}
	}
	ofAccount, ofPod, ofTemplate := pull(), pull(), pull()
	s.Edit(account, func() { account.ImagePullSecrets = ofAccount })
	s.StatefulSet(0, stage.Running(func(spec *corev1.PodSpec) { spec.ImagePullSecrets = ofTemplate }))
	s.Create(&corev1.Pod{ObjectMeta: s.Meta("puller"), Spec: corev1.PodSpec{
		ImagePullSecrets: ofPod,
		Containers:       []corev1.Container{{Name: "a", Image: "a.invalid/a"}},
	}})
	guard := s.Deployment(1).Guard(func(spec *v1alpha1.RolloutGuardSpec) {
		spec.ReleaseLoop = v1alpha1.ReleaseLoopSettings{ReleaseName: "store", LeakedAfter: "0s"}
	})
	peak := func(metric string, work func()) {
		manager := startManager(b, on)
		work()
		mebibytes, err := manager.PeakMemory()
		s.Expect(err).NotTo(HaveOccurred())
		b.ReportMetric(mebibytes, metric)
		manager.Stop(time.Minute)
	}
	peak("baseline-MiB", func() { guard.Status() })

	group, ctx := errgroup.WithContext(b.Context())
	group.SetLimit(8)
	for range leakedPairs {
		group.Go(func() error {
			_, err := s.GeneratePair(ctx, account)
			return err
		})
	}
	s.Expect(group.Wait()).To(Succeed())

	peak("peak-MiB", func() {
		s.Expect(guard.AwaitFinding(v1alpha1.FindingSecretLeak, v1alpha1.VetoReportOnly).Message).To(ContainSubstring("delete %d Secrets", 2*leakedPairs))
		guard.Edit(func(spec *v1alpha1.RolloutGuardSpec) { spec.ReleaseLoop.PruneSecrets = true })
		s.Eventually(guard.Status, 20*time.Minute, time.Second).Should(HaveField("History", HaveLen(1)))
	})
	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	s.Expect(s.AccountSecrets()).To(ConsistOf(used))
	b.ReportMetric(0, "ns/op")
}
