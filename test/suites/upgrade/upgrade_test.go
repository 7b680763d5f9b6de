//go:build upgrade

// Package upgrade replaces each earlier version, built from the git history, with this checkout.
package upgrade

import (
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func install(s *stage.Stage, chart, program string) *cluster.Manager {
	s.T.Helper()
	s.Expect(s.Cluster.Helm(s.T.Context(), binaries.Helm4, "", "upgrade", "--install", cluster.Release, chart,
		"--namespace="+cluster.Namespace, "--create-namespace", "--set=replicaCount=0")).Error().NotTo(HaveOccurred())
	s.MustKubectl("wait --for=condition=Established crd --selector=app.kubernetes.io/name=rollout-guardian")
	manager, err := s.Cluster.StartManager(s.T.Context(), cluster.ManagerOptions{Program: program, Flags: []string{"--leader-elect=false"}})
	s.Expect(err).NotTo(HaveOccurred())
	return manager
}

// incident is a Recreate that the earlier version takes as far as a step.
type incident struct {
	v1, v2        stage.Template
	verifyTimeout v1alpha1.Duration
	step          v1alpha1.RemedyStep
	outcome       v1alpha1.Outcome
}

// begin returns the check to make after the upgrade.
func (i incident) begin(s *stage.Stage, upgrade stage.Upgrade) (finish func()) {
	upgrade.Edit(func(spec *appsv1.DeploymentSpec) { spec.RevisionHistoryLimit = new(int32) }) // Version 0.1.0 then borrows it.
	spec := upgrade.Get().Spec
	// A pod that does not go keeps the remedy at a step which would otherwise be brief.
	var lingering *corev1.Pod
	linger := func(pod *corev1.Pod) {
		lingering = pod
		s.Edit(pod, func() { pod.Finalizers = []string{"fixtures.invalid/hold"} })
	}
	if i.step == v1alpha1.StepAwaitRelease {
		linger(upgrade.Old)
	}
	guard := upgrade.Guard(stage.VerifyTimeout(i.verifyTimeout))
	if i.step == v1alpha1.StepUndoRescale {
		guard.AwaitStep(v1alpha1.StepVerify)
		linger(upgrade.AwaitPodOf("v2", stage.RunningUnready))
	}
	guard.AwaitStep(i.step)
	return func() {
		if lingering != nil {
			s.Edit(lingering, func() { lingering.Finalizers = nil })
		}
		if borrowed := upgrade.Get().Spec; !equality.Semantic.DeepEqual(borrowed, spec) {
			guard.AwaitStep(v1alpha1.StepFinish)
			advice := guard.AwaitCondition(v1alpha1.ConditionNeedsAttention, metav1.ConditionTrue, v1alpha1.ReasonRemedyFailed)
			s.Expect(upgrade.Get().Spec).To(Equal(borrowed), "the guardian may not edit a Deployment")
			s.RunAdvice(advice)
		}
		guard.AwaitHistory(i.outcome)
		upgrade.ExpectNoTrace(spec)
		s.AwaitLeader(map[v1alpha1.Outcome]string{v1alpha1.OutcomeSucceeded: "v2", v1alpha1.OutcomeUndone: "v1"}[i.outcome])
	}
}

func TestUpgrade(t *testing.T) {
	for version, commit := range map[string]string{"0.1.0": "699b843", "0.2.0": "f6883bb"} {
		t.Run("from "+version, func(t *testing.T) {
			t.Parallel()
			testUpgrade(t, commit, version == "0.1.0")
		})
	}
}

func testUpgrade(t *testing.T, commit string, undoPauses bool) {
	t.Helper()
	on, err := cluster.StartUnprivileged(t.Context())
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { on.Close(t.Failed()) })
	s := stage.New(t, on)
	source, program, err := on.Binaries.Release(t.Context(), commit)
	s.Expect(err).NotTo(HaveOccurred())
	old := install(s, filepath.Join(source, cluster.Chart), program)

	zk := s.StatefulSet(1)
	zk.BreakAndRevert("zk-0")
	guard := zk.Guard()
	earlier := guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	guard.Edit(stage.InMode(v1alpha1.ModeApprove))
	zk.BreakAndRevert("zk-0")
	pending := guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoAwaitingApproval)

	asIs, bad := stage.Args(), stage.Args("--leading=live", "--start-after=0s")
	incidents := []incident{
		{asIs, asIs, "20s", v1alpha1.StepAwaitRelease, v1alpha1.OutcomeSucceeded},
		{asIs, bad, "10s", v1alpha1.StepUndoRescale, v1alpha1.OutcomeUndone},
		{stage.Args("--start-after=40s"), bad, "5s", v1alpha1.StepUndoVerify, v1alpha1.OutcomeUndone},
		{asIs, bad, "30s", v1alpha1.StepVerify, v1alpha1.OutcomeUndone},
	}
	var stages []*stage.Stage
	var stuck []stage.Upgrade
	for i, incident := range incidents {
		stages = append(stages, stage.New(t, on))
		stuck = append(stuck, stages[i].StuckUpgrade(1, []stage.Template{stage.Operator(), incident.v1}, incident.v2))
	}
	var finishes []func()
	for i, incident := range incidents {
		finishes = append(finishes, incident.begin(stages[i], stuck[i]))
	}
	old.Kill()
	for i, incident := range incidents {
		s.Expect(stages[i].AwaitGuard("app").Get().Status.Remedy).To(HaveField("Step", incident.step))
	}
	s.Expect(stuck[2].Get().Spec.Paused).To(Equal(undoPauses))
	guard.Approve(pending.ID)

	install(s, cluster.Chart, "")

	for _, finish := range finishes {
		finish()
	}
	guard.AwaitHistory(v1alpha1.OutcomeSucceeded, v1alpha1.OutcomeSucceeded)
	kept := guard.Status().History[1]
	kept.Recovery, kept.RecoveredAt = earlier.Recovery, earlier.RecoveredAt // Version 0.2.0 adds these a moment later.
	s.Expect(kept).To(Equal(earlier))
}
