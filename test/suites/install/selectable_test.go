package install

import (
	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// testRepairWithoutSelectableFields changes the chart's CRD into one as kustomize installs it.
func testRepairWithoutSelectableFields(s *stage.Stage) {
	s.Needs("a CRD's selectableFields", 31)
	reinstall(s, "")
	zk := s.StatefulSet(1).AwaitRolledOut()
	guard := zk.Guard(stage.InMode(v1alpha1.ModeObserve))
	byTarget := func() (string, error) {
		return s.Kubectl("", "get", "rolloutguards", "--output=name", "--field-selector="+observe.FieldTargetName+"=zk")
	}
	s.Eventually(byTarget).Should(ContainSubstring("/zk"))

	s.MustKubectl("patch crd " + crdName + ` --type=json --patch=[{"op":"remove","path":"/spec/versions/0/selectableFields"}]`)
	s.Eventually(func() error { _, err := byTarget(); return err }).Should(MatchError(ContainSubstring("field label not supported")))

	zk.BreakAndRevert("zk-0")
	guard.Edit(stage.InMode(v1alpha1.ModeEnforce))
	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
}
