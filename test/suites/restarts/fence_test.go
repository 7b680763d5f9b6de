package restarts

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func TestFencesAreRebuiltAfterARestart(t *testing.T) {
	s := stage.New(t, shared.Cluster)
	s.AwaitFencing()
	s.LetOperatorsLead()
	app := s.Deployment(1, stage.Operator())
	old := s.AwaitLeader("v1")
	app.Apply(stage.Operator("--lock=lease", "--lock-name=next", "--leading=live"))
	app.Guard(stage.Fencing)
	s.Eventually(s.Fences).Should(HaveLen(1))

	s.Expect(shared.Crash(t.Context(), func() {
		fence := s.Fences()[0]
		s.Delete(&fence)
		orphan := &v1alpha1.RolloutFence{Spec: v1alpha1.RolloutFenceSpec{Namespace: s.Namespace, Guard: "gone", Reason: "ReleaseLoop", Release: "orphan"}}
		orphan.Name = orphan.Spec.Name()
		s.Create(orphan)
	})).To(Succeed())

	s.Eventually(s.Fences).Should(HaveExactElements(HaveField("Spec.Pod", Equal(&v1alpha1.FencedPod{Name: old.Name, UID: old.UID}))))
}
