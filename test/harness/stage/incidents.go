package stage

import (
	"encoding/json"

	"github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/incident"
)

// History is what kubectl guard history prints as JSON.
type History struct {
	Incidents []incident.Entry
	Totals    incident.Totals
}

// History runs kubectl guard history.
func (s *Stage) History(flags string) (history History) {
	s.T.Helper()
	output := s.MustPlugin("history --output=json " + flags)
	s.Expect(json.Unmarshal([]byte(output), &history)).To(gomega.Succeed(), output)
	return history
}

// AwaitIncident waits until the namespace has had just one incident, which matches, and returns it.
func (s *Stage) AwaitIncident(matches ...gomega.OmegaMatcher) (entry incident.Entry) {
	s.T.Helper()
	s.Eventually(func(g gomega.Gomega) {
		incidents := s.History("").Incidents
		g.Expect(incidents).To(gomega.HaveExactElements(gomega.And(matches...)))
		entry = incidents[0]
	}).Should(gomega.Succeed())
	return entry
}
