package scenarios

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// These scenarios are about pods that are busy, and that nothing interrupts with no guard.

func initializing(pod *corev1.Pod) bool {
	return len(pod.Status.InitContainerStatuses) > 0 && pod.Status.InitContainerStatuses[0].State.Running != nil
}

// longBudget is a startup budget, in seconds, that outlasts any wait of a test but needs no approval of its own.
const longBudget = 340

func startupProbe(seconds int32) stage.Template {
	return container(func(c *corev1.Container) {
		c.StartupProbe = stage.Probe("/ready", seconds)
		c.StartupProbe.TimeoutSeconds = 1
	})
}

func TestStalePodInTheMiddleOfAMigration(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1).AwaitRolledOut()
	zk.Apply(stage.Init("--exit=0", "--after=1h"))
	migrating := s.AwaitPod("zk-0", initializing)
	zk.Apply(stage.Release("v3"))
	s.ExpectKept(migrating)
	guard := zk.Guard(stage.Proactive, stage.UnreadyAfter("2s"))

	finding := expectRefusal(s, guard, v1alpha1.FindingStaleRevision, v1alpha1.VetoMayBeRecovering, "in the middle of a migration")

	guard.Approve(finding.ID)
	zk.AwaitRolledOut()
}

func TestSuccessorThatMigratesForLongerThanVerifyTimeout(t *testing.T) {
	s := newStage(t)
	upgrade := s.HeldUpgrade(s.Slots(1), stage.Unschedulable, stage.Init("--exit=0", "--after=30s"))
	guard := upgrade.Guard(stage.Proactive, quickVerify())

	guard.Approve(expectRefusal(s, guard, v1alpha1.FindingHeldResource, v1alpha1.VetoUntriedRevision, "Init container init").ID)

	migrating := upgrade.AwaitPodOf("v2", initializing)
	s.Expect(guard.AwaitCondition(v1alpha1.ConditionNeedsAttention, metav1.ConditionTrue, v1alpha1.ReasonRemedyFailed)).To(ContainSubstring("does not interrupt"))
	guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	s.Expect(upgrade.AwaitPodOf("v2", stage.Ready).UID).To(Equal(migrating.UID))
}

func TestSurplusMembersWithinTheirStartupProbes(t *testing.T) {
	s := newStage(t)
	s.LetMembersSeeEachOther()
	zk := s.StatefulSet(3, stage.Running(stage.Args("--obey"), startupProbe(3600))).AwaitRolledOut()
	restarting := func(pod *corev1.Pod) bool { return stage.RunningUnready(pod) && stage.Restarted(pod) }
	var surplus []*corev1.Pod
	for _, name := range []string{"zk-1", "zk-2"} {
		s.Order(name, "crash")
		s.AwaitPod(name, stage.Restarted)
		s.Order(name, "unready")
		surplus = append(surplus, s.AwaitPod(name, restarting))
	}
	zk.Edit(func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32(1)) })
	s.ExpectKept(surplus...)

	expectRefusal(s, zk.Guard(stage.Proactive), v1alpha1.FindingLeftoverPod, v1alpha1.VetoMayBeRecovering, "startup probe's budget")
}

func TestWaiterWithinItsStartupProbe(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife(startupProbe(longBudget)))

	expectRefusal(s, upgrade.Guard(), v1alpha1.FindingLeaderLock, v1alpha1.VetoMayBeRecovering, upgrade.Waiter.Name+" is still within")
}

// Nothing is at stake in these, so nothing holds the fix back.
func TestFirstInstallThatNeverWorked(t *testing.T) {
	t.Parallel()
	proxyFirst := func(spec *corev1.PodSpec) {
		stage.Sidecar()(spec)
		spec.Containers[0].Name, spec.Containers[1].Name, spec.Containers[1].ReadinessProbe = "server", "gateway", nil
		slices.Reverse(spec.Containers)
	}
	for name, tc := range map[string]struct {
		first   templates
		state   stage.PodState
		budget  bool
		removal string
	}{
		"behind a proxy with no probe": {templates{stage.Crashing(), proxyFirst}, stage.CrashLooping, false, "evict zk-0"},
		"never Ready":                  {templates{stage.NeverReady()}, stage.RunningUnready, false, "evict zk-0"},
		"under a budget":               {templates{stage.Crashing()}, stage.CrashLooping, true, "delete zk-0"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			zk := s.StatefulSet(1, stage.Running(tc.first...), withClaims(s, 1))
			if tc.budget {
				s.Budget("zk", "zk", 1)
			}
			broken := s.AwaitPod("zk-0", tc.state)
			zk.Apply(stage.Release("fixed"))
			s.ExpectKept(broken)

			zk.Guard(stage.Proactive, stage.UnreadyAfter("2s"))

			zk.AwaitRolledOut()
			s.ExpectChanges(tc.removal)
		})
	}
}

