package scenarios

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func TestDaemonSetSurgePodIsBlockedByItsPredecessorsPort(t *testing.T) {
	s := newStage(t)
	s.AddNode("0", nil)
	port := container(func(c *corev1.Container) { c.Ports = []corev1.ContainerPort{{ContainerPort: 9100, HostPort: 9100}} })
	app := s.DaemonSet(1, appsv1.RollingUpdateDaemonSet{MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0))}, s.OnOwnNodes(), port)
	app.Apply(s.OnOwnNodes(), port, stage.Release("v2"))

	expectExplained(s, app.Guard().AwaitCause(v1alpha1.FindingHeldResource, "HeldByOldPod", "host port 9100/TCP", "maxSurge to 0 and maxUnavailable to 1"))
	s.MustKubectl(`patch daemonset app --patch={"spec":{"updateStrategy":{"rollingUpdate":{"maxSurge":0,"maxUnavailable":1}}}}`)
	app.AwaitRolledOut(1)
}

func TestDaemonSetWhoseMaxUnavailableIsUsedUpByADeadNode(t *testing.T) {
	s := newStage(t)
	s.AddNode("0", nil)
	dead := s.AddNode("1", nil)
	// Like most node agents it tolerates everything, so the dead node keeps its place.
	anywhere := templates{s.OnOwnNodes(), func(spec *corev1.PodSpec) {
		spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}}
	app := s.DaemonSet(2, appsv1.RollingUpdateDaemonSet{}, anywhere...)
	dead.Stop()
	s.Eventually(s.MustKubectl).WithArguments("get daemonset app --output=jsonpath={.status.numberReady}").Should(Equal("1"))
	guard := app.Guard()
	s.Consistently(guard.Status).Should(HaveField("Findings", BeEmpty()), "with no rollout, a dead node is not the DaemonSet's problem")

	app.Apply(append(anywhere, stage.Release("v2"))...)

	expectExplained(s, guard.AwaitCause(v1alpha1.FindingNoProgress, "NodeNotReady", dead.Name, "maxUnavailable"))
	s.MustKubectl("delete node " + dead.Name)
	app.AwaitRolledOut(1)
}

func TestDaemonSetIsExplainedThroughABadReleaseAndItsRollback(t *testing.T) {
	s := newStage(t)
	s.AddNode("0", nil)
	s.AddNode("1", nil)
	app := s.DaemonSet(2, appsv1.RollingUpdateDaemonSet{}, s.OnOwnNodes())
	guard := app.Guard()
	app.Apply(s.OnOwnNodes(), stage.MissingSecretVariable())
	expectExplained(s, guard.AwaitCause(v1alpha1.FindingFailingRevision, "MissingSecret"))
	s.Expect(s.MustPlugin("explain ds/app")).To(And(ContainSubstring("env[PASSWORD]"), ContainSubstring("Next: Create Secret missing")))

	s.MustKubectl("rollout undo daemonset app")
	guard.AwaitCondition(v1alpha1.ConditionStuck, metav1.ConditionFalse, v1alpha1.ReasonHealthy)

	denied := guard.Get()
	denied.Spec.SplitBrain.Action = v1alpha1.ActionFence
	s.Expect(s.Cluster.Client.Update(t.Context(), denied)).To(MatchError(ContainSubstring("only reported on")))
}

func TestNamespaceLabelDoesNotEnrolADaemonSet(t *testing.T) {
	s := newStage(t)
	s.DaemonSet(0, appsv1.RollingUpdateDaemonSet{}, s.OnOwnNodes())
	s.Deployment(0)
	s.MustKubectl("label namespace " + s.Namespace + " " + v1alpha1.LabelEnabled + "=true")
	s.AwaitGuard("deployment-app")
	s.Consistently(s.MustKubectl).WithArguments("get rolloutguards --output=name").ShouldNot(ContainSubstring("daemonset"))

	s.MustKubectl("label daemonset app " + v1alpha1.LabelEnabled + "=true")
	s.AwaitGuard("daemonset-app").AwaitCondition(v1alpha1.ConditionStuck, metav1.ConditionFalse, v1alpha1.ReasonHealthy)
}
