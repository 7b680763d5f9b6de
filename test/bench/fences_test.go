package bench

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// BenchmarkPolicyCost times a pod's ConfigMap updates, one after the other, while other pods and
// releases are fenced. Each round goes through all the states, so that drift hits them alike.
func BenchmarkPolicyCost(b *testing.B) {
	s := stage.New(b, installed(b, "fencing: {enabled: true}"))
	s.Allow("writers", rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"update"}})
	config := rest.AnonymousClientConfig(s.Cluster.Config)
	config.BearerToken = s.TokenOf(s.Deployment(1).AwaitPodOf("", stage.Ready))
	configMaps := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(s.Namespace)
	s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("target")})
	policies, err := s.Cluster.Helm(b.Context(), binaries.Helm4, "", "template", cluster.Release, cluster.Chart,
		"--set=fencing.enabled=true", "--show-only=templates/fencing.yaml")
	s.Expect(err).NotTo(HaveOccurred())

	times := map[string][]time.Duration{}
	measure := func(state string) {
		const warmUp, writes = 100, 300
		for i := range warmUp + writes {
			started := time.Now()
			_, err := configMaps.Update(b.Context(), &corev1.ConfigMap{ObjectMeta: s.Meta("target"), Data: map[string]string{"n": strconv.Itoa(i)}},
				metav1.UpdateOptions{})
			s.Expect(err).NotTo(HaveOccurred())
			if i >= warmUp {
				times[state] = append(times[state], time.Since(started))
			}
		}
	}
	withFences := func(state string, spec func(id string) v1alpha1.RolloutFenceSpec) {
		var lifts []func()
		for i := range 50 {
			lifts = append(lifts, s.PlaceFence(spec(fmt.Sprint("other-", i))))
		}
		measure(state)
		for _, lift := range lifts {
			lift()
		}
	}
	const rounds = 8
	for range rounds {
		s.AwaitFencing()
		measure("no-fence")
		withFences("50-holds", func(id string) v1alpha1.RolloutFenceSpec { return v1alpha1.RolloutFenceSpec{Release: id} })
		withFences("50-pod-fences", func(id string) v1alpha1.RolloutFenceSpec {
			return v1alpha1.RolloutFenceSpec{Pod: &v1alpha1.FencedPod{Name: id, UID: types.UID(id)}}
		})
		lift := s.PlaceFence(v1alpha1.RolloutFenceSpec{Release: "probe"})
		s.Expect(s.Kubectl(policies, "delete", "--filename=-")).Error().NotTo(HaveOccurred())
		s.Eventually(s.TryUpgrade).WithArguments("probe").Should(Succeed())
		lift()
		measure("no-policy")
		s.Expect(s.Kubectl(policies, "create", "--filename=-")).Error().NotTo(HaveOccurred())
	}

	median := func(state string) float64 {
		return slices.Sorted(slices.Values(times[state]))[len(times[state])/2].Seconds()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median("no-policy")*1000, "no-policy-ms")
	for _, state := range []string{"no-fence", "50-holds", "50-pod-fences"} {
		b.ReportMetric(median(state)/median("no-policy"), state+"-x")
	}
}
