package stage

import (
	"slices"
	"strings"

	"github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/standin"
)

// Deadlock is one that the default policy reports, and the profile proactive repairs.
type Deadlock struct {
	Finding v1alpha1.FindingType
	// Veto is what holds the default policy back.
	Veto v1alpha1.VetoReason
	// Play brings it about, and shows that Kubernetes leaves it at that.
	Play func(*Stage) Stuck
}

// Stuck is a workload in a deadlock.
type Stuck struct {
	Guard func(...GuardOption) Guard
	// AwaitRepaired waits until the rollout is complete.
	AwaitRepaired func()
	// Removals are the pods whose removal repairs it, or nil for a Recreate.
	Removals []string
}

// ExpectRepaired waits for the repair, and checks that the guardian removed no other pod and that no remedy failed.
func (s *Stage) ExpectRepaired(stuck Stuck, guard Guard) {
	s.T.Helper()
	stuck.AwaitRepaired()
	guard.AwaitOutcome(v1alpha1.OutcomeSucceeded)
	s.Expect(guard.Status().History).NotTo(gomega.ContainElement(gomega.HaveField("Outcome", gomega.Satisfy(v1alpha1.Outcome.IsFailure))))
	var removed []string
	for _, change := range s.possibleChanges() {
		if _, pod, _ := strings.Cut(change, " "); !strings.Contains(pod, "/") {
			removed = append(removed, pod)
		}
	}
	if stuck.Removals != nil {
		s.Expect(removed).To(gomega.ConsistOf(stuck.Removals))
	} else if s.Cluster.Audited() {
		s.Expect(removed).To(gomega.HaveEach(gomega.HavePrefix(guard.Status().History[0].Evidence.TargetRevision)), "only new pods may be restarted")
	}
}

// Deadlocks lists them by name. The scenarios and the fault suite both play them.
func Deadlocks() map[string]Deadlock {
	const report, outdated, leftover = v1alpha1.VetoReportOnly, v1alpha1.FindingOutdatedPod, v1alpha1.FindingLeftoverPod
	held := func(holding func(*Stage) []Template, waits PodState) Deadlock {
		return Deadlock{v1alpha1.FindingHeldResource, report, func(s *Stage) Stuck { return s.HeldUpgrade(holding(s), waits).stuck() }}
	}
	return map[string]Deadlock{
		"pull Secret":       {outdated, report, (*Stage).latePullSecret},
		"copied ConfigMap":  {outdated, report, (*Stage).copiedConfigMap},
		"ended pod":         {leftover, report, (*Stage).endedPodBeforeRecreate},
		"unready surplus":   {leftover, report, (*Stage).unreadySurplus},
		"surplus and quota": {leftover, report, (*Stage).surplusWithQuota},
		"memory":            held((*Stage).MostOfTheMemory, Unschedulable),
		"topology spread":   held((*Stage).OnlySpreadSlot, Unschedulable),
		"ResourceClaim":     held((*Stage).OnlyDevice, Unschedulable),
		"undeclared port":   held((*Stage).UndeclaredPort, CrashLooping),
		"file lock":         held((*Stage).LockedFile, CrashLooping),
		"budget":            {v1alpha1.FindingStaleRevision, v1alpha1.VetoDisruptionBudget, (*Stage).twoMembersBehindABudget},
	}
}

func (w StatefulSet) stuck(removals ...string) Stuck {
	return Stuck{Guard: w.Guard, AwaitRepaired: func() { w.AwaitRolledOut() }, Removals: removals}
}

func (w Deployment) stuck(removals ...string) Stuck {
	return Stuck{Guard: w.Guard, AwaitRepaired: func() { w.AwaitRolledOut() }, Removals: removals}
}

// HeldUpgrade rolls out one pod, applies v2, and shows that the new pod waits while the old one stays.
func (s *Stage) HeldUpgrade(template []Template, waits PodState, v2 ...Template) Upgrade {
	s.T.Helper()
	app := s.Deployment(1, template...).AwaitRolledOut()
	upgrade := Upgrade{Deployment: app, Old: app.AwaitPodOf("", Ready)}
	app.Apply(slices.Concat(template, []Template{Release("v2")}, v2)...)
	upgrade.Waiter = app.AwaitPodOf("v2", waits)
	s.ExpectKept(upgrade.Old)
	return upgrade
}

