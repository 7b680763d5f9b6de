package scenarios

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// replacesStalePodsAtOnce is the first release whose controller does so under Parallel by default.
// Earlier ones replace the highest pod, and then wait for it.
const replacesStalePodsAtOnce = 37

func TestParallelIsRepairedOnlyWhereItsControllerLeavesThePod(t *testing.T) {
	s := newStage(t)
	playParallelQuorum(s, s.Cluster.Version.Minor() < replacesStalePodsAtOnce)
}

// playParallelQuorum fixes a Parallel StatefulSet whose pods all crash, with a template whose pods
// need a quorum. It expects a repair if the controller leaves stale pods, and else no help at all.
func playParallelQuorum(s *stage.Stage, controllerLeavesPods bool) {
	s.T.Helper()
	s.LetMembersSeeEachOther()
	zk := s.StatefulSet(3, stage.Parallel, stage.Running(stage.Crashing()))
	var broken []*corev1.Pod
	for _, name := range []string{"zk-0", "zk-1", "zk-2"} {
		broken = append(broken, s.AwaitPod(name, stage.CrashLooping))
	}
	fixed := stage.Args("--quorum=2")

	if !controllerLeavesPods {
		zk.Guard().Status()
		zk.Apply(fixed)
		zk.AwaitRolledOut()
		s.ExpectNoChanges()
		return
	}
	zk.Apply(fixed)
	s.ExpectKept(broken[0], broken[1])
	zk.Guard(stage.StuckAfter("10s"))
	zk.AwaitRolledOut()
	// Once there is a quorum, the controller may get to the rest first.
	s.Eventually(s.Changes).ShouldNot(BeEmpty())
	s.Expect(s.Changes()).To(HaveEach(BeElementOf("evict zk-0", "evict zk-1", "evict zk-2")))
	s.Expect(len(s.Changes())).To(BeNumerically("<=", len(broken)))
}
