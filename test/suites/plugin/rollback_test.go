package plugin

import (
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/rollback"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/wait"
	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

const (
	set        = v1alpha1.KindStatefulSet
	deployment = v1alpha1.KindDeployment
	shop       = stage.Shop
	// soon is for the tests that are not about the time of the verdict.
	soon = " --rollback-on-failure --stuck-after=2s"
)

func helms() map[string]string {
	return map[string]string{"Helm 3": binaries.Helm3, "Helm 4": binaries.Helm4}
}

// serving applies release v1, and waits until it serves.
func serving(s *stage.Stage, kind v1alpha1.WorkloadKind, changes ...stage.Template) {
	s.T.Helper()
	s.Apply(s.NewWorkload(kind, shop, append(changes, stage.Release("v1"))...))
	s.AwaitServing(kind, shop, "v1")
}

func servingByHelm(s *stage.Stage, kind v1alpha1.WorkloadKind, more ...client.Object) {
	s.T.Helper()
	s.Expect(s.Upgrade(binaries.Helm4, "", append(more, s.NewWorkload(kind, shop, stage.Release("v1")))...)).To(Succeed())
	s.AwaitServing(kind, shop, "v1")
}

func bad(s *stage.Stage, kind v1alpha1.WorkloadKind, release string) client.Object {
	return s.NewWorkload(kind, shop, stage.Release(release), stage.BadImage())
}

func settings(s *stage.Stage, mode string) *corev1.ConfigMap {
	return &corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: s.Meta("settings"), Data: map[string]string{"mode": mode}}
}

func expectRestored(s *stage.Stage, command stage.Command) *rollback.Outcome {
	s.T.Helper()
	outcome := command.Result(1).Rollback
	s.Expect(outcome.State).To(Equal(rollback.Restored), func() string { return string(command.Out.Contents()) + s.MustKubectl("get events") })
	s.Expect(s.Serves(shop, "v1")).To(BeTrue())
	return outcome
}

func TestARollbackByHandLeavesAStatefulSetDown(t *testing.T) {
	s := newStage(t)
	serving(s, set)
	s.Apply(bad(s, set, "v2"))
	broken := s.AwaitFailing(shop, "v2", stage.CannotPull)
	s.MustKubectl("rollout undo statefulset/shop")
	s.ExpectKept(broken)
}

func TestWhatKubectlShippedIsRolledBack(t *testing.T) {
	t.Parallel()
	type release struct {
		kind  v1alpha1.WorkloadKind
		fault stage.Template
	}
	for name, tc := range slice.Third(map[string]release{
		"a StatefulSet's image": {set, stage.BadImage()}, "a StatefulSet's crash": {set, stage.Crashing()}, "a StatefulSet's probe": {set, stage.WrongProbePort},
		"a Deployment's image": {deployment, stage.BadImage()}, "a Deployment's crash": {deployment, stage.Crashing()},
		"a Deployment's probe": {deployment, stage.WrongProbePort},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			serving(s, tc.kind)
			file := s.Apply(s.NewWorkload(tc.kind, shop, stage.Release("v2"), tc.fault))
			outcome := expectRestored(s, s.StartWait("--rollback-on-failure -f "+file))
			s.Expect(outcome.Done).To(HaveLen(map[v1alpha1.WorkloadKind]int{set: 2, deployment: 1}[tc.kind]))
			s.Expect(outcome.Messages).To(BeEmpty())

			// The pipeline still works afterwards.
			s.StartWait("-f " + s.Apply(s.NewWorkload(tc.kind, shop, stage.Release("v3")))).Result(0)
		})
	}
}

func TestAHelmReleaseIsRolledBackWithItsConfigMaps(t *testing.T) {
	t.Parallel()
	for name, helm := range helms() {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			version := func(release, mode string) []client.Object {
				return []client.Object{settings(s, mode), s.NewWorkload(set, shop, stage.Release(release), stage.ReadsSettings)}
			}
			s.Expect(s.Upgrade(helm, "", version("v1", "good")...)).To(Succeed())
			s.StartWait("--release=shop --rollback-on-failure").Result(0)
			s.AwaitServing(set, shop, "v1")
			s.Expect(s.Upgrade(helm, "", version("v2", "bad")...)).To(Succeed())

			expectRestored(s, s.StartWait("--release=shop"+soon))
			s.Expect(s.HelmHistory()).To(HaveExactElements("superseded", "superseded", "deployed"))
			s.Expect(s.Upgrade(helm, "", version("v3", "good")...)).To(Succeed(), "the rollback must leave no conflict behind")
			s.StartWait("--release=shop --rollback-on-failure").Result(0)
		})
	}
}

