package scenarios

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// BenchmarkTimeWithNoLeader upgrades an operator once for each iteration, and fails unless every
// repair succeeds. It measures from when the old process stops leading until the new one starts.
func BenchmarkTimeWithNoLeader(b *testing.B) {
	for _, tc := range []struct {
		name     string
		template templates
		guard    stage.GuardOption
	}{
		{"for life", forLife(stage.Liveness), discovering},
		{"named Lease", onLease(stage.Liveness), stage.NamingLock(v1alpha1.LockLease)},
		{"baseline: for life, with strategy Recreate and no guard", forLife(stage.Liveness), nil},
	} {
		b.Run(tc.name, func(b *testing.B) {
			var gaps []time.Duration
			var guards []stage.Guard
			for b.Loop() {
				s := stage.New(b, shared.Cluster)
				s.LetOperatorsLead()
				app := s.Deployment(1, tc.template...)
				s.AwaitLeader("v1")
				if tc.guard == nil {
					app.Edit(func(spec *appsv1.DeploymentSpec) {
						spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
					})
				} else {
					guards = append(guards, app.Guard(tc.guard, quickVerify()))
				}
				app.Apply(append(tc.template, stage.Release("v2"))...)
				s.AwaitLeader("v2")
				// A waiter can take the lock in the moment in which it is restarted, which adds a short term.
				s.Expect(s.ReleasesThatLed()).To(HaveExactElements("v1", "v2"))
				terms := s.Terms()
				gaps = append(gaps, terms[len(terms)-1].From.Sub(terms[0].Until))
			}
			for _, guard := range guards {
				guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
			}
			stage.ReportTimes(b, gaps)
		})
	}
}
