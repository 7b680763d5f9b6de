package scenarios

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

const (
	shrunk   = `{"size": "1Gi"}`
	restored = `{"size": "2Gi"}`
	badImage = "fixtures.invalid/member:typo"
)

func operatedStore(s *stage.Stage) *stage.Store {
	s.T.Helper()
	s.HelmOperator(cluster.HelmOperatorOptions{})
	return s.Store().Install()
}

// awaitHeld returns how many upgrades there have been, once it is clear that there are no more.
func awaitHeld(s *stage.Stage, store *stage.Store, guard stage.Guard) int {
	s.T.Helper()
	s.Eventually(s.TryUpgrade).WithArguments("store").Should(MatchError(ContainSubstring("are held")))
	s.Eventually(store.Statuses).ShouldNot(ContainElement(HavePrefix("pending")))
	guard.AwaitCondition(v1alpha1.ConditionNeedsAttention, metav1.ConditionTrue, v1alpha1.ReasonReleaseHeld)
	upgrades := store.Upgrades()
	s.Consistently(store.Upgrades).Should(Equal(upgrades))
	s.Expect(store.Statuses()).To(ContainElement("deployed"))
	return upgrades
}

func TestShrunkClaimLoopIsHeldUntilTheResourceIsCorrected(t *testing.T) {
	s := newStage(t)
	s.AwaitFencing()
	store := operatedStore(s)
	claim := store.AwaitClaim()
	guard := store.Guard("store", stage.Holding)

	store.Set(shrunk)

	// The operator may begin the next upgrade before the fence is up.
	s.Expect(awaitHeld(s, store, guard)).To(BeNumerically("~", 4, 1))
	s.Eventually(func() string { return guard.AwaitFinding(v1alpha1.FindingReleaseLoop).Message }).
		Should(And(ContainSubstring(`Store/store has an error. It is "upgrade failed`), ContainSubstring("stops the operator from repairing drift")))
	s.Expect(s.TryUpgrade("other")).To(Succeed())
	guard.ExpectQuiet()
	s.Expect(s.AwaitScan(v1alpha1.FindingReleaseLoop, "").Guardian).To(ContainSubstring("Correct Store store"))

	// A person can ask for one trial, and the annotation that stays asks for no second.
	held := store.Upgrades()
	s.MustPlugin("release deployment/store")
	s.Eventually(guard.Status).Should(HaveField("Hold.Trials", BeEquivalentTo(1)))
	s.Expect(awaitHeld(s, store, guard)).To(BeNumerically(">", held))

	store.Set(restored)

	store.AwaitHealthy()
	s.Expect(guard.AwaitHistory(v1alpha1.OutcomeSucceeded).Message).To(ContainSubstring("Store store was changed"))
	s.Expect(store.Claim()).To(HaveField("UID", claim))
	s.Expect(guard.Status().Findings).To(BeEmpty())
	s.Expect(s.Fences()).To(BeEmpty())
	if s.Cluster.Audited() {
		s.Expect(s.Changes()).To(HaveEach("patch stores/store"))
	}
}

func TestReleaseLoopIsOnlyReportedByDefault(t *testing.T) {
	s := newStage(t)
	store := operatedStore(s)
	store.AwaitClaim()
	store.Set(shrunk)
	s.Eventually(store.Upgrades).Should(BeNumerically(">=", 5), "the operator must loop by itself")

	guard := store.Guard("store")

	blockedBy := []v1alpha1.VetoReason{v1alpha1.VetoReportOnly}
	if !s.CanFence() {
		blockedBy = append(blockedBy, v1alpha1.VetoFencingDisabled)
	}
	guard.AwaitFinding(v1alpha1.FindingReleaseLoop, blockedBy...)
	s.Eventually(store.Upgrades).Should(BeNumerically(">", store.Upgrades()))
	s.Expect(s.Fences()).To(BeEmpty())
	store.Set(`{"size": "2Gi", "note": "fixed"}`)
	s.Eventually(guard.Status).Should(HaveField("Findings", BeEmpty()))
}

