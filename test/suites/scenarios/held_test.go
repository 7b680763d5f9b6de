package scenarios

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// heldUpgrade rolls out v1, applies v2, and shows that the rollout gets no further.
func heldUpgrade(s *stage.Stage, replicas int32, template templates, v2 ...stage.Template) stage.Deployment {
	s.T.Helper()
	app := s.Deployment(replicas, template...).AwaitRolledOut()
	old := app.AwaitPodOf("", stage.Ready)
	app.Apply(slices.Concat(template, templates{stage.Release("v2")}, v2)...)
	s.ExpectKept(old)
	s.Expect(app.Get().Status.ReadyReplicas).To(Equal(replicas))
	return app
}

// hostPort keeps to one of the cluster's nodes, so that no other has the port free.
func hostPort(s *stage.Stage, port int32) templates {
	var nodes corev1.NodeList
	s.Expect(s.Cluster.Client.List(s.T.Context(), &nodes)).To(Succeed())
	node := nodes.Items[slices.IndexFunc(nodes.Items, func(node corev1.Node) bool { return len(node.Spec.Taints) == 0 && node.Labels[stage.OwnNodeKey] == "" })]
	return templates{stage.OnNode(node.Name), func(spec *corev1.PodSpec) {
		spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 8080, HostPort: port}}
	}}
}

func quota(s *stage.Stage, name corev1.ResourceName, amount string) {
	s.Create(&corev1.ResourceQuota{ObjectMeta: s.Meta("team"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{name: resource.MustParse(amount)}}})
}

func requesting(name corev1.ResourceName, amount string) stage.Template {
	return func(spec *corev1.PodSpec) {
		amounts := corev1.ResourceList{name: resource.MustParse(amount)}
		spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: amounts, Limits: amounts}
	}
}

func TestHeldResourceIsReportedAndOnRequestRepaired(t *testing.T) {
	t.Parallel()
	const gpu = "fixtures.invalid/gpu"
	for name, tc := range slice.Third(map[string]struct {
		stuck      func(*stage.Stage) stage.Deployment
		held, cure string
	}{
		"host port": {func(s *stage.Stage) stage.Deployment {
			return heldUpgrade(s, 1, hostPort(s, 18090))
		}, "host port 18090/TCP on node", "maxSurge to 0"},
		"three replicas on three slots": {func(s *stage.Stage) stage.Deployment {
			return heldUpgrade(s, 3, s.Slots(3))
		}, "under required anti-affinity", "maxSurge to 0"},
		"extended resource": {func(s *stage.Stage) stage.Deployment {
			s.AddNode("gpu", corev1.ResourceList{gpu: resource.MustParse("1")})
			return heldUpgrade(s, 1, templates{s.OnOwnNodes(), requesting(gpu, "1")})
		}, gpu + " on node", "maxSurge to 0"},
		"quota": {func(s *stage.Stage) stage.Deployment {
			quota(s, corev1.ResourcePods, "1")
			return heldUpgrade(s, 1, nil)
		}, "a share of ResourceQuota team", "raise the quota"},
		"ReadWriteOnce": {func(s *stage.Stage) stage.Deployment {
			first, second := s.AddNode("first", nil), s.AddNode("second", nil)
			return heldUpgrade(s, 1, templates{s.OnOwnNodes(), stage.OnNode(first.Name), s.Claim(corev1.ReadWriteOnce)}, stage.OnNode(second.Name))
		}, "the ReadWriteOnce claim data", "maxUnavailable to 100%"},
		"ReadWriteOncePod": {func(s *stage.Stage) stage.Deployment {
			s.Needs("ReadWriteOncePod", 27)
			s.AddNode("only", nil)
			return heldUpgrade(s, 1, templates{s.OnOwnNodes(), s.Claim(corev1.ReadWriteOncePod)})
		}, "the ReadWriteOncePod claim data", "maxUnavailable to 100%"},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			app := tc.stuck(s)
			guard := app.Guard()
			finding := expectRefusal(s, guard, v1alpha1.FindingHeldResource, v1alpha1.VetoReportOnly, tc.cure)
			s.Expect(finding.Message).To(And(ContainSubstring("old pod "+finding.Pod+" holds"), ContainSubstring(tc.held)))
			replicas := *app.Get().Spec.Replicas

			guard.Edit(stage.RecreatingHolders)

			s.Eventually(func() []v1alpha1.RemedyRecord {
				s.Expect(app.Get().Status.ReadyReplicas).To(BeNumerically(">=", replicas-1), "only one pod may be down at a time")
				return guard.Status().History
			}).ShouldNot(BeEmpty())
			guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
			app.AwaitRolledOut()
			if s.Cluster.Audited() {
				s.Expect(s.ChangesAfterPreflight()).To(HaveEach(Or(HavePrefix("patch replicasets/"), Equal("delete "+guard.Status().History[0].Evidence.Waiter))))
			}
		})
	}
}

func TestHeldResourceSuccessorThatFailsIsUndone(t *testing.T) {
	s := newStage(t)
	app := heldUpgrade(s, 1, hostPort(s, 18091), stage.NeverReady())
	spec := app.Get().Spec

	guard := app.Guard(stage.RecreatingHolders, quickVerify())

	guard.AwaitHistory(v1alpha1.OutcomeUndone)
	s.Expect(app.Get().Spec).To(Equal(spec))
	old := app.AwaitPodOf("", stage.Ready)
	guard.AwaitFinding(v1alpha1.FindingHeldResource, v1alpha1.VetoAttemptsExhausted)
	s.ExpectKept(old)
}

