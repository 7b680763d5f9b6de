package faults

import (
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/stage"
)

// The guardian's own prediction sees no budget here, so only the dry run stands in the way.
func TestRecreateAsksTheAPIServerBeforeItScales(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, []stage.Template{stage.Operator()})
	await, release := shared.HoldAtStep(s, v1alpha1.StepRetireHolder)
	guard := upgrade.Guard()

	await()
	s.Budget("app", "app", 0)
	release()

	s.Expect(guard.AwaitHistory(v1alpha1.OutcomeCancelled).Message).To(ContainSubstring("DisruptionBudget"))
	s.ExpectKept(upgrade.Old)
	s.ExpectChanges("delete " + upgrade.Waiter.Name)
}

func TestUndoOutlastsAnAPIServerThatFails(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, []stage.Template{stage.Operator()}, stage.Args("--leading=live"))
	spec := upgrade.Get().Spec
	guard := upgrade.Guard(stage.VerifyTimeout("10s"))
	guard.AwaitStep(v1alpha1.StepVerify)

	requests := shared.Refuse(s, apierrors.NewServiceUnavailable("etcd is down"))
	s.Eventually(requests.Load).Should(BeNumerically(">=", 2))
	shared.StopMeddling(s)

	guard.AwaitHistory(v1alpha1.OutcomeUndone)
	upgrade.ExpectUndone(spec)
}
