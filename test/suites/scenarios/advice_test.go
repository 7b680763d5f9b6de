package scenarios

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// These scenarios follow the printed advice word for word, with no guard, and see the deadlock end.

// installer applies a manifest, the first time and each time after.
type installer func(s *stage.Stage, manifest string)

func kubectlApply(flags ...string) installer {
	return func(s *stage.Stage, manifest string) {
		s.T.Helper()
		s.Expect(s.Kubectl(manifest, append([]string{"apply", "--filename=-"}, flags...)...)).Error().NotTo(HaveOccurred())
	}
}

func chartOf(s *stage.Stage, manifest string) string {
	s.T.Helper()
	chart := s.T.TempDir()
	s.Expect(os.Mkdir(filepath.Join(chart, "templates"), 0o700)).To(Succeed())
	s.Expect(os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("{apiVersion: v2, name: app, version: 1.0.0}"), 0o600)).To(Succeed())
	s.Expect(os.WriteFile(filepath.Join(chart, "templates", "app.yaml"), []byte(manifest), 0o600)).To(Succeed())
	return chart
}

func helmUpgrade(version string) installer {
	return func(s *stage.Stage, manifest string) {
		s.T.Helper()
		s.Expect(s.Cluster.Helm(s.T.Context(), version, "", "upgrade", "--install", "app", chartOf(s, manifest), "--namespace="+s.Namespace)).
			Error().NotTo(HaveOccurred())
	}
}

// manifestOf writes a workload as people do, with no field that has a default. spec has any more fields.
func manifestOf(s *stage.Stage, kind, name string, spec map[string]any, template templates) string {
	spec["selector"], spec["template"] = map[string]any{"matchLabels": map[string]string{"app": name}}, stage.PodTemplate(name, template)
	text, err := yaml.Marshal(map[string]any{"apiVersion": "apps/v1", "kind": kind, "metadata": map[string]string{"name": name}, "spec": spec})
	s.Expect(err).NotTo(HaveOccurred())
	return string(text)
}

// following returns a manifest with the fields that a message says to set.
func following(s *stage.Stage, manifest, advice string) string {
	var object map[string]any
	s.Expect(yaml.Unmarshal([]byte(manifest), &object)).To(Succeed())
	set := func(path, text string) {
		var value any = text
		if number := intstr.Parse(text); number.Type == intstr.Int {
			value = int64(number.IntVal)
		}
		s.Expect(unstructured.SetNestedField(object, value, strings.Split(path, ".")...)).To(Succeed())
	}
	if match := regexp.MustCompile(`set (\w+) to (\w+) and (\w+) to ([\w%]+) in the Deployment's ([\w.]+\w)`).FindStringSubmatch(advice); match != nil {
		set(match[5]+"."+match[1], match[2])
		set(match[5]+"."+match[3], match[4])
	} else {
		match = regexp.MustCompile(`(?:Set|Lower) (spec[\w.]+) to (\d+)`).FindStringSubmatch(advice)
		s.Expect(match).NotTo(BeNil(), "no change in: %s", advice)
		set(match[1], match[2])
	}
	text, err := yaml.Marshal(object)
	s.Expect(err).NotTo(HaveOccurred())
	return string(text)
}

// cureDeployment gets a Deployment stuck between two templates, and applies the cure that scan prints.
func cureDeployment(s *stage.Stage, apply installer, kind v1alpha1.FindingType, v1 templates, v2 ...stage.Template) {
	manifest := func(template templates) string { return manifestOf(s, "Deployment", "app", map[string]any{}, template) }
	apply(s, manifest(v1))
	app := s.ExistingDeployment().AwaitRolledOut()
	next := manifest(slices.Concat(v1, v2, templates{stage.Release("v2")}))
	apply(s, next)

	apply(s, following(s, next, s.AwaitScan(kind, "--stuck-after=2s").Cure))

	app.AwaitRolledOut().AwaitPodOf("v2", stage.Ready)
}

