//go:build upgrade

package outage

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// A standby of version 0.1.0 takes an expired Lease at once, also just after an outage.
func TestOutageBesideTheFirstRelease(t *testing.T) {
	t.Parallel()
	s := electionStage(t)
	_, firstRelease, err := s.Cluster.Binaries.Release(t.Context(), "699b843")
	s.Expect(err).NotTo(HaveOccurred())
	holder := leaseHolder(s)
	leader := newLink(s).launch("").awaitReady()
	s.Eventually(holder).ShouldNot(BeEmpty())
	first, _ := holder()
	old := newLink(s).launch(firstRelease).awaitReady()
	guard := s.StatefulSet(1).Guard()
	guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonGuarding)
	s.Consistently(holder).WithTimeout(20 * time.Second).Should(Equal(first))

	leader.refuse()
	old.refuse()
	written := leader.writes.Load()
	guard.Edit(stage.Suspended(true))
	expectAlive(s, 20*time.Second, leader, old)
	old.accept()
	s.Eventually(holder).ShouldNot(Equal(first))
	leader.accept()

	guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonSuspended)
	s.Eventually(leader.Logged).WithArguments("Another replica leads now").Should(BeTrue())
	leader.awaitReady()
	s.Expect(leader.writes.Load()).To(Equal(written))
	old.Stop(time.Minute)
	guard.Edit(stage.Suspended(false))
	guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonGuarding)
	s.Expect(leader.Exited()).To(BeFalse())
}
