package scenarios

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// These scenarios are about a Recreate that would leave no pod which works.

func forbidCreatingLeases(s *stage.Stage) {
	role := &rbacv1.Role{ObjectMeta: s.Meta("operators")}
	s.Edit(role, func() { role.Rules[len(role.Rules)-1].Verbs = []string{"get", "update"} })
}

func TestLeaseThatItsProgramMayNotCreate(t *testing.T) {
	t.Parallel()
	successors := map[v1alpha1.Outcome]stage.Template{v1alpha1.OutcomeSucceeded: stage.Args(), v1alpha1.OutcomeUndone: neverReadyLeader()}
	for outcome, v2 := range slice.Third(successors) {
		t.Run(string(outcome), func(t *testing.T) {
			s := newStage(t)
			upgrade := s.StuckUpgrade(1, onLease(stage.Liveness), v2)
			forbidCreatingLeases(s)
			lock := lease(s.Namespace, "")
			s.Expect(s.Read(lock)()).To(Succeed())
			uid := lock.UID

			upgrade.Guard(stage.NamingLock(v1alpha1.LockLease)).AwaitHistory(outcome)

			s.Expect(s.Read(lock)()).To(Succeed())
			s.Expect(lock.UID).To(Equal(uid))
		})
	}
}

func TestHeldPortOnANodeThatTakesNoMorePods(t *testing.T) {
	t.Parallel()
	for name, tc := range slice.Third(map[string]struct{ spoil, mend, advice string }{
		"cordoned":   {"cordon NODE", "uncordon NODE", "is cordoned"},
		"relabelled": {"label node NODE pool-", "label node NODE pool=edge", "does not match the pod's node selector"},
		"tainted":    {"taint node NODE leaving=yes:NoSchedule", "taint node NODE leaving-", "has the taint leaving=yes:NoSchedule"},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			// A second node has the port taken too, so the scheduler goes on naming the port.
			nodes := []string{s.AddNode("a", nil).Name, s.AddNode("b", nil).Name}
			s.MustKubectl("label node " + strings.Join(nodes, " ") + " pool=edge")
			template := templates{s.OnOwnNodes(), func(spec *corev1.PodSpec) {
				spec.NodeSelector["pool"], spec.Containers[0].Ports = "edge", []corev1.ContainerPort{{ContainerPort: 8080, HostPort: 18093}}
			}}
			s.StatefulSet(1, stage.Running(template...)).AwaitRolledOut()
			app := heldUpgrade(s, 1, template)
			old := app.AwaitPodOf("", stage.Ready)
			s.MustKubectl(strings.ReplaceAll(tc.spoil, "NODE", old.Spec.NodeName))
			guard := app.Guard(stage.RecreatingHolders)

			expectRefusal(s, guard, v1alpha1.FindingHeldResource, v1alpha1.VetoNoWayBack, tc.advice)

			s.MustKubectl(strings.ReplaceAll(tc.mend, "NODE", old.Spec.NodeName))
			app.AwaitRolledOut()
		})
	}
}

func TestLockHolderOnACordonedNodeCanComeBackElsewhere(t *testing.T) {
	s := newStage(t)
	first := s.AddNode("first", nil)
	upgrade := s.StuckUpgrade(1, forLife(s.OnOwnNodes()), neverReadyLeader())
	spec := upgrade.Get().Spec
	s.MustKubectl("cordon " + first.Name)
	guard := upgrade.Guard(quickVerify())
	expectRefusal(s, guard, v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "is cordoned")

	s.AddNode("second", nil)

	guard.AwaitHistory(v1alpha1.OutcomeUndone)
	upgrade.ExpectUndone(spec)
}

