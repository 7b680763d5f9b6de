package stage

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
)

// LockName is the name of the operator fixture's lock, of either kind.
const LockName = "app-lock"

// Operator runs test/harness/fixtures/operator, which by default is leader-for-life and Ready only while
// it leads.
func Operator(args ...string) Template {
	return func(spec *corev1.PodSpec) {
		spec.Containers[0].Image = binaries.FixtureImage("operator")
		spec.Containers[0].ReadinessProbe.TimeoutSeconds = 1
		Args(args...)(spec)
	}
}

// Liveness kills a container after about eight seconds, which is less than a Lease lasts.
func Liveness(spec *corev1.PodSpec) {
	spec.Containers[0].LivenessProbe = Probe("/live", 8)
	spec.Containers[0].LivenessProbe.TimeoutSeconds = 1
}

// NamingLock sets leaderLock.lockRef to the operator fixture's lock.
func NamingLock(kind v1alpha1.LockKind) GuardOption {
	return func(spec *v1alpha1.RolloutGuardSpec) {
		spec.LeaderLock.LockRef = &v1alpha1.LockReference{Kind: kind, Name: LockName}
	}
}

// VerifyTimeout sets verifyTimeout.
func VerifyTimeout(duration v1alpha1.Duration) GuardOption {
	return func(spec *v1alpha1.RolloutGuardSpec) { spec.VerifyTimeout = duration }
}

// RecreatingHolders sets heldResource.action to Recreate.
func RecreatingHolders(spec *v1alpha1.RolloutGuardSpec) {
	spec.HeldResource.Action = v1alpha1.ActionRecreate
}

// LetOperatorsLead gives the operator fixture its rights and its journal.
func (s *Stage) LetOperatorsLead() {
	s.T.Helper()
	s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("journal")})
	s.Allow("operators",
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get"}},
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "create", "patch"}},
		rbacv1.PolicyRule{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: []string{"get", "create", "update"}})
}

// Term is one process's time as the leader, by its own account.
type Term struct {
	Release, Pod string
	From, Until  time.Time
}

// Terms reads the journal, and fails the test if two pods have ever led at once.
func (s *Stage) Terms() []Term {
	s.T.Helper()
	journal := &corev1.ConfigMap{ObjectMeta: s.Meta("journal")}
	s.Expect(s.Read(journal)()).To(gomega.Succeed())
	var terms []Term
	for _, key := range slices.Sorted(maps.Keys(journal.Data)) {
		nanoseconds, err := strconv.ParseInt(key, 10, 64)
		s.Expect(err).NotTo(gomega.HaveOccurred())
		entry, last := strings.Fields(journal.Data[key]), len(terms)-1
		if entry[0] == "stopped" {
			terms[last].Until = time.Unix(0, nanoseconds)
			continue
		}
		s.Expect(last < 0 || !terms[last].Until.IsZero()).To(gomega.BeTrue(), "two leaders at once: %v", journal.Data)
		terms = append(terms, Term{Release: entry[1], Pod: entry[2], From: time.Unix(0, nanoseconds)})
	}
	return terms
}

// ReleasesThatLed lists the releases in the order in which they led. Unlike the number of terms, it
// does not depend on whether a waiter took the lock in the moment in which it was restarted.
func (s *Stage) ReleasesThatLed() []string {
	s.T.Helper()
	var releases []string
	for _, term := range s.Terms() {
		releases = append(releases, term.Release)
	}
	return slices.Compact(releases)
}

// AwaitLeader waits until a pod of a release leads and is Ready.
func (s *Stage) AwaitLeader(release string) *corev1.Pod {
	s.T.Helper()
	return s.AwaitHolder(release, Ready)
}

// AwaitHolder waits until a pod of a release leads and is in some state.
func (s *Stage) AwaitHolder(release string, state PodState) (holder *corev1.Pod) {
	s.T.Helper()
	s.Eventually(func(g gomega.Gomega) {
		terms := s.Terms()
		g.Expect(terms).NotTo(gomega.BeEmpty())
		g.Expect(terms[len(terms)-1]).To(gomega.And(gomega.HaveField("Release", release), gomega.HaveField("Until", gomega.BeZero())))
		var err error
		holder, err = s.Pod(terms[len(terms)-1].Pod)
		g.Expect(holder, err).To(gomega.Satisfy(state))
	}).Should(gomega.Succeed(), "release %s does not lead", release)
	return holder
}

// Upgrade is a Deployment of the operator fixture that is stuck between two releases.
type Upgrade struct {
	Deployment

	// Old is the leader of release v1, and Waiter a pod of v2.
	Old, Waiter *corev1.Pod
}

// StuckUpgrade starts release v1 from a template, applies v2 with more changes, and shows that
// Kubernetes leaves it at that.
func (s *Stage) StuckUpgrade(replicas int32, template []Template, v2 ...Template) Upgrade {
	s.T.Helper()
	s.LetOperatorsLead()
	return s.Deployment(replicas, template...).UpgradeUntilStuck(template, v2...)
}

// UpgradeUntilStuck is the second half of StuckUpgrade.
func (w Deployment) UpgradeUntilStuck(template []Template, v2 ...Template) Upgrade {
	w.stage.T.Helper()
	upgrade := Upgrade{Deployment: w, Old: w.stage.AwaitLeader("v1")}
	w.Apply(slices.Concat(template, []Template{Release("v2")}, v2)...)
	upgrade.Waiter = w.AwaitPodOf("v2", func(pod *corev1.Pod) bool { return len(pod.Status.ContainerStatuses) > 0 })
	w.stage.ExpectKept(upgrade.Old)
	return upgrade
}
