package stage

import (
	"regexp"

	"github.com/onsi/gomega"
)

var quotedCommand = regexp.MustCompile("`(kubectl [^`]+)`")

// RunAdvice runs the command that a message quotes, through a shell and exactly as printed.
func (s *Stage) RunAdvice(message string) {
	s.T.Helper()
	match := quotedCommand.FindStringSubmatch(message)
	s.Expect(match).NotTo(gomega.BeNil(), "no command in: %s", message)
	s.MustShell(match[1])
}

// MustShell runs a shell command that succeeds.
func (s *Stage) MustShell(command string) {
	s.T.Helper()
	s.Expect(s.Cluster.Shell(s.T.Context(), command)).Error().NotTo(gomega.HaveOccurred())
}
