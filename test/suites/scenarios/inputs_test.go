package scenarios

import (
	"testing"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// These scenarios are about an old pod that could not come back with the same inputs, or into the same room. Each
// first shows that the old pod stays and serves with no guard.

func needsGoodMode(from stage.Template) templates { return forLife(from, stage.Args("--need=MODE")) }

func TestUpgradeThatRewritesTheSharedConfigMap(t *testing.T) {
	s := newStage(t)
	settings, template := s.Settings("good"), needsGoodMode(stage.WithMode)
	s.LetOperatorsLead()
	app := s.Deployment(1, template...)
	s.AwaitLeader("v1")
	guard := app.Guard(stage.Suspended(true))
	s.Eventually(guard.Status).Should(HaveField("WorkingInputs", HaveValue(HaveField("ConfigMaps", HaveLen(1)))))
	settings.SetMode("bad")
	upgrade := app.UpgradeUntilStuck(template)

	guard.Edit(stage.Suspended(false))

	expectRefusal(s, guard, v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "ConfigMap settings, which has changed")
	s.ExpectKept(upgrade.Old)

	// Helm writes the chart's version at every upgrade. That is no change, and nor is the old content written again.
	settings.Edit(func(configMap *corev1.ConfigMap) {
		configMap.Labels, configMap.Data["mode"] = map[string]string{"helm.sh/chart": "app-2"}, "good"
	})
	s.AwaitLeader("v2")
}

func TestRewrittenConfigMapThatOnlyAVariableNames(t *testing.T) {
	s := newStage(t)
	settings := s.Settings("good")
	upgrade := s.StuckUpgrade(1, forLife(container(func(c *corev1.Container) {
		c.Env = append(c.Env, corev1.EnvVar{Name: "CONFIGMAP_NAME", Value: "settings"})
	})))
	settings.SetMode("bad")

	expectRefusal(s, upgrade.Guard(), v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "ConfigMap settings, which may have changed")
}

func TestServiceThatBothRevisionsNeedHasNoReadyPod(t *testing.T) {
	s := newStage(t)
	s.Create(&corev1.Service{ObjectMeta: s.Meta("db"), Spec: corev1.ServiceSpec{
		Selector: stage.PodTemplate("zk", nil).Labels, Ports: []corev1.ServicePort{{Port: 5432}},
	}})
	upgrade := s.StuckUpgrade(1, forLife(container(func(c *corev1.Container) {
		c.Env = append(c.Env, corev1.EnvVar{Name: "DATABASE", Value: "db:5432"})
	})))

	expectRefusal(s, upgrade.Guard(), v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "Service db, which has no Ready pod")

	s.StatefulSet(1)
	s.AwaitLeader("v2")
}

func TestSharedConfigMapThatWasWrittenBeforeThereWasAGuard(t *testing.T) {
	s := newStage(t)
	settings := s.Settings("good")
	upgrade := s.StuckUpgrade(1, needsGoodMode(stage.WithMode))
	settings.SetMode("bad")

	expectRefusal(s, upgrade.Guard(), v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "may have changed")
}

func TestSharedSecretOfALockHolder(t *testing.T) {
	s := newStage(t)
	s.MustKubectl("create secret generic settings --from-literal=mode=good")
	upgrade := s.StuckUpgrade(1, needsGoodMode(stage.SecretVariable))
	guard := upgrade.Guard()

	// This installation may list Secrets, and that must not make the default policy bolder.
	expectRefusal(s, guard, v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "only with the guard's evidence set to Extended")

	guard.Edit(stage.Proactive)
	s.AwaitLeader("v2")
}

func TestSharedSecretThatIsGoneOrRewritten(t *testing.T) {
	t.Parallel()
	for advice, command := range map[string]string{
		"Secret settings, which is gone":          "delete secret settings",
		"Secret settings, which may have changed": `patch secret settings --patch={"stringData":{"mode":"bad"}}`,
	} {
		t.Run(advice, func(t *testing.T) {
			s := newStage(t)
			s.MustKubectl("create secret generic settings --from-literal=mode=good")
			upgrade := s.HeldUpgrade(append(s.Slots(1), stage.SecretVariable), stage.Unschedulable)
			s.MustKubectl(command)

			expectRefusal(s, upgrade.Guard(stage.Proactive), v1alpha1.FindingHeldResource, v1alpha1.VetoNoWayBack, advice)
		})
	}
}

func TestQuotaThatSomethingElseWouldTake(t *testing.T) {
	t.Parallel()
	spec := func(args ...string) corev1.PodTemplateSpec {
		template := stage.PodTemplate("runner", templates{stage.Args(args...)})
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
		return template
	}
	t.Run("a Job that waits", func(t *testing.T) {
		s := newStage(t)
		s.PodQuota("1")
		app := heldUpgrade(s, 1, nil)
		s.Create(&batchv1.Job{ObjectMeta: s.Meta("runner"), Spec: batchv1.JobSpec{Template: spec()}})
		s.Eventually(s.Events("Job", "runner")).Should(ContainElement("FailedCreate"))

		expectRefusal(s, app.Guard(stage.Proactive), v1alpha1.FindingHeldResource, v1alpha1.VetoNoWayBack, "Job runner is waiting")
	})
	t.Run("a runner that makes its own pods", func(t *testing.T) {
		s := newStage(t)
		s.Create(&corev1.Pod{ObjectMeta: s.Meta("build-1"), Spec: spec("--exit=0").Spec})
		s.AwaitPod("build-1", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })
		s.PodQuota("1")
		app := heldUpgrade(s, 1, nil)

		expectRefusal(s, app.Guard(stage.Proactive), v1alpha1.FindingHeldResource, v1alpha1.VetoNoWayBack, "whatever created pod build-1")
	})
}

