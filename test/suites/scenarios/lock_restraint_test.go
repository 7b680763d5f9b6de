package scenarios

import (
	"strconv"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// expectNotTheLock checks that the guardian blames the new revision, and leaves the old pod.
func expectNotTheLock(s *stage.Stage, app stage.Deployment, old *corev1.Pod, veto v1alpha1.VetoReason, options ...stage.GuardOption) {
	s.T.Helper()
	guard := app.Guard(append(options, stage.UnreadyAfter("2s"))...)
	expectRefusal(s, guard, v1alpha1.FindingFailingRevision, veto, "the latest template")
	s.ExpectKept(old)
}

func TestNewOperatorThatFailsBeforeTheLock(t *testing.T) {
	t.Parallel()
	for name, tc := range slice.Third(map[string]struct {
		v2    stage.Template
		state stage.PodState
	}{
		"cannot be pulled":    {stage.BadImage(), stage.CannotPull},
		"fails its init step": {stage.Init("--exit=1"), stage.CrashLooping},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			upgrade := s.StuckUpgrade(1, forLife(), tc.v2)
			upgrade.AwaitPodOf("v2", tc.state)

			expectNotTheLock(s, upgrade.Deployment, upgrade.Old, v1alpha1.VetoNewRevisionBroken, stage.NamingLock(v1alpha1.LockConfigMap))
		})
	}
}

func TestOldStandbysAreReady(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(2, onLease(stage.Args("--waiting=ready")), stage.Args("--waiting=live"))
	s.Eventually(upgrade.Get).Should(HaveField("Status.ReadyReplicas", BeEquivalentTo(2)))

	expectNotTheLock(s, upgrade.Deployment, upgrade.Old, v1alpha1.VetoSameRevision, stage.NamingLock(v1alpha1.LockLease))
}

func TestHolderWasReadyWellBeforeItLed(t *testing.T) {
	s := newStage(t)
	s.Create(lease(s.Namespace, "a-predecessor")) // The operator is Ready while it waits this out.
	upgrade := s.StuckUpgrade(1, onLease(stage.Args("--waiting=ready")), stage.Args("--waiting=live"))

	expectNotTheLock(s, upgrade.Deployment, upgrade.Old, v1alpha1.VetoSameRevision)
}

func lease(namespace, holder string) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: stage.LockName},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(15))},
	}
}

func TestOrdinaryBadReleaseOfAnOperatorWithALease(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, onLease(stage.Args("--waiting=ready")), stage.Args("--waiting=live", "--leading=live"))

	expectRefusal(s, upgrade.Guard(), v1alpha1.FindingLeaderLock, v1alpha1.VetoLockWaitUnproven, "may be an ordinary bad release")
	s.ExpectKept(upgrade.Old)
}

func TestWaiterThatExitsByItselfNeedsApproval(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife(), stage.Args("--give-up=6s"))
	upgrade.AwaitPodOf("v2", stage.Restarted)
	guard := upgrade.Guard()

	finding := expectRefusal(s, guard, v1alpha1.FindingLeaderLock, v1alpha1.VetoLockWaitUnproven, "leaderLock.lockRef")
	s.Expect(finding.Message).To(ContainSubstring("maxUnavailable to 100%"))

	s.MustKubectl(stage.ApprovalCommand(finding))
	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
}

func TestTwoHostNetworkPodsWithOneIdentity(t *testing.T) {
	s := newStage(t)
	s.LetOperatorsLead()
	onHost := func(port int32) stage.Template {
		return func(spec *corev1.PodSpec) {
			spec.HostNetwork = true
			spec.Containers[0].ReadinessProbe.HTTPGet.Port = intstr.FromInt32(port)
			stage.Args("--port=" + strconv.Itoa(int(port)))(spec)
		}
	}
	app := s.Deployment(1, onLease(onHost(18080))...)
	upgrade := app.UpgradeUntilStuck(onLease(onHost(18081), stage.OnNode(s.AwaitLeader("v1").Spec.NodeName)))

	expectRefusal(s, app.Guard(stage.NamingLock(v1alpha1.LockLease)), v1alpha1.FindingLeaderLock, v1alpha1.VetoAmbiguousHolder, "fits more than one pod")
	s.ExpectKept(upgrade.Old)
}

// badRelease returns a Deployment that has no lock, with an old pod that works and a new one that does not.
func badRelease(s *stage.Stage) (app stage.Deployment, old *corev1.Pod) {
	s.T.Helper()
	app = s.Deployment(1).AwaitRolledOut()
	old = app.AwaitPodOf("", stage.Ready)
	app.Apply(stage.Release("v2"), stage.NeverReady())
	app.AwaitPodOf("v2", stage.RunningUnready)
	return app, old
}