func TestFailingHookGetsThroughAtATrialOnceTheOperatorIsFixed(t *testing.T) {
	s := newStage(t)
	s.AwaitFencing()
	operator := s.HelmOperator(cluster.HelmOperatorOptions{})
	store := s.Store().Install()
	guard := store.Guard("store", stage.Holding, func(spec *v1alpha1.RolloutGuardSpec) { spec.ReleaseLoop.TrialAfter = "10s" })
	upgradeOperator := func(note, hookImage, deadline string) {
		operator.Kill()
		operator = s.HelmOperator(cluster.HelmOperatorOptions{Overrides: map[string]string{"note": note, "hookImage": hookImage, "hookDeadline": deadline}})
	}

	upgradeOperator("second", badImage, "4")

	s.Eventually(guard.Status).Should(HaveField("Hold", And(Not(BeNil()), HaveField("Trials", BeEquivalentTo(1)))))
	hold := guard.Status().Hold
	s.Expect(hold.NextTrial.Sub(hold.PhaseSince.Time)).To(Equal(20 * time.Second))
	s.Eventually(store.Statuses).ShouldNot(ContainElement(HavePrefix("pending")))
	s.Expect(store.Upgrades()).To(BeNumerically("<=", 5), "three, perhaps one that outran the fence, and the trial")

	upgradeOperator("third", binaries.FixtureImage("member"), "120") // A busy kubelet takes more than 4 seconds to run it.

	s.Expect(guard.AwaitHistory(v1alpha1.OutcomeSucceeded).Message).To(ContainSubstring("an upgrade succeeded"))
	s.Expect(store.Note()).To(Equal("third"))
	s.Expect(s.MustKubectl("get store store --output=jsonpath={.metadata.generation}")).To(Equal("1"))
}

func TestHookThatHangsIsReported(t *testing.T) {
	s := newStage(t)
	store := operatedStore(s)
	store.Set(`{"note": "second", "hookImage": "` + badImage + `"}`)
	s.Eventually(func() string { return s.MustKubectl("get jobs --output=jsonpath={..active}") }).Should(Equal("1"))

	guard := store.Guard("store", func(spec *v1alpha1.RolloutGuardSpec) { spec.ReleaseLoop.PendingAfter = "2s" })

	expectRefusal(s, guard, v1alpha1.FindingReleasePending, v1alpha1.VetoReportOnly, "Hook Job migrate has not finished")
	s.Expect(guard.Status().Findings[0].Message).To(ContainSubstring("Do not delete the Job"))
	s.MustKubectl(`patch job migrate --patch={"spec":{"activeDeadlineSeconds":1}}`)
	s.Eventually(store.Upgrades).Should(BeNumerically(">", 1), "failing the Job as advised must end the upgrade")
	s.Expect(store.Note()).To(Equal("first"))
}

func TestPersonWhoRunsHelmIsNeverHeld(t *testing.T) {
	t.Parallel()
	for _, version := range []string{binaries.Helm3, binaries.Helm4} {
		t.Run(version, func(t *testing.T) {
			s := newStage(t)
			store := s.Store()
			helm := func(command string) error {
				_, err := s.Cluster.Helm(t.Context(), version, "", append(strings.Fields(command), "store", cluster.StoreChart, "--namespace="+s.Namespace)...)
				return err
			}
			s.Expect(helm("install")).To(Succeed())
			if s.CanFence() {
				s.PlaceFence(v1alpha1.RolloutFenceSpec{Release: "store"}) // Not even a hold on the operator stops a person.
				s.Eventually(s.TryUpgrade).WithArguments("store").ShouldNot(Succeed())
			}
			store.AwaitClaim()
			// An operator's workload can bear the annotations of the chart that holds its custom resource.
			owner, deployment := store.Object(), s.MustKubectl("get deployment store --output=name")
			s.Create(owner)
			s.MustKubectl("patch " + deployment + ` --patch={"metadata":{"ownerReferences":[{"apiVersion":"fixtures.invalid/v1","kind":"Store",` +
				`"name":"store","controller":true,"uid":"` + string(owner.GetUID()) + `"}]}}`)
			guard := store.Guard("store", stage.Holding)

			for range 5 {
				s.Expect(helm("upgrade --set=size=1Gi")).To(MatchError(ContainSubstring("PersistentVolumeClaim")))
			}
			guard.AwaitFinding(v1alpha1.FindingReleaseLoop, v1alpha1.VetoReleaseNotOwned)
			for range 11 {
				s.Expect(helm("upgrade --reset-values")).To(Succeed())
			}

			s.Eventually(guard.Status).Should(And(HaveField("Findings", BeEmpty()), HaveField("Hold", BeNil()), HaveField("History", BeEmpty())))
		})
	}
}