func TestQuotaThatWasLoweredUnderALockHolder(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife())
	s.PodQuota("0")

	expectRefusal(s, upgrade.Guard(), v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "ResourceQuota team has no room")
}

func TestHolderThatWasFixedInPlace(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife(stage.Sidecar()))
	s.MustKubectl("set image pod/" + upgrade.Old.Name + " sidecar=" + upgrade.Old.Spec.Containers[1].Image + "-fixed")

	expectRefusal(s, upgrade.Guard(), v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "were changed in place")
}

func TestWaiterThatWasTakenOutOfItsDeployment(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife())
	s.MustKubectl("label pod " + upgrade.Waiter.Name + " app=debug --overwrite")
	s.ExpectKept(upgrade.Old)

	expectRefusal(s, upgrade.Guard(), v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, upgrade.Waiter.Name+" is not this Deployment's")

	s.Delete(upgrade.Waiter)
	s.AwaitLeader("v2")
}

func TestMemberThatALoweredQuotaWouldNotLetBack(t *testing.T) {
	s := newStage(t)
	zk := obedient(s, 1)
	quota(s, corev1.ResourcePods, "0")
	member := crash(s, "zk-0")[0]
	zk.Apply(stage.Args("--obey"), stage.Release("v2"))
	s.ExpectKept(member)

	guard := zk.Guard()

	s.Expect(guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoNoWayBack).Message).To(ContainSubstring("ResourceQuota team has no room"))
	s.ExpectNoChanges()
}

// The kubelet gives each new pod APP_PORT=tcp://..., which the old pod started without.
func TestReleaseThatAddsAServiceNamedLikeItsProgram(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife())
	s.AwaitNextSecond()
	s.MustKubectl("create service clusterip app --tcp=8080")

	expectRefusal(s, upgrade.Guard(), v1alpha1.FindingLeaderLock, v1alpha1.VetoNoWayBack, "APP_PORT")

	s.MustKubectl("delete service app")
	s.AwaitLeader("v2")
}
