package faults

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/proxy"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

//nolint:gochecknoglobals // Flags of a test have no other place.
var (
	matrixCells = flag.Int("cells", 7, "how many cells of TestMatrix to play, or 0 for all")
)

// cell is one writer that interferes at one step of a Recreate.
type cell struct {
	writer, held string
	step         v1alpha1.RemedyStep
	// works is true if release v2 is a good one.
	works bool
}

func (c cell) String() string {
	return fmt.Sprintf("%s/%s/%s/%s", c.writer, c.held, map[bool]string{true: "good", false: "bad"}[c.works], c.step)
}

// cellsOf leaves out the steps that a remedy does not take: a good release is not undone, and a
// resource has no standbys or waiters to restart.
func cellsOf(writer string) (cells []cell) {
	for _, held := range []string{"ConfigMap", "Lease", "node"} {
		for _, step := range proxy.Steps() {
			if held == "node" && (step == v1alpha1.StepRetireStandbys || strings.HasSuffix(string(step), "RestartWaiters")) {
				continue
			}
			cells = append(cells, cell{writer, held, step, false})
			if !strings.HasPrefix(string(step), "Undo") {
				cells = append(cells, cell{writer, held, step, true})
			}
		}
	}
	return cells
}

// TestMatrix has other writers interfere at each step of a Recreate. A slice has each writer in turn.
func TestMatrix(t *testing.T) {
	t.Parallel()
	names, random := slices.Sorted(maps.Keys(writers())), slice.Random()
	for i, writer := range names {
		cells := cellsOf(writer)
		random.Shuffle(len(cells), func(a, b int) { cells[a], cells[b] = cells[b], cells[a] })
		if *matrixCells > 0 {
			cells = cells[:min(len(cells), (*matrixCells+len(names)-1-i)/len(names))]
		}
		for _, c := range cells {
			t.Run(c.String(), func(t *testing.T) { c.play(newStage(t)) })
		}
	}
}

// writer prepares before the remedy. It returns what it does while the guardian is held at a step.
type writer func(*stage.Stage, stage.Deployment) (interfere func())

func writers() map[string]writer {
	command := func(command string) writer {
		return func(s *stage.Stage, _ stage.Deployment) func() { return func() { s.MustKubectl(command) } }
	}
	return map[string]writer{
		"undo":    command("rollout undo deployment app"),
		"restart": command("rollout restart deployment app"),
		"autoscaler": func(s *stage.Stage, app stage.Deployment) func() {
			return func() {
				last := 2
				if app.Get().Spec.Template.Spec.Affinity != nil {
					last = 1 // It has only one node.
				}
				for _, replicas := range []int{4, last} {
					s.MustKubectl(fmt.Sprint("scale deployment app --replicas=", replicas))
					app.Edit(func(*appsv1.DeploymentSpec) {}) // Waits for the Deployment controller.
				}
			}
		},
		"reverter": func(_ *stage.Stage, app stage.Deployment) func() {
			app.KeepSpec()
			return func() {}
		},
		"flux": func(_ *stage.Stage, app stage.Deployment) func() {
			app.Edit(func(spec *appsv1.DeploymentSpec) { spec.RevisionHistoryLimit = new(int32) })
			return app.KeepApplying().AwaitRound
		},
		"replace": func(s *stage.Stage, app stage.Deployment) func() {
			manifest := app.Manifest()
			return func() {
				// kubectl reads the resource version just before it writes, which a status update can outrun.
				s.Eventually(func() error {
					_, err := s.Kubectl(manifest, "replace", "--filename=-")
					s.Expect(err == nil || strings.Contains(err.Error(), "the object has been modified")).To(BeTrue(), "%v", err)
					return err
				}).Should(Succeed())
			}
		},
		"drain": func(s *stage.Stage, _ stage.Deployment) func() {
			return func() {
				s.MustKubectl("cordon " + s.Namespace + "-0")
				s.AddNode("spare", nil)
				s.MustKubectl("drain --skip-wait-for-delete-timeout=1 " + s.Namespace + "-0")
			}
		},
	}
}