func TestLockInAnotherNamespaceThatNamesOurPod(t *testing.T) {
	s := newStage(t)
	app, old := badRelease(s)
	elsewhere := stage.New(t, s.Cluster)
	s.Create(lease(elsewhere.Namespace, old.Name))
	elsewhere.MustKubectl("create role electors --verb=get,update --resource=leases")
	elsewhere.MustKubectl("create rolebinding electors --role=electors --serviceaccount=" + s.Namespace + ":default")

	expectNotTheLock(s, app, old, v1alpha1.VetoSameRevision)

	guard := s.AwaitGuard("app")
	guard.Edit(func(spec *v1alpha1.RolloutGuardSpec) {
		spec.LeaderLock.LockRef = &v1alpha1.LockReference{Kind: v1alpha1.LockLease, Namespace: elsewhere.Namespace, Name: stage.LockName}
	})
	finding := expectRefusal(s, guard, v1alpha1.FindingLeaderLock, v1alpha1.VetoLockWaitUnproven, "in another namespace")

	// Even an approved Recreate only reads it.
	guard.Edit(stage.VerifyTimeout("1s"))
	guard.Approve(finding.ID)
	guard.AwaitStep(v1alpha1.StepUndoVerify)
	s.Expect(s.Read(lease(elsewhere.Namespace, ""))()).To(Succeed())
	s.Expect(elsewhere.Changes()).To(BeEmpty())
}

func TestConfigMapsThatAreNotOurLock(t *testing.T) {
	s := newStage(t)
	app, old := badRelease(s)
	s.StatefulSet(1)
	bystander := s.AwaitPod("zk-0", stage.Ready)
	ownedBy := func(name, podName string, owner *corev1.Pod) *corev1.ConfigMap {
		configMap := &corev1.ConfigMap{ObjectMeta: s.Meta(name)}
		configMap.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: podName, UID: owner.UID}}
		return configMap
	}
	withData := ownedBy("scratch", old.Name, old)
	withData.Data = map[string]string{"cache": "warm"}
	garbled := &corev1.ConfigMap{ObjectMeta: s.Meta("garbled")}
	garbled.Annotations = map[string]string{"control-plane.alpha.kubernetes.io/leader": `{"holderIdentity": "` + old.Name + `", "renewTime": 7`}
	s.Create(ownedBy(stage.LockName, bystander.Name, bystander), withData, garbled)

	expectNotTheLock(s, app, old, v1alpha1.VetoSameRevision)

	s.AwaitGuard("app").Edit(stage.NamingLock(v1alpha1.LockConfigMap))
	expectRefusal(s, s.AwaitGuard("app"), v1alpha1.FindingFailingRevision, v1alpha1.VetoSameRevision, "the latest template")
	s.ExpectKept(old, bystander)
}

// The guardian may not delete an annotated ConfigMap, which can hold data too.
func TestAnnotatedLockThatNoWaiterWouldOutlast(t *testing.T) {
	s := newStage(t)
	app := s.Deployment(1).AwaitRolledOut()
	old := app.AwaitPodOf("", stage.Ready)
	lock := &corev1.ConfigMap{ObjectMeta: s.Meta(stage.LockName)}
	lock.Annotations = map[string]string{"control-plane.alpha.kubernetes.io/leader": `{"holderIdentity":"` + old.Name +
		`_0b1f5c1e-8a52-4c0c-9d0e-3f4a5b6c7d8e","leaseDurationSeconds":15,"acquireTime":"2020-01-01T00:00:00Z","renewTime":"2020-01-01T00:00:00Z"}`}
	s.Create(lock)
	app.Apply(stage.Release("v2"), stage.NeverReady(), stage.Args("--exit=1", "--after=2s"))
	app.AwaitPodOf("v2", stage.Restarted)

	expectRefusal(s, app.Guard(stage.NamingLock(v1alpha1.LockConfigMap)), v1alpha1.FindingLeaderLock, v1alpha1.VetoCannotRelease, "nobody would lead")
}

