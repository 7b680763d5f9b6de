package scenarios

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// These scenarios are about a new pod that runs with stored data, and so may be migrating it.

// storedData mounts a folder of the node in every container.
func storedData(s *stage.Stage) stage.Template {
	return func(spec *corev1.PodSpec) {
		folder := &corev1.HostPathVolumeSource{Path: "/run/" + s.Namespace, Type: new(corev1.HostPathDirectoryOrCreate)}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{HostPath: folder}})
		for i := range spec.Containers {
			spec.Containers[i].VolumeMounts = append(spec.Containers[i].VolumeMounts, corev1.VolumeMount{Name: "data", MountPath: "/data"})
		}
	}
}

func TestSuccessorThatMayBeMigrating(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife(storedData(s)), stage.Args("--leading=live"))
	guard := upgrade.Guard(stage.VerifyTimeout("5s"), func(spec *v1alpha1.RolloutGuardSpec) { spec.UnreadyAfter = "1h" })

	guard.Approve(expectRefusal(s, guard, v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "may have migrated the data").ID)

	s.Eventually(guard.Status).Should(HaveField("Remedy", And(Not(BeNil()), HaveField("Handover.Setback", ContainSubstring("does not interrupt it")))))
	s.ExpectKept(s.AwaitHolder("v2", func(*corev1.Pod) bool { return true }))

	guard.Edit(func(spec *v1alpha1.RolloutGuardSpec) { spec.VerifyTimeout, spec.UnreadyAfter = "30s", "5s" })
	guard.AwaitHistory(v1alpha1.OutcomeUndone)
}

func TestFixForwardBesideASidecarThatMayBeMigrating(t *testing.T) {
	s := newStage(t)
	migrates := func(spec *corev1.PodSpec) {
		stage.Sidecar()(spec)
		spec.Containers[1].Name = "migrate"
	}
	zk := s.StatefulSet(1, stage.Running(storedData(s))).AwaitRolledOut()
	zk.Apply(migrates, storedData(s), stage.Args("--exit=1"))
	stale := s.AwaitPod("zk-0", stage.CrashLooping)
	zk.Apply(migrates, storedData(s), stage.Release("v3"))
	s.ExpectKept(stale)
	guard := zk.Guard()

	guard.Approve(expectRefusal(s, guard, v1alpha1.FindingStaleRevision, v1alpha1.VetoMayBeRecovering, "Container migrate").ID)

	zk.AwaitRolledOut()
}

func TestSidecarThatMigratesFromAChangedConfigMap(t *testing.T) {
	s := newStage(t)
	settings := s.Settings("good")
	migrates := func(spec *corev1.PodSpec) {
		stage.WithMode(spec)
		stage.Sidecar()(spec)
		spec.Containers[1].Name, spec.Containers[1].Env = "migrate", spec.Containers[0].Env
	}
	zk := s.StatefulSet(1, stage.Running(migrates, storedData(s))).AwaitRolledOut()
	s.AwaitNextSecond()
	settings.SetMode("next")
	zk.Apply(migrates, storedData(s), stage.Args("--exit=1"))
	stale := s.AwaitPod("zk-0", stage.CrashLooping)
	zk.Apply(migrates, storedData(s))
	s.ExpectKept(stale)

	expectRefusal(s, zk.Guard(), v1alpha1.FindingStaleRevision, v1alpha1.VetoMayBeRecovering, "Container migrate")
}

func TestMigrationHookThatIsAlreadyDeleted(t *testing.T) {
	s := newStage(t)
	s.LetOperatorsLead()
	app := s.Deployment(1, forLife()...)
	s.AwaitLeader("v1")
	s.AwaitNextSecond()
	hook := stage.PodTemplate("hook", templates{stage.Args("--exit=0")})
	hook.Spec.RestartPolicy = corev1.RestartPolicyNever
	s.Create(&batchv1.Job{ObjectMeta: s.Meta("db-migrate"), Spec: batchv1.JobSpec{Template: hook}})
	s.Eventually(s.Events("Job", "db-migrate")).Should(ContainElement("Completed"))
	s.MustKubectl("delete job db-migrate")
	upgrade := app.UpgradeUntilStuck(forLife())
	guard := upgrade.Guard()

	expectRefusal(s, guard, v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "Job db-migrate has run")

	// The API server deletes Events after an hour.
	s.MustKubectl("delete events --field-selector=involvedObject.kind=Job")
	upgrade.Apply(forLife(stage.Release("v3"))...)
	waiter := upgrade.AwaitPodOf("v3", stage.RunningUnready)
	aboutBoth := And(ContainSubstring(waiter.Name), ContainSubstring("db-migrate"))
	s.Eventually(guard.Status).Should(HaveField("Findings", ContainElement(HaveField("Message", aboutBoth))))
	s.ExpectNoChanges()
	guard.Approve(guard.AwaitFinding(v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack).ID)
	s.AwaitLeader("v3")
}

