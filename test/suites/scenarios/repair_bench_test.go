package scenarios

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// BenchmarkRepairTime measures the most common repairs, from the creation of the guard until the
// guardian's part is done: the last stale pod is replaced, or the new release leads.
func BenchmarkRepairTime(b *testing.B) {
	replaced := func(s *stage.Stage, zk stage.StatefulSet, broken *corev1.Pod) func() {
		return func() {
			zk.Guard()
			s.Eventually(s.Pod).WithArguments(broken.Name).Should(HaveField("UID", Not(Equal(broken.UID))))
		}
	}
	for _, tc := range []struct {
		name  string
		stuck func(*stage.Stage) (repair func())
	}{
		{"a bad image reverted", func(s *stage.Stage) func() {
			zk := s.StatefulSet(2)
			return replaced(s, zk, zk.BreakAndRevert("zk-1"))
		}},
		{"a crash fixed forward", func(s *stage.Stage) func() {
			return replaced(s, crashingBeforeAFix(s), s.AwaitPod("zk-0", stage.CrashLooping))
		}},
		{"two of three crash", func(s *stage.Stage) func() {
			zk := obedient(s, 3)
			broken := crash(s, "zk-1", "zk-2")
			zk.Apply(stage.Release("fixed"))
			s.ExpectKept(broken...)
			return replaced(s, zk, broken[1])
		}},
		{"a lock handed over", func(s *stage.Stage) func() {
			upgrade := s.StuckUpgrade(1, forLife())
			return func() {
				upgrade.Guard()
				s.AwaitLeader("v2")
			}
		}},
	} {
		b.Run(tc.name, func(b *testing.B) {
			var times []time.Duration
			for b.Loop() {
				s := stage.New(b, shared.Cluster)
				s.SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
				repair := tc.stuck(s)
				started := time.Now()
				repair()
				times = append(times, time.Since(started))
			}
			stage.ReportTimes(b, times)
		})
	}
}
