//go:build e2e

package release

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
)

const monitoringValues = `
monitoring:
  labels: {release: prometheus}
  serviceMonitor: {enabled: true, prometheusAccount: monitoring/prometheus, endpoint: {interval: 1m}}
  prometheusRule: {enabled: true, runbookURL: "https://runbook.invalid/guardian"}
  dashboard: {enabled: true}
`

func TestAlertsAndDashboard(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	store, err := binaries.Open(t.Context(), os.Stderr)
	g.Expect(err).NotTo(HaveOccurred())
	run := func(program string, err error, args ...string) string {
		g.Expect(err).NotTo(HaveOccurred())
		command := exec.CommandContext(t.Context(), program, args...)
		command.Dir, command.Env, command.Stdin = dir, []string{"HOME=" + dir}, strings.NewReader(monitoringValues)
		output, err := command.CombinedOutput()
		g.Expect(err).NotTo(HaveOccurred(), "%s", output)
		return string(output)
	}
	helm, err := store.Helm(t.Context(), binaries.Helm4)
	rendered := run(helm, err, "template", cluster.Release, filepath.Join(store.Root, cluster.Chart), "--namespace="+cluster.Namespace,
		"--values=-", "--show-only=templates/monitoring.yaml")
	type object struct {
		Kind string
		Spec json.RawMessage
		Data map[string]string
	}
	objects := map[string]object{}
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		var o object
		g.Expect(yaml.Unmarshal([]byte(document), &o)).To(Succeed())
		objects[o.Kind] = o
	}
	g.Expect(string(objects["ServiceMonitor"].Spec)).To(And(
		ContainSubstring(`"honorLabels":true`), ContainSubstring(`"interval":"1m"`), ContainSubstring(`"replacement":"rollout-guardian/rollout-guardian"`)))
	g.Expect(objects).To(HaveKey("ClusterRoleBinding"))

	// The dashboard's queries become recording rules, so that Prometheus parses them too.
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	g.Expect(json.Unmarshal([]byte(objects["ConfigMap"].Data["rollout-guardian.json"]), &dashboard)).To(Succeed())
	queries := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			queries += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n", i, j, target.Expr)
		}
	}
	g.Expect(os.CopyFS(dir, os.DirFS("testdata"))).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(dir, "rules.yaml"), objects["PrometheusRule"].Spec, 0o600)).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(dir, "queries.yaml"), []byte(queries), 0o600)).To(Succeed())
	promtool, err := exec.LookPath("promtool")
	g.Expect(run(promtool, err, "check", "rules", "queries.yaml")).To(ContainSubstring("12 rules found"))
	for _, tests := range []string{"alerts_test.yaml", "notifications_test.yaml"} {
		g.Expect(run(promtool, err, "test", "rules", tests)).To(ContainSubstring("SUCCESS"))
	}
}
