package scenarios

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// These rollouts stall although no pod fails.

func TestPodThatAdmissionRefuses(t *testing.T) {
	t.Parallel()
	const probe = "run probe --image=none"
	refusers := map[v1alpha1.CauseReason]func(*stage.Stage) (names string){
		"PodSecurity": func(s *stage.Stage) string {
			s.MustKubectl("label namespace " + s.Namespace + " pod-security.kubernetes.io/enforce=restricted")
			return "level restricted"
		},
		"AdmissionPolicy": func(s *stage.Stage) string {
			s.Policy(stage.Rule(admissionv1.Create, "", "pods"), "false", probe)
			return "ValidatingAdmissionPolicy " + s.Namespace
		},
		"QuotaExceeded": func(s *stage.Stage) string { s.PodQuota("0"); return "ResourceQuota team" },
		"WebhookUnavailable": func(s *stage.Stage) string {
			hook := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}, Webhooks: []admissionv1.ValidatingWebhook{{
				Name: "down.fixtures.invalid", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
				ClientConfig:      admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: s.Namespace, Name: "gone"}},
				Rules:             []admissionv1.RuleWithOperations{stage.Rule(admissionv1.Create, "", "pods")},
				NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.Namespace}},
			}}}
			s.Create(hook)
			s.DeleteAtEnd(hook)
			return "webhook down.fixtures.invalid"
		},
	}
	for reason, refuse := range slice.Third(refusers) {
		t.Run(string(reason), func(t *testing.T) {
			s := newStage(t)
			names := refuse(s)
			s.Eventually(func() error { _, err := s.Kubectl("", strings.Fields(probe+" --dry-run=server")...); return err }).ShouldNot(Succeed())
			// A Deployment says so in a condition, and a StatefulSet only in an Event.
			for _, guard := range []stage.Guard{s.Deployment(1).Guard(), s.StatefulSet(1).Guard()} {
				expectExplained(s, guard.AwaitCause(v1alpha1.FindingPodRefused, reason, names))
				guard.ExpectQuiet()
			}
		})
	}
}

func TestPodThatTheKubeletRefuses(t *testing.T) {
	t.Parallel()
	unsafe := func(spec *corev1.PodSpec) {
		spec.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{{Name: "net.core.somaxconn", Value: "1024"}}}
	}
	for kind, create := range map[string]func(*stage.Stage) stage.Guard{
		"Deployment":  func(s *stage.Stage) stage.Guard { return s.Deployment(1, unsafe).Guard() },
		"StatefulSet": func(s *stage.Stage) stage.Guard { return s.StatefulSet(1, stage.Running(unsafe)).Guard() },
	} {
		t.Run(kind, func(t *testing.T) {
			s := newStage(t)
			guard := create(s)
			expectExplained(s, guard.AwaitCause(v1alpha1.FindingPodRefused, "KubeletRejected", "SysctlForbidden", "net.core.somaxconn"))
			guard.ExpectQuiet()
		})
	}
}

func TestPodThatAFinalizerKeeps(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1).AwaitRolledOut()
	pod := s.AwaitPod("zk-0", stage.Ready)
	s.Edit(pod, func() { pod.Finalizers = []string{"fixtures.invalid/drain"} })
	zk.Apply(stage.Release("v2"))

	finding := zk.Guard().AwaitCause(v1alpha1.FindingStuckTerminating, "Finalizer", "zk-0", "fixtures.invalid/drain")
	expectExplained(s, finding)
	s.RunAdvice(finding.Message)
	zk.AwaitRolledOut()
}

func TestScaleDownBehindUnreadySurplusPods(t *testing.T) {
	s := newStage(t)
	zk := obedient(s, 3)
	surplus := crash(s, "zk-1", "zk-2")
	for _, pod := range surplus {
		s.Order(pod.Name, "unready")
		s.AwaitPod(pod.Name, stage.RunningUnready)
	}
	zk.Edit(func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32(1)) })
	s.ExpectKept(surplus...)

	finding := zk.Guard().AwaitCause(v1alpha1.FindingLeftoverPod, "SurplusPod", "surplus pod zk-2")
	expectExplained(s, finding)
	s.RunAdvice(finding.Message)
	zk.AwaitRolledOut()
}