func (c cell) play(s *stage.Stage) {
	app := c.stuck(s)
	interfere := writers()[c.writer](s, app)
	await, release := shared.HoldAtStep(s, c.step)
	guard := app.Guard(stage.RecreatingHolders, stage.VerifyTimeout("20s"), func(spec *v1alpha1.RolloutGuardSpec) {
		if c.held == "Lease" {
			stage.NamingLock(v1alpha1.LockLease)(spec)
		}
	})

	await()
	interfere()
	left := app.Get()
	release()

	settled := func(g Gomega) {
		status := guard.Status()
		g.Expect(status.Remedy).To(BeNil())
		g.Expect(status.Findings).NotTo(ContainElement(HaveField("BlockedBy", BeEmpty())))
		g.Expect(serving(s)).To(ContainElement(Satisfy(func(release string) bool { return release == "v1" || c.works })))
		if len(status.Findings) == 0 {
			g.Expect(app.Get().Status).To(Satisfy(func(d appsv1.DeploymentStatus) bool { return d.Replicas == d.UpdatedReplicas }))
		}
	}
	s.Eventually(func(g Gomega) { g.Consistently(settled, "3s", "500ms").Should(Succeed()) }).Should(Succeed())
	if c.held != "node" {
		s.Terms() // Fails if two pods ever led at once.
	}
	app.ExpectNoTrace(left.Spec)
	s.Expect(managers(app.Get())).To(Equal(managers(left)))
	s.Expect(s.Changes()).NotTo(ContainElement(ContainSubstring("deployments/")))
}

// release is what makes v2 good or bad. Only one that works at first gets as far as its probation.
func (c cell) release() stage.Template {
	switch late := c.step == v1alpha1.StepProbation; {
	case c.works:
		return stage.Args()
	case c.held == "node" && late:
		return stage.Args("--exit=1", "--after=15s")
	case c.held == "node":
		return stage.NeverReady()
	case late:
		return stage.Args("--crash-after=15s")
	default:
		return stage.Args("--leading=live")
	}
}

// stuck sets up the deadlock.
func (c cell) stuck(s *stage.Stage) stage.Deployment {
	v2 := c.release()
	if c.held == "node" {
		template := s.Slots(1)
		app := s.Deployment(1, template...).AwaitRolledOut()
		app.Apply(append(template, stage.Release("v2"), v2)...)
		app.AwaitPodOf("v2", stage.Unschedulable)
		return app
	}
	s.AddNode("0", nil)
	template := []stage.Template{s.OnOwnNodes(), stage.Operator(map[string]string{"Lease": "--lock=lease", "ConfigMap": "--lock=for-life"}[c.held])}
	if c.step != v1alpha1.StepRetireStandbys {
		return s.StuckUpgrade(1, template, v2).Deployment
	}
	// The standby is of a revision that was abandoned, and is as good or bad as the one after it.
	upgrade := s.StuckUpgrade(3, template, v2)
	upgrade.Apply(append(template, stage.Release("v2"), v2, stage.Args("--port=8080"))...)
	return upgrade.Deployment
}

// serving returns the releases of the pods that are Ready.
func serving(s *stage.Stage) (releases []string) {
	var pods corev1.PodList
	s.Expect(s.Cluster.Client.List(s.T.Context(), &pods, client.InNamespace(s.Namespace))).To(Succeed())
	for i := range pods.Items {
		if pod := &pods.Items[i]; stage.Ready(pod) && pod.DeletionTimestamp == nil {
			releases = append(releases, cmp.Or(stage.ReleaseOf(pod), "v1"))
		}
	}
	return releases
}

// managers returns who owns which of a Deployment's fields, but for its own controller.
func managers(deployment *appsv1.Deployment) map[string]string {
	owned := map[string]string{}
	for _, entry := range deployment.ManagedFields {
		if entry.Manager != "kube-controller-manager" {
			owned[entry.Manager+" "+string(entry.Operation)+" "+entry.Subresource] = string(entry.FieldsV1.GetRawBytes())
		}
	}
	return owned
}
