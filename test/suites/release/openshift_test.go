//go:build e2e

package release

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
)

// TestAlertsOnOpenShift repeats the alerts' tests with the series as OpenShift stores them: the guardian's
// namespace in namespace, and the workload's in exported_namespace. Each alert must say the same as elsewhere.
func TestAlertsOnOpenShift(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	store, err := binaries.Open(t.Context(), os.Stderr)
	g.Expect(err).NotTo(HaveOccurred())
	helm, err := store.Helm(t.Context(), binaries.Helm4)
	g.Expect(err).NotTo(HaveOccurred())
	run := func(program string, args ...string) []byte {
		command := exec.CommandContext(t.Context(), program, args...)
		command.Dir, command.Env = dir, []string{"HOME=" + dir}
		output, err := command.CombinedOutput()
		g.Expect(err).NotTo(HaveOccurred(), "%s", output)
		return output
	}
	var rule struct{ Spec json.RawMessage }
	g.Expect(yaml.Unmarshal(run(helm, "template", cluster.Release, filepath.Join(store.Root, cluster.Chart), "--namespace="+cluster.Namespace,
		"--set=monitoring.openShift=true,monitoring.prometheusRule.enabled=true,monitoring.prometheusRule.runbookURL=https://runbook.invalid/guardian",
		"--show-only=templates/monitoring.yaml"), &rule)).To(Succeed())

	plain, err := os.ReadFile(filepath.Join("testdata", "alerts_test.yaml"))
	g.Expect(err).NotTo(HaveOccurred())
	tests := regexp.MustCompile(`\bnamespace(="|: )`).ReplaceAllString(string(plain), "exported_namespace$1")
	tests = strings.ReplaceAll(tests, `{job=`, `{namespace="`+cluster.Namespace+`", job=`)
	g.Expect(os.WriteFile(filepath.Join(dir, "rules.yaml"), rule.Spec, 0o600)).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(dir, "alerts_test.yaml"), []byte(tests), 0o600)).To(Succeed())
	g.Expect(run("promtool", "test", "rules", "alerts_test.yaml")).To(ContainSubstring("SUCCESS"))
}