func TestSurplusPodThatHoldsTheQuotaOfALowerOne(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(2).AwaitRolledOut()
	s.PodQuota("1")
	s.MustKubectl("delete pod zk-0")
	zk.Edit(func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32(1)) })
	s.ExpectKept(s.AwaitPod("zk-1", stage.Ready))

	finding := zk.Guard().AwaitCause(v1alpha1.FindingLeftoverPod, "SurplusPod", "zk-1 holds the quota that missing pod zk-0 needs")
	s.RunAdvice(finding.Message)
	zk.AwaitRolledOut()
}

func TestRecreateStrategyBehindAnEndedPod(t *testing.T) {
	s := newStage(t)
	app, ended := s.EndedPodAndRecreate()
	guard := app.Guard()
	app.Apply(stage.Release("v2"))

	if s.Cluster.Version.Minor() >= 37 { // There Kubernetes gets past it by itself.
		app.AwaitRolledOut()
		guard.AwaitCondition(v1alpha1.ConditionStuck, metav1.ConditionFalse, v1alpha1.ReasonHealthy)
		return
	}
	finding := guard.AwaitCause(v1alpha1.FindingLeftoverPod, "EndedPod", ended.Name)
	s.RunAdvice(finding.Message)
	app.AwaitRolledOut()
}

func TestLockThatLostItsOwnerInARestore(t *testing.T) {
	s := newStage(t)
	s.LetOperatorsLead()
	s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta(stage.LockName)})
	// These pods are Ready while they wait, so the Deployment looks healthy.
	app := s.Deployment(1, forLife(stage.Args("--waiting=ready"))...).AwaitRolledOut()
	s.Consistently(s.Terms).Should(BeEmpty())

	guard := app.Guard()
	finding := guard.AwaitCause(v1alpha1.FindingOrphanedLock, "LockWithoutOwner", "ConfigMap "+stage.LockName)
	s.RunAdvice(finding.Message)
	s.AwaitLeader("v1")
	guard.AwaitCondition(v1alpha1.ConditionStuck, metav1.ConditionFalse, v1alpha1.ReasonHealthy)
}

func TestTemplateThatChangesOnEverySync(t *testing.T) {
	t.Parallel()
	for target, create := range slice.Third(map[string]func(*stage.Stage) stage.Guard{
		"deployment/app": func(s *stage.Stage) stage.Guard {
			return s.Deployment(1, stage.Args("--ready-after=1m")).Guard(stage.StuckAfter("30s"))
		},
		"statefulset/zk": func(s *stage.Stage) stage.Guard {
			return s.StatefulSet(2, stage.Running(stage.Args("--ready-after=1m"))).Guard(stage.StuckAfter("30s"))
		},
	}) {
		t.Run(target, func(t *testing.T) {
			s := newStage(t)
			guard := create(s)
			s.Eventually(func() []v1alpha1.Finding {
				s.MustKubectl(fmt.Sprintf(`patch %s --patch={"spec":{"template":{"metadata":{"annotations":{"synced-at":"%d"}}}}}`, target, time.Now().UnixNano()))
				return guard.Status().Findings
			}).WithPolling(2 * time.Second).Should(ContainElement(HaveField("Type", v1alpha1.FindingTemplateChurn)))
			guard.AwaitCause(v1alpha1.FindingTemplateChurn, "FieldKeepsChanging", "metadata.annotations.synced-at")
		})
	}
}