// That a first install never worked is an inference, and the default policy acts on none.
func TestFirstInstallUnderStandardEvidence(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1, stage.Running(stage.NeverReady()))
	s.AwaitPod("zk-0", stage.RunningUnready)
	zk.Apply(stage.Release("fixed"))

	expectRefusal(s, zk.Guard(stage.UnreadyAfter("2s")), v1alpha1.FindingStaleRevision, v1alpha1.VetoMayBeRecovering, "may be recovering")
}

func TestStalePodThatSomebodyIsDebugging(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1, stage.Running(stage.Crashing()))
	broken := s.AwaitPod("zk-0", stage.CrashLooping)
	// That is what kubectl debug sends. Its flags differ between versions.
	patch := `{"spec":{"ephemeralContainers":[{"name":"repair","image":"` + broken.Spec.Containers[0].Image + `"}]}}`
	s.Expect(s.Cluster.Client.SubResource("ephemeralcontainers").
		Patch(t.Context(), broken.DeepCopy(), client.RawPatch(types.StrategicMergePatchType, []byte(patch)))).To(Succeed())
	zk.Apply(stage.Release("fixed"))
	s.ExpectKept(broken)

	expectRefusal(s, zk.Guard(), v1alpha1.FindingStaleRevision, v1alpha1.VetoMayBeRecovering, "Ephemeral container repair")
}

func TestStalePodWithinItsLivenessDelay(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1).AwaitRolledOut()
	zk.Apply(stage.NeverReady(), container(func(c *corev1.Container) {
		c.LivenessProbe = stage.Probe("/ready", 3)
		c.LivenessProbe.InitialDelaySeconds = 3600
	}))
	starting := s.AwaitPod("zk-0", stage.RunningUnready)
	zk.Apply(stage.Release("v3"))
	s.ExpectKept(starting)

	expectRefusal(s, zk.Guard(stage.Proactive, stage.UnreadyAfter("1s")), v1alpha1.FindingStaleRevision, v1alpha1.VetoMayBeRecovering, "its probes allow")
	s.ExpectKept(starting)
}

func TestSuccessorWhoseStartupProbeWouldDelayAnUndo(t *testing.T) {
	s := newStage(t)
	upgrade := s.HeldUpgrade(s.Slots(1), stage.Unschedulable, startupProbe(1800))
	guard := upgrade.Guard(stage.Proactive)

	expectRefusal(s, guard, v1alpha1.FindingHeldResource, v1alpha1.VetoUntriedRevision, "nothing serves for that long")

	guard.Edit(func(spec *v1alpha1.RolloutGuardSpec) { spec.VerifyTimeout = "1h" })
	upgrade.AwaitRolledOut()
}

func TestMemberWhoseClaimAToolboxUses(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1, stage.Running(stage.Crashing()), withClaims(s, 1))
	broken := s.AwaitPod("zk-0", stage.CrashLooping)
	claim := stage.Volume("data", corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data-zk-0"}})
	toolbox := s.Deployment(1, claim, func(spec *corev1.PodSpec) {
		spec.NodeName, spec.Containers[0].VolumeMounts = broken.Spec.NodeName, []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	}).AwaitRolledOut()
	zk.Apply(stage.Release("fixed"))
	s.ExpectKept(broken)

	expectRefusal(s, zk.Guard(stage.Proactive), v1alpha1.FindingStaleRevision, v1alpha1.VetoMayBeRecovering, "data-zk-0")

	toolbox.Edit(func(spec *appsv1.DeploymentSpec) { spec.Replicas = new(int32) })
	zk.AwaitRolledOut()
}
