package scenarios

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// scraper returns a function that reads the metrics as a service account, or as nobody for "".
func scraper(s *stage.Stage, address, account string) func() (string, error) {
	s.T.Helper()
	header := http.Header{}
	if account != "" {
		token, err := s.Cluster.Token(s.T.Context(), s.Namespace, account)
		s.Expect(err).NotTo(HaveOccurred())
		header.Set("Authorization", "Bearer "+token)
	}
	selfSigned := &tls.Config{InsecureSkipVerify: true} //nolint:gosec // The default certificate is made at start and kept in memory.
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: selfSigned}}
	return func() (string, error) {
		request, err := http.NewRequestWithContext(s.T.Context(), http.MethodGet, "https://"+address+"/metrics", http.NoBody)
		if err != nil {
			return "", err
		}
		request.Header = header
		response, err := client.Do(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return response.Status + "\n" + string(body), err
	}
}

func TestMetrics(t *testing.T) {
	s := newStage(t)
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: s.Namespace},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: cluster.Release + "-metrics-reader"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: s.Namespace, Name: "prometheus"}},
	}
	s.Create(&corev1.ServiceAccount{ObjectMeta: s.Meta("prometheus")}, binding)
	s.DeleteAtEnd(binding)
	zk := s.StatefulSet(1)
	zk.BreakAndRevert("zk-0")
	guard := zk.Guard(stage.InMode(v1alpha1.ModeObserve))
	address := shared.metricsAddress(s)

	s.Eventually(scraper(s, address, "")).Should(HavePrefix("401"))
	s.Eventually(scraper(s, address, "default")).Should(HavePrefix("403"))
	scrape := scraper(s, address, "prometheus")
	s.Eventually(scrape).Should(And(
		ContainSubstring(`rollout_guardian_findings{kind="StatefulSet",namespace=%q,type="StaleRevision",workload="zk"} 1`, s.Namespace),
		ContainSubstring(`rollout_guardian_causes{cause="ImagePullFailed",kind="StatefulSet",namespace=%q,workload="zk"} 1`, s.Namespace),
		ContainSubstring(`rollout_guardian_blocked{kind="StatefulSet",namespace=%q,reason="ObserveMode",workload="zk"} 1`, s.Namespace),
	))

	s.Eventually(scrape).Should(ContainSubstring(`rollout_guardian_namespace_remedies_total{namespace=%q,outcome="Succeeded"} 0`, s.Namespace))
	expectMonitoredMetricsIn(s, scrape, func(metric string) bool { return !strings.Contains(metric, "last_remedy") })

	guard.Edit(stage.InMode(v1alpha1.ModeEnforce))
	record := guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	s.Eventually(scrape).Should(And(
		MatchRegexp(`rollout_guardian_remedies_total{action="Evict",outcome="Succeeded",type="StaleRevision"} [1-9]`),
		MatchRegexp(`rollout_guardian_recovery_seconds_count [1-9]`),
		ContainSubstring(`rollout_guardian_namespace_remedies_total{namespace=%q,outcome="Succeeded"} 1`, s.Namespace),
		ContainSubstring(`rollout_guardian_last_remedy_timestamp_seconds{kind="StatefulSet",namespace=%q,outcome="Succeeded",workload="zk"} %g`,
			s.Namespace, float64(record.FinishedAt.Unix())),
		Not(MatchRegexp(`rollout_guardian_(findings|causes|blocked|needs_attention|fences_active)\{.*namespace=%q`, s.Namespace)),
	))
	expectMonitoredMetricsIn(s, scrape, func(metric string) bool { return strings.Contains(metric, "last_remedy") })

	s.Delete(guard.Object())
	s.Eventually(scrape).Should(And(HavePrefix("200"), Not(ContainSubstring(fmt.Sprintf("namespace=%q", s.Namespace)))))
}

// expectMonitoredMetricsIn checks that the alerts and the dashboard ask only for what a scrape has, among the
// metrics that are due by now. Those of notifications are checked where notifications are turned on, in test/suites/install.
func expectMonitoredMetricsIn(s *stage.Stage, scrape func() (string, error), due func(metric string) bool) {
	if s.CanFence() && due("rollout_guardian_fences_active") {
		fence := v1alpha1.RolloutFenceSpec{Release: "store", Reason: v1alpha1.FindingReleaseLoop}
		defer s.PlaceFence(fence)()
	}
	for _, name := range []string{"alerts.yaml", "dashboard.json"} {
		text, err := os.ReadFile(filepath.Join(s.Cluster.Binaries.Root, cluster.Chart, "monitoring", name))
		s.Expect(err).NotTo(HaveOccurred())
		used := regexp.MustCompile(`(\w+)\{SCRAPED`).FindAllStringSubmatch(string(text), -1)
		s.Expect(used).To(HaveLen(strings.Count(string(text), "{SCRAPED")))
		s.Expect(used).NotTo(BeEmpty())
		for _, match := range used {
			if metric := match[1]; due(metric) && !strings.Contains(metric, "notification") && (s.CanFence() || !strings.Contains(metric, "fences")) {
				s.Eventually(scrape).Should(MatchRegexp(`(?m)^`+metric+`\{`), name)
			}
		}
	}
}
