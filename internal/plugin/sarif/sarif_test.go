package sarif_test

import (
	"encoding/json"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/internal/plugin/sarif"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/scan"
)

func TestLocations(t *testing.T) {
	t.Parallel()
	g, root := NewWithT(t), t.TempDir()
	for file, uri := range map[string]string{
		"./deploy/my app#1.yaml":        "deploy/my%20app%231.yaml",
		filepath.Join(root, "app.yaml"): "app.yaml",
		"/elsewhere/app.yaml":           "file:///elsewhere/app.yaml",
		"":                              "shop/deployment/web",
	} {
		workload := scan.Workload{Namespace: "shop", Kind: "Deployment", Name: "web", File: file, Line: 7, Warnings: []scan.Warning{{Type: "Other"}}}
		g.Expect(json.Marshal(sarif.From(scan.Report{Workloads: []scan.Workload{workload}}, "v1", root))).To(And(
			ContainSubstring(`{"uri":%q},"region":{"startLine":7}`, uri), ContainSubstring(`"level":"warning"`)))
	}
}

// Code scanning closes its alerts only if it is given an empty list.
func TestCleanScanHasEmptyResults(t *testing.T) {
	t.Parallel()
	NewWithT(t).Expect(json.Marshal(sarif.From(scan.Report{}, "v1", ""))).To(ContainSubstring(`"results":[]`))
}