func TestARollbackPassesOverARevisionThatDidNotWork(t *testing.T) {
	t.Parallel()
	recreating := func(object client.Object) client.Object {
		if d, ok := object.(*appsv1.Deployment); ok {
			d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
		}
		return object
	}
	for _, kind := range []v1alpha1.WorkloadKind{set, deployment} {
		for name, ship := range slice.Third(map[string]func(*stage.Stage, client.Object){
			"kubectl": func(s *stage.Stage, object client.Object) { s.Apply(object) },
			"Helm": func(s *stage.Stage, object client.Object) {
				s.Expect(s.Upgrade(binaries.Helm4, "", object)).To(Succeed())
			},
		}) {
			t.Run(string(kind)+"/"+name, func(t *testing.T) {
				s := newStage(t)
				ship(s, recreating(s.NewWorkload(kind, shop, stage.Release("v1"))))
				s.AwaitServing(kind, shop, "v1")
				ship(s, recreating(s.NewWorkload(kind, shop, stage.Release("v2"), stage.Crashing())))
				s.AwaitFailing(shop, "v2", stage.Waiting("CrashLoopBackOff"))
				ship(s, recreating(bad(s, kind, "v3")))
				expectRestored(s, s.StartWait(string(kind)+"/shop"+soon))
			})
		}
	}
}

func TestAFixIsUnblockedAndNotRolledBack(t *testing.T) {
	s := newStage(t)
	serving(s, set)
	s.Apply(bad(s, set, "v2"))
	broken := s.AwaitFailing(shop, "v2", stage.CannotPull)
	file := s.Apply(s.NewWorkload(set, shop, stage.Release("v3")))
	s.ExpectKept(broken)
	s.StartWait("--rollback-on-failure --stuck-after=10s -f " + file).Result(0)
	s.Expect(s.Serves(shop, "v3")).To(BeTrue())
}

func TestASoakCatchesALateCrash(t *testing.T) {
	t.Parallel()
	for _, kind := range []v1alpha1.WorkloadKind{set, deployment} {
		t.Run(string(kind), func(t *testing.T) {
			s := newStage(t)
			serving(s, kind)
			s.StartWait("--soak=3s " + string(kind) + "/shop").Result(0)
			file := s.Apply(s.NewWorkload(kind, shop, stage.Release("v2"), stage.Args("--exit=3", "--after=15s")))
			command := s.StartWait("--soak=2m --rollback-on-failure -f " + file)
			expectRestored(s, command)
			s.Expect(command.Out).To(gbytes.Say(wait.ReasonSoakFailed))
		})
	}
}

func TestARollbackSaysThatDataMayHaveBeenMigrated(t *testing.T) {
	s := newStage(t)
	claim := s.Claim(corev1.ReadWriteOnce)
	serving(s, set, claim)
	file := s.Apply(s.NewWorkload(set, shop, claim, stage.Release("v2"), stage.Crashing()))
	s.Expect(expectRestored(s, s.StartWait("-f "+file+soon)).Messages).To(HaveExactElements(ContainSubstring("may have been migrated")))
}

func TestARollbackWaitsForAMigrationOfTheSameRelease(t *testing.T) {
	s := newStage(t)
	servingByHelm(s, deployment, s.NewWorkload(deployment, "db", stage.Release("v1")))
	s.AwaitServing(deployment, "db", "v1")
	s.LetMembersSeeEachOther()
	migrating := s.NewWorkload(deployment, "db", stage.Release("v2"), stage.Init("--obey"))
	s.Expect(s.Upgrade(binaries.Helm4, "", migrating, bad(s, deployment, "v2"))).To(Succeed())
	command := s.StartWait("--release=shop" + soon)
	s.Eventually(command.Progress).Should(gbytes.Say("The rollback waits for container init of pod db-"))
	s.Expect(s.HelmHistory()).To(HaveLen(2))
	s.Order(s.AwaitFailing("db", "v2", func(*corev1.Pod) bool { return true }).Name, "finish")
	expectRestored(s, command)
}

func TestAReleaseThatKubernetesRefusedDoesNotPass(t *testing.T) {
	s := newStage(t)
	servingByHelm(s, set)
	refused, _ := s.NewWorkload(set, shop, stage.Release("v1")).(*appsv1.StatefulSet)
	refused.Spec.ServiceName = "renamed"
	s.Expect(s.Upgrade(binaries.Helm4, "", refused)).NotTo(Succeed())

	manifest, err := s.Helm(binaries.Helm4, "get manifest shop")
	s.Expect(err).NotTo(HaveOccurred())
	s.Expect(s.Start(manifest, "wait -f -").End(1)).To(And(ContainSubstring("NotApplied"), ContainSubstring("spec.serviceName"), ContainSubstring("refuses")))
	s.Expect(s.Start("", "wait --release=shop").End(1)).To(ContainSubstring("Version 2 of Helm release shop is failed. Helm says:"))
	expectRestored(s, s.StartWait("--release=shop"+soon))
	s.Expect(s.HelmHistory()).To(HaveExactElements("superseded", "failed", "deployed"))
}
