package stage

import (
	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

// PlayParallelQuorum fixes a Parallel StatefulSet whose pods all crash, with a template whose pods
// need a quorum. It expects a repair if the controller leaves stale pods, and else no help at all.
func (s *Stage) PlayParallelQuorum(controllerLeavesPods bool) {
	s.T.Helper()
	s.LetMembersSeeEachOther()
	zk := s.StatefulSet(3, Parallel, Running(Crashing()))
	var broken []*corev1.Pod
	for _, name := range []string{"zk-0", "zk-1", "zk-2"} {
		broken = append(broken, s.AwaitPod(name, CrashLooping))
	}
	fixed := Args("--quorum=2")

	if !controllerLeavesPods {
		zk.Guard().Status()
		zk.Apply(fixed)
		zk.AwaitRolledOut()
		s.ExpectNoChanges()
		return
	}
	zk.Apply(fixed)
	s.ExpectKept(broken[0], broken[1])
	zk.Guard(StuckAfter("10s"))
	zk.AwaitRolledOut()
	// Once there is a quorum, the controller may get to the rest first.
	s.Eventually(s.Changes).ShouldNot(gomega.BeEmpty())
	s.Expect(s.Changes()).To(gomega.HaveEach(gomega.BeElementOf("evict zk-0", "evict zk-1", "evict zk-2")))
	s.Expect(len(s.Changes())).To(gomega.BeNumerically("<=", len(broken)))
}
