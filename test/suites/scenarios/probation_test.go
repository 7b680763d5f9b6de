package scenarios

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// These scenarios are about a successor that is on trial, and an owner who does not wait for the verdict.

// leading returns a Recreate whose successor has taken the lock, and is Ready unless it never will be.
func leading(s *stage.Stage, v2 stage.Template) (upgrade stage.Upgrade, guard stage.Guard, successor *corev1.Pod) {
	s.T.Helper()
	upgrade = s.StuckUpgrade(1, forLife(), v2)
	guard = upgrade.Guard()
	guard.AwaitStep(v1alpha1.StepVerify)
	// A waiter can lead for a moment as it is restarted, so this waits for a leader that stays.
	successor = upgrade.AwaitPodOf("v2", func(pod *corev1.Pod) bool {
		args, terms := pod.Spec.Containers[0].Args, s.Terms()
		return terms[len(terms)-1].Pod == pod.Name && (stage.Ready(pod) || slices.Contains(args, "--leading=live"))
	})
	return upgrade, guard, successor
}

func TestSuccessorThatFailsIsUndoneWithoutWaiting(t *testing.T) {
	t.Parallel()
	for name, tc := range slice.Third(map[string]struct {
		template templates
		v2       stage.Template
		guard    stage.GuardOption
		message  string
	}{
		"it crashes as it leads":             {forLife(), stage.Args("--crash-after=1ms"), discovering, "keeps crashing"},
		"it crashes as it leads, on a Lease": {onLease(), stage.Args("--crash-after=1ms"), stage.NamingLock(v1alpha1.LockLease), "keeps crashing"},
		"it crashes after 20 seconds":        {forLife(), stage.Args("--crash-after=20s"), discovering, "keeps crashing"},
		"it hangs after 10 seconds":          {forLife(), stage.Args("--unready-after=10s"), discovering, "no longer Ready"},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			upgrade := s.StuckUpgrade(1, tc.template, tc.v2)
			spec := upgrade.Get().Spec

			// No deadline comes within the test's patience, so only the failure itself can start the undo.
			record := upgrade.Guard(tc.guard, stage.VerifyTimeout("1h")).AwaitHistory(v1alpha1.OutcomeUndone)

			s.Expect(record.Message).To(ContainSubstring(tc.message))
			upgrade.ExpectUndone(spec)
		})
	}
}

// This is the longest scenario. As a subtest it would start after all others, and the suite would wait for it.
func TestSlowSidecarIsNoFailure(t *testing.T) {
	s := newStage(t)
	s.Needs("native sidecars", 29)
	expectSlowStartToSucceed(s, stage.NativeSidecar(90, "--ready-after=40s"))
}

func TestSlowInitContainerIsNoFailure(t *testing.T) {
	expectSlowStartToSucceed(newStage(t), stage.Init("--exit=0", "--after=25s"))
}

// expectSlowStartToSucceed hands the lock to a release that takes longer to start than verifyTimeout.
func expectSlowStartToSucceed(s *stage.Stage, v2 stage.Template) {
	s.T.Helper()
	upgrade := s.StuckUpgrade(1, forLife(), v2)

	upgrade.Guard(stage.VerifyTimeout("15s")).AwaitHistory(v1alpha1.OutcomeSucceeded)

	s.Expect(s.ReleasesThatLed()).To(HaveExactElements("v1", "v2"))
}

func TestRestartWhileASuccessorIsVerified(t *testing.T) {
	t.Parallel()
	for name, v2 := range slice.Third(map[string]stage.Template{"never Ready": neverReadyLeader(), "Ready for a while": stage.Args("--crash-after=15s")}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			upgrade, guard, _ := leading(s, v2)

			s.MustKubectl("rollout restart deployment app")

			guard.AwaitOutcome(v1alpha1.OutcomeUndone)
			s.Expect(ownerOf(upgrade.ExpectUndone(upgrade.Get().Spec))).To(Equal(ownerOf(upgrade.Old)))
		})
	}
}

