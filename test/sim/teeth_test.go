package sim_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/test/sim"
)

var teeth = flag.Bool("teeth", false, "build the simulation with each old bug, and see it fail") //nolint:gochecknoglobals // It is a flag.

// oldBug is a fault that the guardian once had, as a change to one file that brings it back.
type oldBug struct {
	name, file, code, bug string
	violates              sim.Invariant
}

func oldBugs() []oldBug {
	return []oldBug{
		{
			"a pod is evicted with the claim that it owns", "internal/plan/gate/losses.go",
			"if len(pod.OwnedClaims) == 0 {", "if true {", sim.WayBack,
		},
		{
			"a Lease is freed by deleting it", "internal/act/act.go",
			"in.freeLease(ctx, e.Lease)", `in.delete(ctx, a.Client.CoordinationV1().RESTClient(), "leases", e.Lease)`, sim.NoWorse,
		},
		{
			"the old ConfigMap is not looked for", "internal/plan/gate/wayback.go",
			"g.MissingReference(set), ", "", sim.WayBack,
		},
		{
			"a cordon goes unnoticed", "internal/rollout/prerequisites.go",
			"case node.Spec.Unschedulable && ", "case false && ", sim.WayBack,
		},
		{
			"the old ReplicaSet is left to revisionHistoryLimit", "internal/plan/handover/detach.go",
			"if int(*limit) > len(newer) {", "if int(*limit) >= len(newer) {", sim.NoWorse,
		},
		{
			"a successor has no probation", "internal/plan/handover/verify.go",
			"if canUndo && !successors", "if false && canUndo && !successors", sim.NoWorse,
		},
	}
}

// TestOldBugsAreFound always checks that each bug can still be put back. With -teeth it does so.
func TestOldBugsAreFound(t *testing.T) {
	for _, old := range oldBugs() {
		t.Run(old.name, func(t *testing.T) {
			g := NewWithT(t)
			path, err := filepath.Abs(filepath.Join("../..", old.file))
			g.Expect(err).NotTo(HaveOccurred())
			source, err := os.ReadFile(path)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(strings.Count(string(source), old.code)).To(Equal(1), "%s has changed; bring oldBugs up to date", old.file)
			if !*teeth {
				return
			}

			changed, overlay := filepath.Join(t.TempDir(), "changed.go"), filepath.Join(t.TempDir(), "overlay.json")
			replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{path: changed}})
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(os.WriteFile(overlay, replacements, 0o600)).To(Succeed())
			g.Expect(os.WriteFile(changed, []byte(strings.Replace(string(source), old.code, old.bug, 1)), 0o600)).To(Succeed())
			search := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay="+overlay, "-run=TestRandomSchedules", ".", "-faults=30000")
			output, _ := search.CombinedOutput()

			g.Expect(string(output)).To(ContainSubstring("Violated " + string(old.violates)))
			summary := regexp.MustCompile(`The schedule of seed.*|\d+ schedules, \d+ faults|Violated.*|It shrinks[^.]*|-schedule '.*`)
			t.Log(strings.Join(summary.FindAllString(string(output), -1), "\n"))
		})
	}
}