func TestOldRevisionNeedsWhatTheUpgradePruned(t *testing.T) {
	t.Parallel()
	settings := corev1.LocalObjectReference{Name: "settings-v1"}
	for name, tc := range slice.Third(map[string]struct {
		create, prune, advice string
		needs                 stage.Template
	}{
		"a ConfigMap": {
			"create configmap settings-v1", "delete configmap settings-v1", "ConfigMap settings-v1 is gone",
			stage.Volume("settings", corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: settings}}),
		},
		"a key": {
			"create configmap settings-v1 --from-literal=old=1", `patch configmap settings-v1 --patch={"data":{"old":null}}`, "key old of ConfigMap settings-v1 is gone",
			stage.Volume("settings", corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
				LocalObjectReference: settings, Items: []corev1.KeyToPath{{Key: "old", Path: "old"}},
			}}),
		},
		"a Secret": {
			"create secret generic settings-v1", "delete secret settings-v1", "needs Secret settings-v1",
			stage.Volume("settings", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: settings.Name}}),
		},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			s.MustKubectl(tc.create)
			s.LetOperatorsLead()
			upgrade := s.Deployment(1, forLife(tc.needs)...).UpgradeUntilStuck(forLife())
			s.MustKubectl(tc.prune)
			guard := upgrade.Guard()

			finding := expectRefusal(s, guard, v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, tc.advice)
			s.Expect(s.AwaitScan(v1alpha1.FindingLeaderLock, "").ByHand).To(HaveEach(MatchRegexp(" (describe|logs) ")))

			guard.Approve(finding.ID)
			s.AwaitLeader("v2")
		})
	}
}

// Argo CD's PruneLast and most operators delete what only the old revision needs as soon as the new pod is Ready.
func TestConfigMapThatGitOpsIsAboutToPrune(t *testing.T) {
	s := newStage(t)
	s.MustKubectl("create configmap settings-v1")
	s.LetOperatorsLead()
	settings := corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "settings-v1"}}}
	upgrade := s.Deployment(1, forLife(stage.Volume("settings", settings))...).UpgradeUntilStuck(forLife())
	s.MustKubectl("annotate deployment " + upgrade.Get().Name + " argocd.argoproj.io/tracking-id=shop:apps/Deployment:shop/app")
	guard := upgrade.Guard()

	finding := expectRefusal(s, guard, v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "the Argo CD Application shop may delete it")

	guard.Approve(finding.ID)
	s.AwaitLeader("v2")
}

// A person can prune once the new pod is Ready, which is after the way back was checked.
func TestWayBackThatIsLostDuringTheProbation(t *testing.T) {
	s := newStage(t)
	s.MustKubectl("create configmap settings-v1")
	s.LetOperatorsLead()
	settings := corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "settings-v1"}}}
	upgrade := s.Deployment(1, forLife(stage.Volume("settings", settings))...).UpgradeUntilStuck(forLife(), stage.Args("--crash-after=15s"))
	guard := upgrade.Guard(stage.VerifyTimeout("1h"))
	guard.AwaitStep(v1alpha1.StepProbation)
	successor := s.AwaitLeader("v2")

	s.MustKubectl("delete configmap settings-v1")

	s.Eventually(guard.Status).Should(HaveField("Remedy.Handover.Setback", ContainSubstring("because ConfigMap settings-v1 is gone")))
	s.ExpectKept(successor)
}

// A holder renews its Lease without reading it, and its replacement must read it first.
func TestUpgradeThatTookAwayTheRightToReadTheLease(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, onLease())
	s.MustKubectl(`patch role operators --type=json --patch=[{"op":"replace","path":"/rules/2/verbs","value":["create","update"]}]`)
	s.ExpectKept(upgrade.Old)

	expectRefusal(s, upgrade.Guard(stage.NamingLock(v1alpha1.LockLease)), v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "may not get leases")
}

func TestUpgradeThatTookAwayTheRightToTakeTheLock(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife())
	s.MustKubectl(`patch role operators --type=json --patch=[{"op":"replace","path":"/rules/1/verbs","value":["get","patch"]}]`)
	s.ExpectKept(upgrade.Old)

	// The waiter exits at its next try, after which only the guard's word shows that it waits for the lock.
	guard := upgrade.Guard(stage.NamingLock(v1alpha1.LockConfigMap))
	expectRefusal(s, guard, v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "may not create configmaps")
}