func TestVetoesOfARecreate(t *testing.T) {
	t.Parallel()
	for veto, tc := range slice.Third(map[v1alpha1.VetoReason]struct {
		impose func(*stage.Stage, stage.Upgrade) (lift func())
		advice string
	}{
		v1alpha1.VetoDisruptionBudget: {func(s *stage.Stage, _ stage.Upgrade) func() {
			budget := s.Budget("app", "app", 0)
			return func() { s.Edit(budget, func() { budget.Spec.MaxUnavailable = new(intstr.FromInt32(1)) }) }
		}, "Let it allow one disruption"},
		v1alpha1.VetoWorkloadPaused: {func(s *stage.Stage, upgrade stage.Upgrade) func() {
			upgrade.Edit(func(spec *appsv1.DeploymentSpec) { spec.Paused = true })
			return func() { s.RunAdvice(s.AwaitGuard("app").Status().Findings[0].Message) }
		}, "kubectl rollout resume"},
		v1alpha1.VetoLastWebhookBackend: {func(s *stage.Stage, _ stage.Upgrade) func() {
			webhook := ownWebhook(s)
			return func() {
				s.Edit(webhook, func() { webhook.Webhooks[0].NamespaceSelector.MatchLabels[corev1.LabelMetadataName] = "another" })
			}
		}, "last Ready backend of webhook pods.fixtures.invalid"},
	}) {
		t.Run(string(veto), func(t *testing.T) {
			s := newStage(t)
			upgrade := s.StuckUpgrade(1, forLife())
			lift := tc.impose(s, upgrade)
			guard := upgrade.Guard()

			guard.Approve(guard.AwaitFinding(v1alpha1.FindingLeaderLock, veto).ID)
			expectRefusal(s, guard, v1alpha1.FindingLeaderLock, veto, tc.advice)

			lift()
			guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
		})
	}
}

// ownWebhook makes the app the backend of a webhook on its own pods. The Service is headless, so
// the API server has no address to call.
func ownWebhook(s *stage.Stage) *admissionv1.ValidatingWebhookConfiguration {
	webhook := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}, Webhooks: []admissionv1.ValidatingWebhook{{
		Name:                    "pods.fixtures.invalid",
		ClientConfig:            admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: s.Namespace, Name: "webhook"}},
		NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.Namespace}},
		SideEffects:             new(admissionv1.SideEffectClassNone),
		AdmissionReviewVersions: []string{"v1"},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}},
	}}}
	service := corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{"app": "app"}}
	s.Create(&corev1.Service{ObjectMeta: s.Meta("webhook"), Spec: service}, webhook)
	s.DeleteAtEnd(webhook)
	return webhook
}

func TestWebhookWhoseURLMayLeadToTheHolder(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife())
	webhook := ownWebhook(s)
	s.Edit(webhook, func() {
		webhook.Webhooks[0].ClientConfig = admissionv1.WebhookClientConfig{URL: new("https://webhook.invalid")}
	})

	expectRefusal(s, upgrade.Guard(), v1alpha1.FindingLeaderLock, v1alpha1.VetoLastWebhookBackend, "called by a URL")

	s.Delete(webhook)
	s.AwaitLeader("v2")
}

func TestHolderOnAnUnreachableNode(t *testing.T) {
	s := newStage(t)
	lost, other := s.AddNode("lost", nil), s.AddNode("other", nil)
	upgrade := s.StuckUpgrade(1, forLife(s.OnOwnNodes(), stage.OnNode(lost.Name)), stage.OnNode(other.Name))
	guard := upgrade.Guard(stage.Suspended(true))

	lost.Stop()
	guard.AwaitFinding(v1alpha1.FindingLeaderLock, v1alpha1.VetoNodeUnreachable, v1alpha1.VetoSuspended)
	guard.Edit(stage.Suspended(false))

	expectRefusal(s, guard, v1alpha1.FindingLeaderLock, v1alpha1.VetoNodeUnreachable, "may still be running")
}

func TestSuccessorThatItsServiceWouldNotReach(t *testing.T) {
	s := newStage(t)
	port := func(name string) stage.Template {
		return container(func(c *corev1.Container) { c.Ports = []corev1.ContainerPort{{Name: name, ContainerPort: 9000}} })
	}
	upgrade := s.StuckUpgrade(1, forLife(port("http")), port("web"))
	s.MustKubectl("expose deployment app --name=front --port=80 --target-port=http")
	guard := upgrade.Guard()

	expectRefusal(s, guard, v1alpha1.FindingLeaderLock, v1alpha1.VetoStillServing, "does not declare port http")

	s.MustKubectl(`patch service front --patch={"spec":{"ports":[{"port":80,"targetPort":9000}]}}`)
	s.AwaitLeader("v2")
}