func (s *Stage) latePullSecret() Stuck {
	s.AddNode("0", nil)
	zk := s.StatefulSet(1, Running(s.OnOwnNodes(), func(spec *corev1.PodSpec) { spec.Containers[0].Image += standin.PrivateSuffix }))
	pod := s.AwaitPod("zk-0", CannotPull)
	s.MustKubectl(`patch serviceaccount default --patch={"imagePullSecrets":[{"name":"registry"}]}`)
	s.ExpectKept(pod)
	return zk.stuck("zk-0")
}

func (s *Stage) copiedConfigMap() Stuck {
	settings := s.BadSettings()
	zk := s.StatefulSet(2, Parallel, Running(CopiesSettings))
	pods := []*corev1.Pod{s.AwaitPod("zk-0", CrashLooping), s.AwaitPod("zk-1", CrashLooping)}
	settings.SetMode("good")
	s.ExpectKept(pods...)
	return zk.stuck("zk-0", "zk-1")
}

// EndedPodAndRecreate returns a Deployment with the Recreate strategy, one pod that runs and one that has ended.
func (s *Stage) EndedPodAndRecreate() (app Deployment, ended *corev1.Pod) {
	s.T.Helper()
	app = s.Deployment(1, Args("--ignore-sigterm")).AwaitRolledOut()
	app.Edit(func(spec *appsv1.DeploymentSpec) {
		spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	})
	ended = app.AwaitPodOf("", Ready)
	s.Edit(ended, func() { ended.Spec.ActiveDeadlineSeconds = new(int64(1)) })
	s.AwaitPod(ended.Name, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })
	app.AwaitPodOf("", Ready)
	return app.AwaitRolledOut(), ended
}

func (s *Stage) endedPodBeforeRecreate() Stuck {
	if s.Cluster.Version.Minor() >= 37 {
		s.T.Skip("Kubernetes 1.37 gets past an ended pod by itself")
	}
	app, ended := s.EndedPodAndRecreate()
	app.Apply(Release("v2"))
	s.ExpectKept(ended)
	return app.stuck(ended.Name)
}

func (s *Stage) unreadySurplus() Stuck {
	s.LetMembersSeeEachOther()
	zk := s.StatefulSet(3, Running(Args("--obey"))).AwaitRolledOut()
	s.Order("zk-1", "unready")
	s.Order("zk-2", "unready")
	surplus := []*corev1.Pod{s.AwaitPod("zk-1", RunningUnready), s.AwaitPod("zk-2", RunningUnready)}
	zk.Edit(func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32(1)) })
	s.ExpectKept(surplus...)
	return zk.stuck("zk-2")
}

// PodQuota creates the ResourceQuota "team", and waits until it is in force.
func (s *Stage) PodQuota(pods string) {
	s.T.Helper()
	s.MustKubectl("create quota team --hard=pods=" + pods)
	s.Eventually(s.MustKubectl).WithArguments("get quota team --output=jsonpath={.status.used.pods}").ShouldNot(gomega.BeEmpty())
}

func (s *Stage) surplusWithQuota() Stuck {
	zk := s.StatefulSet(2).AwaitRolledOut()
	s.PodQuota("1")
	s.MustKubectl("delete pod zk-0")
	zk.Edit(func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32(1)) })
	s.ExpectKept(s.AwaitPod("zk-1", Ready))
	return zk.stuck("zk-1")
}

// twoMembersBehindABudget plays a bad template, the loss of pod 0, which returns on it, and the revert.
func (s *Stage) twoMembersBehindABudget() Stuck {
	zk := s.StatefulSet(3).AwaitRolledOut()
	s.Budget("zk", "zk", 1)
	zk.Apply(Crashing())
	highest := s.AwaitPod("zk-2", CrashLooping)
	s.Delete(&corev1.Pod{ObjectMeta: s.Meta("zk-0")})
	lowest := s.AwaitPod("zk-0", CrashLooping)
	zk.Apply()
	s.ExpectKept(lowest, highest)
	return zk.stuck("zk-0", "zk-2")
}