func TestHeldResourceIsUndoneOnePodAtATime(t *testing.T) {
	t.Parallel()
	commands := map[v1alpha1.Outcome]string{v1alpha1.OutcomeUndone: "get pods", v1alpha1.OutcomeSucceeded: "rollout undo deployment app"}
	for outcome, meanwhile := range slice.Third(commands) {
		t.Run(meanwhile, func(t *testing.T) {
			s := newStage(t)
			s.LetMembersSeeEachOther()
			app := heldUpgrade(s, 3, append(s.Slots(3), stage.Args("--ready-after=4s")), stage.Args("--obey"))
			old := ownerOf(app.AwaitPodOf("", stage.Ready))
			guard := app.Guard(stage.RecreatingHolders, stage.VerifyTimeout("1h"))
			guard.AwaitStep(v1alpha1.StepProbation)

			s.Order(app.AwaitPodOf("v2", stage.Ready).Name, "crash")
			s.Eventually(guard.Status).Should(HaveField("Remedy.Handover.UndoReason", Not(BeEmpty())))
			s.MustKubectl(meanwhile)

			s.Eventually(func() *v1alpha1.Remedy {
				s.Expect(app.Get().Status.ReadyReplicas).To(BeNumerically(">=", 2), "only one pod may be down at a time")
				return guard.Status().Remedy
			}).Should(BeNil())
			guard.AwaitOutcome(outcome)
			app.ExpectNoTrace(app.Get().Spec)
			s.Eventually(app.ReplicaSets).Should(ContainElement(And(HaveField("Name", old), HaveField("Status.ReadyReplicas", BeEquivalentTo(3)))))
		})
	}
}

func TestSuccessorsHaveTheirProbationThoughTheRemedyStopsEarly(t *testing.T) {
	s := newStage(t)
	s.LetMembersSeeEachOther()
	// The quota has room for two of the larger pods, beside one old pod.
	quota(s, corev1.ResourceRequestsMemory, "42Mi")
	app := heldUpgrade(s, 3, templates{requesting(corev1.ResourceMemory, "10Mi")}, requesting(corev1.ResourceMemory, "15Mi"), stage.Args("--obey"))
	old := ownerOf(app.AwaitPodOf("", stage.Ready))
	guard := app.Guard(stage.RecreatingHolders, stage.VerifyTimeout("1h"))
	guard.AwaitStep(v1alpha1.StepProbation)
	s.Expect(guard.Status().Remedy.Handover.Message).To(ContainSubstring(string(v1alpha1.VetoNoWayBack)))

	s.Order(app.AwaitPodOf("v2", stage.Ready).Name, "crash")

	guard.AwaitHistory(v1alpha1.OutcomeUndone)
	s.Eventually(app.ReplicaSets).Should(ContainElement(And(HaveField("Name", old), HaveField("Status.ReadyReplicas", BeEquivalentTo(3)))))
}

func TestUndoneRevisionThatTakesTheResourceLaterIsUndoneAgain(t *testing.T) {
	s := newStage(t)
	app := heldUpgrade(s, 1, s.Slots(1), stage.NeverReady())
	guard := app.Guard(stage.RecreatingHolders, quickVerify())
	guard.AwaitHistory(v1alpha1.OutcomeUndone)
	app.AwaitPodOf("v2", stage.Unschedulable)

	// As when the old pod is evicted, and the scheduler takes the waiting pod before its replacement.
	s.MustKubectl("scale replicaset " + ownerOf(app.AwaitPodOf("", stage.Ready)) + " --replicas=0")

	guard.AwaitHistory(v1alpha1.OutcomeUndone, v1alpha1.OutcomeUndone)
	app.AwaitPodOf("", stage.Ready)
}

func TestPodThatWouldNotFitAnywayIsNotHeldUp(t *testing.T) {
	s := newStage(t)
	app := heldUpgrade(s, 1, nil, stage.TooLarge())

	expectRefusal(s, app.Guard(stage.RecreatingHolders), v1alpha1.FindingFailingRevision, v1alpha1.VetoNewRevisionBroken, "cannot be scheduled")
}

func TestQuotaThatWouldNotSufficeAnyway(t *testing.T) {
	s := newStage(t)
	quota(s, corev1.ResourceRequestsMemory, "100Mi")
	app := heldUpgrade(s, 1, templates{requesting(corev1.ResourceMemory, "64Mi")}, requesting(corev1.ResourceMemory, "101Mi"))

	finding := app.Guard(stage.RecreatingHolders).AwaitFinding(v1alpha1.FindingHeldResource, v1alpha1.VetoNoWayBack, v1alpha1.VetoCannotRelease)

	s.Expect(finding.Message).To(And(ContainSubstring("has no room for it in requests.memory"), Not(ContainSubstring("To approve"))))
	s.ExpectNoChanges()
}

func TestHeldResourceUnderABudgetOrAPause(t *testing.T) {
	s := newStage(t)
	app := heldUpgrade(s, 1, hostPort(s, 18092))
	s.Budget("app", "app", 0)
	app.Edit(func(spec *appsv1.DeploymentSpec) { spec.Paused = true })

	app.Guard(stage.RecreatingHolders).AwaitFinding(v1alpha1.FindingHeldResource, v1alpha1.VetoDisruptionBudget, v1alpha1.VetoWorkloadPaused)
	s.ExpectNoChanges()
}
