package scenarios

import (
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// These scenarios are about an old revision that can no longer get a pod, for a reason that the guardian cannot read.

func preflights(s *stage.Stage) func() string {
	return func() string {
		return s.MustKubectl("get replicasets,pods --output=name --selector=" + v1alpha1.LabelPreflight)
	}
}

func refuseAllButV2(s *stage.Stage) {
	s.Policy(stage.Rule(admissionv1.Create, "", "pods"), `has(object.spec.containers[0].args) && "--release=v2" in object.spec.containers[0].args`,
		"run probe --image=x.invalid/x")
}

func oneAttempt(spec *v1alpha1.RolloutGuardSpec) { spec.MaxAttempts = new(int32(1)) }

func TestOldRevisionThatCouldNotStartAgain(t *testing.T) {
	t.Parallel()
	for reason, stuck := range slice.Third(map[string]func(*stage.Stage) stage.Upgrade{
		"refused by the test's policy": func(s *stage.Stage) stage.Upgrade {
			upgrade := s.StuckUpgrade(1, forLife())
			refuseAllButV2(s)
			return upgrade
		},
		"cannot pull image": withVanishedImage,
	}) {
		t.Run(reason, func(t *testing.T) {
			s := newStage(t)
			upgrade := stuck(s)
			s.ExpectKept(upgrade.Old)
			guard := upgrade.Guard(oneAttempt)

			s.Expect(guard.AwaitHistory(v1alpha1.OutcomeFailed).Message).To(And(ContainSubstring("left alone"), ContainSubstring(reason)))
			s.Eventually(preflights(s)).Should(BeEmpty())
			s.ExpectKept(upgrade.Old)

			finding := guard.AwaitFinding(v1alpha1.FindingLeaderLock, v1alpha1.VetoAttemptsExhausted)
			s.Expect(finding.Message).To(ContainSubstring(reason))
			guard.Approve(finding.ID)
			s.AwaitLeader("v2")
		})
	}
}

func TestPolicyThatRefusesTheOldRevisionOfAHeldPort(t *testing.T) {
	s := newStage(t)
	app := heldUpgrade(s, 1, hostPort(s, 18097))
	old := app.AwaitPodOf("", stage.Ready)
	refuseAllButV2(s)

	record := app.Guard(stage.RecreatingHolders, oneAttempt).AwaitHistory(v1alpha1.OutcomeFailed)

	s.Expect(record.Message).To(ContainSubstring("refused by the test's policy"))
	s.Eventually(preflights(s)).Should(BeEmpty())
	s.ExpectKept(old)
}

func TestMisspeltImageBehindAHeldPlaceCostsNoOutage(t *testing.T) {
	s := newStage(t)
	slots := s.Slots(1)
	upgrade := s.HeldUpgrade(slots, stage.Unschedulable, stage.BadImage())
	guard := upgrade.Guard(stage.RecreatingHolders, oneAttempt)

	s.Expect(guard.AwaitHistory(v1alpha1.OutcomeFailed).Message).To(And(ContainSubstring("might not start"), ContainSubstring("member:typo")))
	s.Eventually(preflights(s)).Should(BeEmpty())
	s.ExpectKept(upgrade.Old)

	upgrade.Apply(append(slots, stage.Release("v3"))...)
	upgrade.AwaitPodOf("v3", stage.Ready)
}

// withVanishedImage returns a stuck upgrade whose old image can no longer be pulled.
func withVanishedImage(s *stage.Stage) stage.Upgrade {
	old := "fixtures.invalid/" + s.Namespace + ":v1"
	s.Expect(s.Cluster.TagImage(s.T.Context(), binaries.FixtureImage("operator"), old)).To(Succeed())
	s.LetOperatorsLead()
	upgrade := s.Deployment(1, forLife(func(spec *corev1.PodSpec) { spec.Containers[0].Image = old })...).UpgradeUntilStuck(forLife())
	s.Expect(s.Cluster.UntagImage(s.T.Context(), old)).To(Succeed())
	return upgrade
}

func TestPreflightGoesWithAGuardThatIsRemovedByForce(t *testing.T) {
	s := newStage(t)
	upgrade := withVanishedImage(s) // The kubelet's second try keeps the preflight going for long enough.
	guard := upgrade.Guard()
	s.Eventually(guard.Status).Should(HaveField("Remedy", And(Not(BeNil()), HaveField("Handover.Preflight.Check", v1alpha1.CheckImages))))
	s.Eventually(preflights(s)).Should(ContainSubstring("pod/"))

	removeByForce(s, guard)

	s.Eventually(preflights(s)).Should(BeEmpty())
	s.ExpectKept(upgrade.Old)
}

func TestCredentialThatAPolicyRepeats(t *testing.T) {
	s := newStage(t)
	app := s.Deployment(1).AwaitRolledOut()
	refuseAllButV2(s)
	app.Apply(func(spec *corev1.PodSpec) {
		spec.Containers[0].Env = append(spec.Containers[0].Env, corev1.EnvVar{Name: "STRIPE_KEY", Value: "the test's policy"})
	})

	s.Expect(app.Guard().AwaitFinding(v1alpha1.FindingPodRefused, v1alpha1.VetoReportOnly).Message).To(ContainSubstring("refused by ***"))
}
