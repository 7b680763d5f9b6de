package stage

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/onsi/gomega"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/cli"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/scan"
)

// Plugin runs kubectl guard in the namespace. It returns all that it printed, as one line.
func (s *Stage) Plugin(stdin, command string) (output string, code int) {
	var out bytes.Buffer
	code = s.runPlugin(command, genericiooptions.IOStreams{In: strings.NewReader(stdin), Out: &out, ErrOut: &out})
	return strings.Join(strings.Fields(out.String()), " "), code
}

func (s *Stage) runPlugin(command string, streams genericiooptions.IOStreams) (code int) {
	args := append([]string{"--kubeconfig=" + s.Cluster.Kubeconfig, "--namespace=" + s.Namespace}, strings.Fields(command)...)
	return cli.Run(s.T.Context(), "test", args, streams)
}

// MustPlugin runs a command that succeeds.
func (s *Stage) MustPlugin(command string) string {
	s.T.Helper()
	output, code := s.Plugin("", command)
	s.Expect(code).To(gomega.BeZero(), output)
	return output
}

// Scan returns the findings of kubectl guard scan.
func (s *Stage) Scan(stdin, flags string) (findings []scan.Finding) {
	s.T.Helper()
	var out, warnings bytes.Buffer
	code := s.runPlugin("scan --output=json "+flags, genericiooptions.IOStreams{In: strings.NewReader(stdin), Out: &out, ErrOut: &warnings})
	var report scan.Report
	s.Expect(json.Unmarshal(out.Bytes(), &report)).To(gomega.Succeed(), "%s%s", &warnings, &out)
	for _, workload := range report.Workloads {
		findings = append(findings, workload.Findings...)
	}
	s.Expect(code).To(gomega.Equal(min(len(findings), 1)))
	return findings
}

// AwaitScan waits until a scan has a finding of a type, and returns it.
func (s *Stage) AwaitScan(kind v1alpha1.FindingType, flags string) (finding scan.Finding) {
	s.T.Helper()
	s.Eventually(s.Scan).WithArguments("", flags).Should(gomega.ContainElement(gomega.Satisfy(func(f scan.Finding) bool {
		finding = f
		return f.Type == kind
	})), "scan must see what the controller sees")
	return finding
}