func restricted(spec *corev1.PodSpec) {
	spec.Containers[0].SecurityContext = &corev1.SecurityContext{
		RunAsNonRoot: new(true), RunAsUser: new(int64(65532)), AllowPrivilegeEscalation: new(false),
		Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}, SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

func TestNamespaceBecomesRestrictedWhileASuccessorWaits(t *testing.T) {
	t.Parallel()
	for advice, v2 := range slice.Third(map[string]stage.Template{"New revision": stage.Args(), "Old revision": restricted}) {
		t.Run(advice, func(t *testing.T) {
			s := newStage(t)
			upgrade := s.StuckUpgrade(1, forLife(), v2)
			s.MustKubectl("label namespace " + s.Namespace + " pod-security.kubernetes.io/enforce=restricted")
			guard := upgrade.Guard()

			finding := expectRefusal(s, guard, v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "Pod Security level restricted")
			s.Expect(finding.Message).To(ContainSubstring(advice))
			s.ExpectKept(upgrade.Old, upgrade.Waiter)

			// A waiter that could not be replaced must not be restarted, even on approval.
			guard.Approve(finding.ID)
			s.AwaitLeader("v2")
		})
	}
}

func TestAdmissionPolicyThatRefusesPods(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife())
	lift := s.Policy(stage.Rule(admissionv1.Create, "", "pods"), "false", "run probe --image=x.invalid/x")
	guard := upgrade.Guard()

	s.Expect(guard.AwaitHistory(v1alpha1.OutcomeFailed).Message).To(And(ContainSubstring("left alone"), ContainSubstring("the test's policy")))
	guard.AwaitCondition(v1alpha1.ConditionNeedsAttention, metav1.ConditionTrue, v1alpha1.ReasonRemedyFailed)
	s.ExpectKept(upgrade.Old)

	lift()
	s.AwaitLeader("v2")
}

func TestAdmissionPolicyThatWouldRefuseTheUndo(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife())
	lift := s.Policy(stage.Rule(admissionv1.Delete, "apps", "replicasets"), "false", "delete replicaset "+ownerOf(upgrade.Waiter))

	expectRefusal(s, upgrade.Guard(), v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "A dry run")
	s.ExpectKept(upgrade.Old, upgrade.Waiter)

	lift()
	s.AwaitLeader("v2")
}

// inject replaces a waiter by a copy with one more container, as a mutating webhook would have made it.
func inject(s *stage.Stage, waiter *corev1.Pod, sidecar stage.Template) {
	injected := &corev1.Pod{ObjectMeta: s.Meta("app-injected"), Spec: *waiter.Spec.DeepCopy()}
	sidecar(&injected.Spec)
	s.Create(injected)
	s.AwaitPod(injected.Name, stage.RunningUnready)
	s.Edit(injected, func() {
		injected.Labels, injected.Annotations = waiter.Labels, map[string]string{corev1.PodDeletionCost: "1000"}
	})
	s.Eventually(s.Read(waiter)).Should(MatchError(ContainSubstring("not found")))
}

func TestOnlyASidecarIsNotReady(t *testing.T) {
	t.Parallel()
	readyWhileWaiting, unready := stage.Args("--waiting=ready"), stage.Sidecar("--unready")
	for name, stuck := range slice.Third(map[string]func(*stage.Stage) stage.Upgrade{
		"injected": func(s *stage.Stage) stage.Upgrade {
			upgrade := s.StuckUpgrade(1, forLife(readyWhileWaiting), stage.Args("--waiting=live"))
			inject(s, upgrade.Waiter, func(spec *corev1.PodSpec) { readyWhileWaiting(spec); unready(spec) })
			return upgrade
		},
		"in the template": func(s *stage.Stage) stage.Upgrade { return s.StuckUpgrade(1, forLife(readyWhileWaiting), unready) },
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			upgrade := stuck(s)
			upgrade.AwaitPodOf("v2", func(pod *corev1.Pod) bool {
				return len(pod.Status.ContainerStatuses) == 2 && pod.Status.ContainerStatuses[0].Ready
			})

			expectNotTheLock(s, upgrade.Deployment, upgrade.Old, v1alpha1.VetoSameRevision, stage.NamingLock(v1alpha1.LockConfigMap))
		})
	}
}