func TestHeldReleaseCanBeUninstalledAndInstalledAnew(t *testing.T) {
	s := newStage(t)
	s.AwaitFencing()
	store := operatedStore(s)
	store.AwaitClaim()
	// The second guard's workload is no part of the release, and so outlives it.
	s.Deployment(1).AwaitRolledOut()
	guards := []stage.Guard{store.Guard("store", stage.Holding), s.Guard("app", v1alpha1.TargetReference{Kind: v1alpha1.KindDeployment, Name: "app"},
		stage.Holding, func(spec *v1alpha1.RolloutGuardSpec) { spec.ReleaseLoop.ReleaseName = "store" })}
	store.Set(shrunk)
	for _, guard := range guards {
		awaitHeld(s, store, guard)
	}
	s.Expect(s.Fences()).To(HaveLen(1), "guards of one release share one fence")

	s.Delete(store.Object())

	s.Eventually(s.Read(store.Object())).Should(MatchError(ContainSubstring("not found")))
	s.Eventually(s.Read(&corev1.PersistentVolumeClaim{ObjectMeta: s.Meta("store")})).Should(MatchError(ContainSubstring("not found")))
	s.Eventually(s.Fences).Should(BeEmpty())
	store.Install().Set(`{"note": "anew"}`)
	s.Eventually(store.Note).Should(Equal("anew"))
	for _, guard := range guards {
		s.Eventually(guard.Status).Should(And(HaveField("Findings", BeEmpty()), HaveField("Hold", BeNil()), HaveField("History", HaveLen(1))))
	}
}

// BenchmarkRecoveryFromALongHold measures from the correction until the release is healthy, once
// the operator's back-off has grown to minutes. The baseline lifts the fence without a nudge.
func BenchmarkRecoveryFromALongHold(b *testing.B) {
	const hold = 170 * time.Second
	for b.Loop() {
		guarded, bare := stage.New(b, shared.Cluster), stage.New(b, shared.Cluster)
		guarded.AwaitFencing()
		stores := map[string]*stage.Store{"guardian-s": operatedStore(guarded), "baseline-s": operatedStore(bare)}
		stores["guardian-s"].Guard("store", stage.Holding)
		lift := bare.PlaceFence(v1alpha1.RolloutFenceSpec{Release: "store"})
		for _, store := range stores {
			store.AwaitClaim()
			store.Set(shrunk)
		}
		time.Sleep(hold)
		for _, name := range []string{"guardian-s", "baseline-s"} {
			corrected := time.Now()
			stores[name].Set(`{"size": "2Gi", "note": "fixed"}`)
			if name == "baseline-s" {
				time.Sleep(5 * time.Second) // As long as the guardian may take to see the change.
				lift()
			}
			guarded.Eventually(stores[name].Note, 20*time.Minute).Should(Equal("fixed"))
			stores[name].AwaitHealthy()
			b.ReportMetric(time.Since(corrected).Seconds(), name)
		}
	}
	b.ReportMetric(0, "ns/op")
}
