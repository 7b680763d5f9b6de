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
		{
			"a rewritten ConfigMap goes unnoticed", "internal/plan/gate/inputs.go",
			"case input.Kind == change.KindImage:",
			"case input.Kind == rollout.KindConfigMap && input.State != change.Gone:\ncase input.Kind == change.KindImage:", sim.WayBack,
		},
		{
			"a Secret that cannot be read counts as fine", "internal/plan/gate/inputs.go",
			"case input.State == change.Gone:", "case input.Kind == rollout.KindSecret:\ncase input.State == change.Gone:", sim.WayBack,
		},
		{
			"a Job that waits for the quota goes unnoticed", "internal/plan/gate/room.go",
			"g.rivalForQuota(leaving[0]), ", "", sim.WayBack,
		},
		{
			"a failed undo ends the remedy", "internal/plan/handover/setback.go",
			"case h.somePodServes() || h.Draining ||", "case true || h.Draining ||", sim.NoWorse,
		},
		{
			"a remedy that has lost its record is dropped", "internal/plan/handover/resume.go",
			"case mayChangeNothing || ", "case true || mayChangeNothing || ", sim.NoWorse,
		},
		{
			"a frozen ReplicaSet keeps its pods", "internal/plan/handover/freeze.go",
			"PodsFirst: !someStay}", "PodsFirst: false}", sim.NothingLeft,
		},
		{
			"a lock is deleted while its holder runs", "internal/plan/handover/freeze.go",
			"held && lock.ForLife() && ", "false && held && ", sim.WayBack,
		},
		{
			"an undo does not ask for attention", "internal/report/conditions.go",
			`case remedy.Handover.UndoReason != "":`, "case false:", sim.StallReported,
		},
		{
			"a pod goes with its emptyDir", "internal/plan/gate/losses.go",
			"diagnose.FirstVeto(worked, g.localData),", "", sim.NoLoss,
		},
		{
			"a member is evicted for its exporter", "internal/plan/gate/losses.go",
			"diagnose.FirstVeto(failing, g.stillServing), ", "", sim.NoLoss,
		},
		{
			"an undo interrupts a migration", "internal/plan/handover/setback.go",
			"return running && pod.Revision == revision", "return false && running && pod.Revision == revision", sim.NoLoss,
		},
		{
			"a pod is removed within its startup probe's budget", "internal/plan/gate/working.go",
			"diagnose.FirstVeto(pods, g.withinBudget), ", "", sim.NoLoss,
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
			search := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay="+overlay, "-run=TestRandomSchedules", ".",
				"-faults=30000", "-shrink=false")
			output, _ := search.CombinedOutput()

			g.Expect(string(output)).To(ContainSubstring("Violated " + string(old.violates)))
			summary := regexp.MustCompile(`The schedule of seed.*|\d+ schedules, \d+ faults|Violated.*`)
			t.Log(strings.Join(summary.FindAllString(string(output), -1), "\n"))
		})
	}
}