// curePartition shows that the advice on a StatefulSet's strategy lets the guardian repair it.
func curePartition(s *stage.Stage, apply installer, strategy map[string]any) {
	manifest := func(template ...stage.Template) string {
		return manifestOf(s, "StatefulSet", "zk", map[string]any{"serviceName": "zk", "updateStrategy": strategy}, template)
	}
	apply(s, manifest(stage.BadImage()))
	s.AwaitPod("zk-0", stage.CannotPull)
	apply(s, manifest())
	guard := s.Guard("zk", v1alpha1.TargetReference{Kind: v1alpha1.KindStatefulSet, Name: "zk"})

	apply(s, following(s, manifest(), guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoSameRevision).Message))

	s.AwaitPod("zk-0", stage.Ready)
}

func TestManifestChangesApplyWithEveryInstaller(t *testing.T) {
	t.Parallel()
	// Between them, these have every change that is printed.
	changes := map[string]func(*stage.Stage, installer){
		"a lock": func(s *stage.Stage, apply installer) {
			s.LetOperatorsLead()
			cureDeployment(s, apply, v1alpha1.FindingLeaderLock, forLife())
		},
		"a node": func(s *stage.Stage, apply installer) {
			cureDeployment(s, apply, v1alpha1.FindingHeldResource, s.Slots(1))
		},
		"no rollingUpdate block": func(s *stage.Stage, apply installer) {
			curePartition(s, apply, map[string]any{"type": appsv1.RollingUpdateStatefulSetStrategyType})
		},
	}
	for tool, apply := range map[string]installer{
		"client-side": kubectlApply(), "server-side": kubectlApply("--server-side"), "Helm 3": helmUpgrade(binaries.Helm3), "Helm 4": helmUpgrade(binaries.Helm4),
	} {
		for name, change := range changes {
			t.Run(name+" "+tool, func(t *testing.T) { change(newStage(t), apply) })
		}
	}
}

func TestManifestChangesEndTheOtherDeadlocks(t *testing.T) {
	t.Parallel()
	apply := kubectlApply("--server-side")
	for name, change := range slice.Third(map[string]func(*stage.Stage){
		"a Lease": func(s *stage.Stage) {
			s.LetOperatorsLead()
			cureDeployment(s, apply, v1alpha1.FindingLeaderLock, onLease())
		},
		"a claim": func(s *stage.Stage) {
			first, second := s.AddNode("first", nil), s.AddNode("second", nil)
			template := templates{s.OnOwnNodes(), stage.OnNode(first.Name), s.Claim(corev1.ReadWriteOnce)}
			cureDeployment(s, apply, v1alpha1.FindingHeldResource, template, stage.OnNode(second.Name))
		},
		"a quota": func(s *stage.Stage) {
			quota(s, corev1.ResourcePods, "1")
			cureDeployment(s, apply, v1alpha1.FindingHeldResource, nil)
		},
		"a partition": func(s *stage.Stage) {
			curePartition(s, apply, map[string]any{"rollingUpdate": map[string]int{"partition": 1}})
		},
	}) {
		t.Run(name, func(t *testing.T) { change(newStage(t)) })
	}
}

// With the old pod gone, this waiter would still be killed before the Lease expires.
func TestCureForAWaiterThatDiesBeforeItsLeaseExpires(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, onLease(stage.Liveness))

	s.Expect(s.AwaitScan(v1alpha1.FindingLeaderLock, "--stuck-after=2s").Cure).To(And(ContainSubstring("pass its probes"), Not(ContainSubstring("maxSurge"))))

	upgrade.Apply(onLease(stage.Liveness, stage.Release("v3"), stage.Args("--waiting=ready"))...)
	s.AwaitLeader("v3")
}

func TestCureForAReleaseWhoseHelmWasKilled(t *testing.T) {
	s := newStage(t)
	manifest := func(template ...stage.Template) string {
		return manifestOf(s, "Deployment", "app", map[string]any{}, template)
	}
	helmUpgrade(binaries.Helm4)(s, manifest())
	guard := s.ExistingDeployment().Guard(func(spec *v1alpha1.RolloutGuardSpec) { spec.ReleaseLoop.PendingAfter = "2s" })
	running, kill := context.WithCancel(t.Context())
	chart, ended := chartOf(s, manifest(stage.BadImage())), make(chan error, 1)
	go func() {
		_, err := s.Cluster.Helm(running, binaries.Helm4, "", "upgrade", "app", chart, "--wait", "--namespace="+s.Namespace)
		ended <- err
	}()
	s.Expect(guard.AwaitFinding(v1alpha1.FindingReleasePending, v1alpha1.VetoReportOnly).Message).To(ContainSubstring("with helm rollback"))
	kill()
	s.Expect(<-ended).To(HaveOccurred())
	s.Expect(s.Cluster.Shell(t.Context(), s.AwaitScan(v1alpha1.FindingReleasePending, "").ByHand[0])).To(ContainSubstring("pending-upgrade"))

	s.Expect(s.Cluster.Helm(t.Context(), binaries.Helm4, "", "rollback", "app", "--namespace="+s.Namespace)).Error().NotTo(HaveOccurred())

	s.Eventually(guard.Status).Should(HaveField("Findings", BeEmpty()))
	helmUpgrade(binaries.Helm4)(s, manifest(stage.Release("v2")))
}