func TestUndoBesideOtherWriters(t *testing.T) {
	t.Parallel()
	for name, tc := range slice.Third(map[string]struct {
		v2     stage.Template
		writer func(*stage.Stage, stage.Upgrade)
	}{
		"a policy that caps the history": {neverReadyLeader(), func(s *stage.Stage, _ stage.Upgrade) {
			s.Policy(stage.Rule(admissionv1.Update, "apps", "deployments"), "object.spec.revisionHistoryLimit <= 10",
				`patch deployment app --patch='{"spec":{"revisionHistoryLimit":11}}'`)
		}},
		"an owner that reverts": {neverReadyLeader(), func(_ *stage.Stage, upgrade stage.Upgrade) { upgrade.KeepSpec() }},
		"Flux keeps no history": {stage.Args("--unready-after=3s"), func(_ *stage.Stage, upgrade stage.Upgrade) {
			upgrade.Edit(func(spec *appsv1.DeploymentSpec) { spec.RevisionHistoryLimit = new(int32) })
			upgrade.KeepApplying()
		}},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			upgrade := s.StuckUpgrade(1, forLife(), tc.v2)
			tc.writer(s, upgrade)
			spec := upgrade.Get().Spec

			upgrade.Guard().AwaitHistory(v1alpha1.OutcomeUndone)

			upgrade.ExpectUndone(spec)
		})
	}
}

func TestFinalizerThatCouldKeepTheLock(t *testing.T) {
	t.Parallel()
	for name, object := range slice.Third(map[string]func(stage.Upgrade) string{
		"on the holder": func(upgrade stage.Upgrade) string { return "pod/" + upgrade.Old.Name },
		"on the lock":   func(stage.Upgrade) string { return "configmap/app-lock" },
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			upgrade := s.StuckUpgrade(1, forLife())
			s.MustKubectl("patch " + object(upgrade) + ` --type=merge --patch={"metadata":{"finalizers":["fixtures.invalid/keep"]}}`)

			expectRefusal(s, upgrade.Guard(), v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "finalizer")

			s.MustKubectl("patch " + object(upgrade) + ` --type=merge --patch={"metadata":{"finalizers":null}}`)
			s.AwaitLeader("v2")
		})
	}
}

func TestHeldVolumeThatItsNodeNoLongerMatches(t *testing.T) {
	s := newStage(t)
	s.Needs("ReadWriteOncePod", 27)
	s.AddNode("only", nil)
	upgrade := s.HeldUpgrade(templates{s.OnOwnNodes(), s.Claim(corev1.ReadWriteOncePod)}, stage.Unschedulable)
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}
	s.Edit(volume, func() {
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "zone", Operator: corev1.NodeSelectorOpExists}},
		}}}}
	})

	expectRefusal(s, upgrade.Guard(stage.RecreatingHolders), v1alpha1.FindingHeldResource, v1alpha1.VetoNoWayBack, "node affinity of PersistentVolume")

	s.MustKubectl("label node " + upgrade.Old.Spec.NodeName + " zone=a")
	upgrade.AwaitRolledOut()
}

func TestFailingMemberOnANodeThatWouldNotTakeItAgain(t *testing.T) {
	s := newStage(t)
	node, template := s.AddNode("only", nil), templates{s.OnOwnNodes(), stage.Args("--obey")}
	s.LetMembersSeeEachOther()
	zk := s.StatefulSet(1, stage.Running(template...)).AwaitRolledOut()
	member := crash(s, "zk-0")[0]
	s.MustKubectl("cordon " + node.Name)
	zk.Apply(append(template, stage.Release("v2"))...)
	s.ExpectKept(member)

	expectRefusal(s, zk.Guard(), v1alpha1.FindingStaleRevision, v1alpha1.VetoNoWayBack, "is cordoned")

	s.MustKubectl("uncordon " + node.Name)
	s.ExpectChanges("evict zk-0")
}
