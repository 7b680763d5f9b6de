//go:build e2e

package scenarios

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/scan"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

var reportsFolder = flag.String("reports", "", "play the rebuilt public reports in this folder") //nolint:gochecknoglobals // It is a flag.

// TestPublicReports plays scripts that each rebuild the mechanism of one public report, and wants kubectl
// guard explain to name the culprit. make reports runs it.
func TestPublicReports(t *testing.T) {
	t.Parallel()
	scripts, err := filepath.Glob(filepath.Join(cmp.Or(*reportsFolder, "testdata/reports"), "*.sh"))
	NewWithT(t).Expect(scripts, err).NotTo(BeEmpty())
	if *reportsFolder == "" {
		slice.Random().Shuffle(len(scripts), func(a, b int) { scripts[a], scripts[b] = scripts[b], scripts[a] })
		scripts = scripts[:3]
	}
	for _, path := range scripts {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".sh"), func(t *testing.T) {
			s := newStage(t)
			script, err := os.ReadFile(path)
			s.Expect(err).NotTo(HaveOccurred())
			header := func(name string) string {
				if match := regexp.MustCompile(`(?m)^# ` + name + `: (.*)`).FindSubmatch(script); match != nil {
					return string(match[1])
				}
				return ""
			}
			if needed := header("kubernetes"); needed != "" {
				s.Needs("What this report uses", version.MustParse(needed).Minor())
			}
			// The guard only observes, and remembers how long the pods took to start.
			kind, name, _ := strings.Cut(header("target"), "/")
			kinds := rollout.Kinds()
			target := kinds[slices.IndexFunc(kinds, func(k rollout.Kind) bool { return strings.EqualFold(string(k.Name), kind) })].Name
			s.Guard(name, v1alpha1.TargetReference{Kind: target, Name: name}, stage.InMode(v1alpha1.ModeObserve), stage.StuckAfter("10s"))
			s.MustShell(fmt.Sprintf("set -e; NS=%s; kubectl() { command kubectl --namespace=$NS \"$@\"; }\n%s", s.Namespace, script))

			s.Eventually(func(g Gomega) {
				var explanation scan.Explanation
				g.Expect(json.Unmarshal([]byte(s.MustPlugin("explain --output=json "+header("target"))), &explanation)).To(Succeed())
				expectCulprit(g, explanation, header("cause"), header("culprit"))
			}).WithTimeout(150 * time.Second).WithPolling(5 * time.Second).Should(Succeed())
		})
	}
}

// expectCulprit wants the first finding to have a cause, which is a reason and a pattern for its object. That finding's own
// text must also have the detail. Without a cause, a setting must hold the rollout on purpose.
func expectCulprit(g Gomega, explanation scan.Explanation, cause, detail string) {
	if cause == "" {
		g.Expect(explanation).To(And(HaveField("HeldBy", MatchRegexp(detail)), HaveField("Findings", BeEmpty())))
		return
	}
	reason, object, _ := strings.Cut(cause, " ")
	g.Expect(explanation.Findings).NotTo(BeEmpty())
	finding := explanation.Findings[0]
	g.Expect(finding.RootCause).To(And(Not(BeNil()), HaveField("Reason", BeEquivalentTo(reason)),
		HaveField("Object", MatchRegexp("^"+strings.ReplaceAll(regexp.QuoteMeta(object), `\*`, ".*")+"$"))))
	g.Expect(fmt.Sprintf("[%s] %s %s", finding.Type, finding.Cause, finding.Cure)).To(MatchRegexp(detail))
}
