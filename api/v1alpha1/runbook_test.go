package v1alpha1_test

import (
	"os"
	"regexp"
	"testing"

	. "github.com/onsi/gomega"
)

// The alerts link to a heading that is made from the name.
func TestRunbookHasEveryFindingAndVeto(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	source, err := os.ReadFile("reasons.go")
	g.Expect(err).NotTo(HaveOccurred())
	runbook, err := os.ReadFile("../../docs/runbook.md")
	g.Expect(err).NotTo(HaveOccurred())
	headings := regexp.MustCompile(`(?m)^### .*`).FindAllString(string(runbook), -1)
	causes, err := os.ReadFile("causes.go")
	g.Expect(err).NotTo(HaveOccurred())
	for _, name := range regexp.MustCompile(`CauseReason += "(\w+)"`).FindAllStringSubmatch(string(causes), -1) {
		g.Expect(string(runbook)).To(ContainSubstring("| `"+name[1]+"` |"), name[1])
	}
	names := regexp.MustCompile(`(?:FindingType|VetoReason) += "(\w+)"`).FindAllStringSubmatch(string(source), -1)
	g.Expect(names).NotTo(BeEmpty())
	for _, name := range names {
		g.Expect(headings).To(ContainElement("### " + name[1]))
	}
}