func TestCommandsThatScanGivesRepairTheRollout(t *testing.T) {
	t.Parallel()
	observe := stage.InMode(v1alpha1.ModeObserve)
	for name, incident := range slice.Third(map[string]func(*stage.Stage) (v1alpha1.FindingType, func()){
		"stale pod": func(s *stage.Stage) (v1alpha1.FindingType, func()) {
			zk := s.StatefulSet(1)
			zk.BreakAndRevert("zk-0")
			return v1alpha1.FindingStaleRevision, func() { zk.AwaitRolledOut() }
		},
		"for life": func(s *stage.Stage) (v1alpha1.FindingType, func()) {
			s.StuckUpgrade(1, forLife())
			return v1alpha1.FindingLeaderLock, func() { s.AwaitLeader("v2") }
		},
		"a Lease that may not be created": func(s *stage.Stage) (v1alpha1.FindingType, func()) {
			s.StuckUpgrade(1, onLease(stage.Liveness)).Guard(observe, stage.NamingLock(v1alpha1.LockLease))
			forbidCreatingLeases(s)
			return v1alpha1.FindingLeaderLock, func() { s.AwaitLeader("v2") }
		},
		"a StatefulSet's lock": func(s *stage.Stage) (v1alpha1.FindingType, func()) {
			lockedOutMembers(s, forLife(stage.Liveness))
			return v1alpha1.FindingLeaderLock, func() { s.AwaitLeader("v2") }
		},
		"a holder that has ended": func(s *stage.Stage) (v1alpha1.FindingType, func()) {
			s.LetOperatorsLead()
			s.Deployment(1, onLease(stage.Liveness)...)
			holder := s.AwaitLeader("v1")
			s.Edit(holder, func() { holder.Spec.ActiveDeadlineSeconds = new(int64(1)) })
			return v1alpha1.FindingTerminatedLockHolder, func() { s.AwaitLeader("v1") }
		},
		"a node": func(s *stage.Stage) (v1alpha1.FindingType, func()) {
			app := heldUpgrade(s, 1, s.Slots(1))
			return v1alpha1.FindingHeldResource, func() { app.AwaitRolledOut() }
		},
		"an undone revision that is back": func(s *stage.Stage) (v1alpha1.FindingType, func()) {
			app := heldUpgrade(s, 1, s.Slots(1), stage.NeverReady())
			guard := app.Guard(stage.RecreatingHolders, quickVerify())
			guard.AwaitHistory(v1alpha1.OutcomeUndone)
			guard.Edit(observe)
			guard.AwaitFinding(v1alpha1.FindingHeldResource, v1alpha1.VetoAttemptsExhausted, v1alpha1.VetoObserveMode)
			s.MustKubectl("scale replicaset " + ownerOf(app.AwaitPodOf("", stage.Ready)) + " --replicas=0")
			guard.AwaitFinding(v1alpha1.FindingHeldResource, v1alpha1.VetoObserveMode)
			return v1alpha1.FindingHeldResource, func() { app.AwaitPodOf("", stage.Ready) }
		},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			kind, awaitRepair := incident(s)
			var commands []string
			s.Eventually(func() []string {
				commands = s.AwaitScan(kind, "--stuck-after=1s").ByHand
				return commands
			}).ShouldNot(ContainElement(ContainSubstring("describe")))
			for _, command := range commands {
				s.Expect(command).To(ContainSubstring(s.Cluster.Kubeconfig), "it must name the cluster that was scanned")
				s.MustShell(command)
			}
			awaitRepair()
		})
	}
}
