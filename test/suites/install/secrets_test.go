package install

import (
	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// testUnreadableSecret has the chart's default rights, which include none for Secrets.
func testUnreadableSecret(s *stage.Stage) {
	s.MustKubectl("create secret generic settings --from-literal=mode=good")
	upgrade := s.HeldUpgrade(append(s.Slots(1), stage.SecretVariable), stage.Unschedulable)
	s.MustKubectl("delete secret settings")
	s.ExpectKept(upgrade.Old)
	reinstall(s, "")

	finding := upgrade.Guard(stage.Proactive).AwaitFinding(v1alpha1.FindingHeldResource, v1alpha1.VetoNoWayBack)

	s.Expect(finding.Message).To(ContainSubstring("reads Secret settings, and the guardian cannot see whether that still exists"))
	s.ExpectKept(upgrade.Old)
}
