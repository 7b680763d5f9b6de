package stage

import (
	"fmt"
	"slices"
	"time"

	"github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/sim"
)

// player plays a schedule of the simulation on a stage.
type player struct {
	*Stage
	sim.Setup

	guard Guard
	// base is what every template has.
	base []Template
	// releases has the behaviour of each release so far. The first is named v1.
	releases []sim.Behaviour

	apply func(...Template)
	scale func(int32)
}

// Play plays a schedule of the kind that sim.Sample gives. It returns a function, for Eventually, that
// describes the workload as the simulation does at its end.
func (s *Stage) Play(schedule sim.Schedule) func(gomega.Gomega) sim.End {
	s.T.Helper()
	p := &player{Stage: s, Setup: schedule.Setup}
	p.install()
	due, latest, previous := time.Now(), 1, 0
	for _, fault := range schedule.Faults {
		due = due.Add(time.Duration(fault.AfterMillis) * time.Millisecond)
		time.Sleep(time.Until(due)) // The time is part of the schedule.
		switch fault.Kind {
		case sim.Apply:
			latest, previous = p.newRelease(fault.Release), latest
		case sim.Restart:
			latest, previous = p.newRelease(p.releases[latest-1]), latest
		case sim.Revert:
			latest, previous = previous, latest
		case sim.Scale:
			p.scale(fault.N)
			continue
		default:
			s.T.Fatalf("a fault of kind %s can only be simulated", fault.Kind)
		}
		p.apply(p.template(latest)...)
	}
	return p.state
}

func (p *player) install() {
	switch p.Workload {
	case sim.LeaderForLife:
		p.base = []Template{Operator()}
	case sim.Lease:
		p.base = []Template{Operator("--lock=lease")}
	case sim.OnePerNode:
		p.base = p.Slots(int(p.Replicas))
	case sim.Members:
	case sim.FullQuota:
		p.T.Fatal("no schedule with a quota can be played")
	}
	if p.Liveness {
		p.base = append(p.base, Liveness)
	}
	first := p.template(p.newRelease(sim.Works))
	settings := func(spec *v1alpha1.RolloutGuardSpec) { spec.Settings = p.GuardSettings() }
	if p.Workload == sim.Members {
		zk := p.StatefulSet(p.Replicas, Running(first...), MinReady(p.MinReadySeconds())).AwaitRolledOut()
		p.guard, p.apply = zk.Guard(settings), zk.Apply
		p.scale = func(n int32) { zk.Edit(func(set *appsv1.StatefulSet) { set.Spec.Replicas = &n }) }
		return
	}
	p.LetOperatorsLead()
	app := p.Deployment(p.Replicas, first...)
	app.Edit(p.Adjust)
	if p.Workload == sim.OnePerNode {
		app.AwaitRolledOut()
	}
	p.Eventually(app.Get).Should(gomega.HaveField("Status.AvailableReplicas", gomega.BeNumerically(">", 0)))
	p.guard, p.apply = app.Guard(settings), app.Apply
	p.scale = func(n int32) { app.Edit(func(spec *appsv1.DeploymentSpec) { spec.Replicas = &n }) }
}

func (p *player) newRelease(behaviour sim.Behaviour) (number int) {
	p.releases = append(p.releases, behaviour)
	return len(p.releases)
}

func (p *player) template(number int) []Template {
	changes := map[sim.Behaviour]Template{
		sim.Works: Args(), sim.BadImage: BadImage(), sim.Crashes: Crashing(), sim.NeverReady: NeverReady(),
		sim.CrashesSoon: Args("--exit=3", "--after="+sim.Soon.String()),
	}
	if p.Workload == sim.LeaderForLife || p.Workload == sim.Lease {
		changes[sim.NeverReady], changes[sim.CrashesSoon] = Args("--leading=live"), Args("--crash-after="+sim.Soon.String())
	}
	return slices.Concat(p.base, []Template{Release(fmt.Sprint("v", number)), changes[p.releases[number-1]]})
}

func (p *player) state(g gomega.Gomega) (end sim.End) {
	var pods corev1.PodList
	g.Expect(p.Cluster.Client.List(p.T.Context(), &pods, client.InNamespace(p.Namespace))).To(gomega.Succeed())
	for i := range pods.Items {
		pod, number := &pods.Items[i], 0
		_, err := fmt.Sscanf(ReleaseOf(pod), "v%d", &number)
		g.Expect(err).NotTo(gomega.HaveOccurred())
		if end.Pods = append(end.Pods, ReleaseOf(pod)); Ready(pod) && p.releases[number-1] == sim.Works {
			end.Serving = append(end.Serving, ReleaseOf(pod))
		}
	}
	slices.Sort(end.Pods)
	slices.Sort(end.Serving)
	status := p.guard.Status()
	g.Expect(status.Remedy).To(gomega.BeNil())
	end.History = sim.History(status)
	return end
}