func TestOneSickPodOfARolledOutDeploymentIsNoProgress(t *testing.T) {
	s := newStage(t)
	s.LetMembersSeeEachOther()
	app := s.Deployment(2, stage.Args("--obey")).AwaitRolledOut()
	sick := crash(s, app.AwaitPodOf("", stage.Ready).Name)[0]
	expectExplained(s, app.Guard().AwaitCause(v1alpha1.FindingNoProgress, "ContainerCrashed", sick.Name, "crashing, as ordered"))
}

func TestHealthyWorkRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	// Each takes longer than stuckAfter, which must be long enough to start a pod on a busy machine.
	patient := stage.StuckAfter("25s")
	slow := stage.Args("--ready-after=35s")
	for name, play := range slice.Third(map[string]func(*stage.Stage) (guard stage.Guard, finish func()){
		"a slow but steady rollout": func(s *stage.Stage) (stage.Guard, func()) {
			zk := s.StatefulSet(2, stage.Parallel, stage.Running(slow)).AwaitRolledOut()
			return zk.Guard(patient), func() { zk.Apply(slow, stage.Release("v2")); zk.AwaitRolledOut() }
		},
		"a long startup probe": func(s *stage.Stage) (stage.Guard, func()) {
			app := s.Deployment(1).AwaitRolledOut()
			probed := container(func(c *corev1.Container) { c.StartupProbe = stage.Probe("/ready", 120) })
			return app.Guard(patient), func() { app.Apply(stage.Args("--ready-after=50s"), probed); app.AwaitRolledOut() }
		},
		"minReadySeconds": func(s *stage.Stage) (stage.Guard, func()) {
			app := s.Deployment(1).AwaitRolledOut()
			return app.Guard(patient), func() {
				app.Edit(func(spec *appsv1.DeploymentSpec) {
					spec.MinReadySeconds, spec.Template = 40, stage.PodTemplate("app", templates{stage.Release("v2")})
				})
				app.AwaitRolledOut()
			}
		},
		"a long graceful shutdown": func(s *stage.Stage) (stage.Guard, func()) {
			lingers := stage.GracePeriod(40)
			zk := s.StatefulSet(1, stage.Running(lingers, stage.Args("--ignore-sigterm"))).AwaitRolledOut()
			return zk.Guard(patient), func() { zk.Apply(); zk.AwaitRolledOut() }
		},
		"a scale-up that waits a moment for a node": func(s *stage.Stage) (stage.Guard, func()) {
			app := s.Deployment(1, s.Slots(1)...).AwaitRolledOut()
			return app.Guard(patient), func() {
				s.MustKubectl("scale deployment app --replicas=2")
				app.AwaitPodOf("", stage.Unschedulable)
				s.AddNode("new", nil)
				app.AwaitRolledOut()
			}
		},
		"a partition": func(s *stage.Stage) (stage.Guard, func()) {
			zk := s.StatefulSet(2, stage.Partition(2)).AwaitRolledOut()
			return zk.Guard(), func() { zk.Apply(stage.Release("v2")) }
		},
		"OnDelete": func(s *stage.Stage) (stage.Guard, func()) {
			zk := s.StatefulSet(1, stage.Strategy(appsv1.OnDeleteStatefulSetStrategyType)).AwaitRolledOut()
			return zk.Guard(), func() { zk.Apply(stage.Release("v2")) }
		},
		"a paused Deployment": func(s *stage.Stage) (stage.Guard, func()) {
			app := s.Deployment(1).AwaitRolledOut()
			app.Edit(func(spec *appsv1.DeploymentSpec) { spec.Paused = true })
			return app.Guard(), func() {
				app.Apply(stage.Release("v2"))
				s.Expect(s.MustPlugin("explain deployment/app")).To(HaveSuffix("Resume the paused Deployment when it should go on"))
			}
		},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			guard, finish := play(s)
			guard.Status()
			finish()
			s.Eventually(guard.Status).Should(HaveField("ShortOfSpec", BeNil()))
			s.Expect(s.Scan("", "")).To(BeEmpty())
			s.Expect(s.Events("RolloutGuard", guard.Name)()).To(BeEmpty(), "each finding leaves an Event")
		})
	}
}