func TestInitContainerThatHasMigratedADatabaseElsewhere(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife(), stage.Init("--exit=0"), func(spec *corev1.PodSpec) { spec.InitContainers[0].Name = "migrate" })

	expectRefusal(s, upgrade.Guard(), v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "may have migrated a database")
}

// The two Deployments share no label, so only their image shows that they are one application.
func TestSiblingThatHasMigratedAtItsStart(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife())
	s.AwaitNextSecond()
	web := stage.PodTemplate("web", forLife(stage.Args("--lock-name=web"), container(func(c *corev1.Container) {
		c.Env = append(c.Env, corev1.EnvVar{Name: "RUN_MIGRATIONS", Value: "true"})
	})))
	s.Create(&appsv1.Deployment{ObjectMeta: s.Meta("web"), Spec: appsv1.DeploymentSpec{Selector: metav1.SetAsLabelSelector(web.Labels), Template: web}})
	s.MustKubectl("rollout status deployment web")

	expectRefusal(s, upgrade.Guard(), v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "may have migrated a database")
}

// An undo would start the old revision again, and with it an import that was meant for the first start only.
func TestUpgradeThatDropsAnImport(t *testing.T) {
	s := newStage(t)
	imports := func(spec *corev1.PodSpec) {
		stage.Init("--exit=0")(spec)
		spec.InitContainers[0].VolumeMounts = spec.Containers[0].VolumeMounts
	}
	held := templates{s.Claim(corev1.ReadWriteOnce), container(func(c *corev1.Container) {
		c.VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	})}
	upgrade := s.HeldUpgrade(slices.Concat(s.MostOfTheMemory(), held, templates{imports}), stage.Unschedulable,
		func(spec *corev1.PodSpec) { spec.InitContainers = nil })
	guard := upgrade.Guard(stage.RecreatingHolders)

	guard.Approve(expectRefusal(s, guard, v1alpha1.FindingHeldResource, v1alpha1.VetoNoWayBack, "has init container init").ID)

	upgrade.AwaitRolledOut()
}

func TestFirstInstallBesideASidecarThatMayBeRestoring(t *testing.T) {
	s := newStage(t)
	restores := func(spec *corev1.PodSpec) {
		stage.NativeSidecar(30)(spec)
		mounts := []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
		spec.InitContainers[0].Name, spec.InitContainers[0].VolumeMounts, spec.Containers[0].VolumeMounts = "restore", mounts, mounts
	}
	s.Needs("native sidecars", 29)
	s.AddNode("0", nil)
	template := templates{s.OnOwnNodes(), s.Claim(corev1.ReadWriteOnce), restores}
	zk := s.StatefulSet(1, stage.Running(append(template, stage.Crashing())...))
	stale := s.AwaitPod("zk-0", stage.CrashLooping)
	zk.Apply(template...)
	s.ExpectKept(stale)
	guard := zk.Guard(stage.Proactive)

	guard.Approve(expectRefusal(s, guard, v1alpha1.FindingStaleRevision, v1alpha1.VetoMayBeRecovering, "Container restore").ID)

	zk.AwaitRolledOut()
}

func TestRestartOfALeaderThatSharesItsDataWithTheWaiter(t *testing.T) {
	s := newStage(t)
	s.LetOperatorsLead()
	app := s.Deployment(1, stage.Operator("--waiting=live"), storedData(s))
	holder := s.AwaitLeader("v1")
	s.MustKubectl("rollout restart deployment app")
	guard := app.Guard()

	finding := guard.AwaitFinding(v1alpha1.FindingLeaderLock, v1alpha1.VetoLocalData, v1alpha1.VetoNoWayBack)

	s.Expect(finding.Message).To(And(ContainSubstring("saves an outdated state"), ContainSubstring("only restarts the pods")))
	s.ExpectNoChanges()
	s.ExpectKept(holder)
	guard.Approve(finding.ID)
	app.AwaitRolledOut()
}