func TestRollbackWhileASuccessorIsVerified(t *testing.T) {
	t.Parallel()
	for name, tc := range slice.Third(map[string]struct {
		history  int32
		rollBack func(*stage.Stage, stage.Upgrade)
	}{
		"rollout undo":             {10, func(s *stage.Stage, _ stage.Upgrade) { s.MustKubectl("rollout undo deployment app") }},
		"a revert with no history": {0, func(_ *stage.Stage, upgrade stage.Upgrade) { upgrade.Apply(forLife()...) }},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			upgrade := s.StuckUpgrade(1, forLife(), neverReadyLeader())
			upgrade.Edit(func(spec *appsv1.DeploymentSpec) { spec.RevisionHistoryLimit = &tc.history })
			guard := upgrade.Guard(stage.VerifyTimeout("1h"))
			guard.AwaitStep(v1alpha1.StepVerify)
			guard.Edit(stage.StuckAfter("1h")) // The rollback must not wait to count as stuck.

			tc.rollBack(s, upgrade)

			guard.AwaitHistory(v1alpha1.OutcomeCancelled, v1alpha1.OutcomeSucceeded)
			upgrade.AwaitRolledOut().ExpectUndone(upgrade.Get().Spec)
		})
	}
}

func TestNewTemplateWhileASuccessorIsVerified(t *testing.T) {
	t.Parallel()
	for name, tc := range slice.Third(map[string]struct {
		v2, v3  stage.Template
		outcome v1alpha1.Outcome
		leader  string
	}{
		"a fix":                       {neverReadyLeader(), stage.Args(), v1alpha1.OutcomeSucceeded, "v3"},
		"a fix that cannot be pulled": {neverReadyLeader(), stage.BadImage(), v1alpha1.OutcomeUndone, "v1"},
		"the next good release":       {stage.Args(), stage.Args(), v1alpha1.OutcomeSucceeded, "v3"},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			upgrade, guard, _ := leading(s, tc.v2)

			upgrade.Apply(forLife(stage.Release("v3"), tc.v3)...)

			guard.AwaitHistory(v1alpha1.OutcomeCancelled, tc.outcome)
			s.Expect(s.ReleasesThatLed()).To(HaveExactElements("v1", "v2", tc.leader))
		})
	}
}

// BenchmarkOutage measures from when the old leader stops until a pod that works leads again.
func BenchmarkOutage(b *testing.B) {
	for _, tc := range []struct {
		name, v2, then string
	}{
		{"a successor that crashes as it leads", "--crash-after=1ms", ""},
		{"rollout undo after 5 seconds", "--leading=live", "rollout undo deployment app"},
		{"baseline: a successor that is never Ready", "--leading=live", ""},
	} {
		b.Run(tc.name, func(b *testing.B) {
			var outages []time.Duration
			for b.Loop() {
				s := stage.New(b, shared.Cluster)
				upgrade := s.StuckUpgrade(1, forLife(), stage.Args(tc.v2))
				upgrade.Guard(stage.VerifyTimeout("2m")).AwaitStep(v1alpha1.StepVerify)
				if tc.then != "" {
					upgrade.AwaitPodOf("v2", stage.RunningUnready)
					s.Eventually(func() time.Duration { return time.Since(s.Terms()[0].Until) }).Should(BeNumerically(">", 5*time.Second))
					s.MustKubectl(tc.then)
				}
				s.AwaitLeader("v1")
				terms := s.Terms()
				outages = append(outages, terms[len(terms)-1].From.Sub(terms[0].Until))
			}
			stage.ReportTimes(b, outages)
		})
	}
}

func TestStartupProbeThatHasPassedDoesNotDelayTheUndo(t *testing.T) {
	s := newStage(t)
	passesAtOnce := container(func(c *corev1.Container) {
		handler := corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/live", Port: c.ReadinessProbe.HTTPGet.Port}}
		c.StartupProbe = &corev1.Probe{ProbeHandler: handler, PeriodSeconds: 1, FailureThreshold: longBudget}
	})
	upgrade := s.StuckUpgrade(1, forLife(passesAtOnce, stage.Args("--waiting=live")), neverReadyLeader())

	upgrade.Guard(quickVerify()).AwaitHistory(v1alpha1.OutcomeUndone)

	s.AwaitLeader("v1")
}
