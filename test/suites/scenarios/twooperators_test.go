//go:build e2e

package scenarios

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// helmOperatorPod runs a version of the real helm-operator, with a lock and chart values of its
// own. The preStop hook keeps SIGTERM from it, as a wrapper script does that does not pass it on.
// Only a real kubelet mounts the chart.
func helmOperatorPod(s *stage.Stage, version string) stage.Template {
	watches, err := cluster.Watches("/files/chart", map[string]string{"note": version})
	s.Expect(err).NotTo(HaveOccurred())
	files := &corev1.ConfigMap{ObjectMeta: s.Meta("operator-" + version), Data: map[string]string{"watches.yaml": string(watches)}}
	volume := &corev1.ConfigMapVolumeSource{Items: []corev1.KeyToPath{{Key: "watches.yaml", Path: "watches.yaml"}}}
	chart := os.DirFS(filepath.Join(s.Cluster.Binaries.Root, cluster.StoreChart))
	s.Expect(fs.WalkDir(chart, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(chart, path)
		key := strings.ReplaceAll(path, "/", "-")
		files.Data[key], volume.Items = string(content), append(volume.Items, corev1.KeyToPath{Key: key, Path: "chart/" + path})
		return err
	})).To(Succeed())
	s.Create(files)
	volume.Name = files.Name
	return func(spec *corev1.PodSpec) {
		spec.TerminationGracePeriodSeconds = new(int64(30))
		spec.Volumes = []corev1.Volume{{Name: "files", VolumeSource: corev1.VolumeSource{ConfigMap: volume}}}
		spec.Containers[0] = corev1.Container{
			Name:  "app",
			Image: binaries.FixtureImage("helm-operator"),
			Args: []string{
				"run", "--watches-file=/files/watches.yaml", "--leader-elect", "--leader-election-id=lock-" + version,
				"--metrics-bind-address=0", "--health-probe-bind-address=0",
			},
			Env:          []corev1.EnvVar{{Name: "WATCH_NAMESPACE", Value: s.Namespace}},
			VolumeMounts: []corev1.VolumeMount{{Name: "files", MountPath: "/files"}},
			Lifecycle:    &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 30}}},
		}
	}
}

type operatorUpgrade struct {
	s     *stage.Stage
	store *stage.Store
	old   *corev1.Pod
	claim types.UID
	guard stage.Guard
}

func upgradeHelmOperator(s *stage.Stage, guard stage.GuardOption) operatorUpgrade {
	s.AwaitFencing()
	s.Allow("operators", rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"*"}})
	app := s.Deployment(1, helmOperatorPod(s, "v1"))
	u := operatorUpgrade{s: s, store: s.Store().Install(), old: app.AwaitPodOf("", stage.Ready), guard: app.Guard(guard, stage.StuckAfter("1m"))}
	u.claim = u.store.AwaitClaim()
	u.guard.Status()
	app.Apply(helmOperatorPod(s, "v2"))
	s.Eventually(u.store.Upgrades).ShouldNot(BeZero())
	return u
}

// keptClaim waits for the end of the upgrade.
func (u operatorUpgrade) keptClaim() bool {
	u.s.Eventually(u.s.Read(u.old)).Should(MatchError(ContainSubstring("not found")))
	claim, err := u.store.Claim()
	return err == nil && claim.UID == u.claim && claim.DeletionTimestamp == nil
}

func TestOldHelmOperatorIsFenced(t *testing.T) {
	s := newStage(t)
	upgrade := upgradeHelmOperator(s, stage.Fencing)

	s.Expect(upgrade.keptClaim()).To(BeTrue())
	s.Expect(upgrade.guard.AwaitHistory(v1alpha1.OutcomeSucceeded).Pod).To(Equal(upgrade.old.Name))
	s.Eventually(upgrade.store.Note).Should(Equal("v2"))
	upgrade.store.AwaitHealthy()
}

// BenchmarkTwoHelmOperators counts the operator upgrades after which the claim is the same, and the
// Helm upgrades in each. The baseline's guard only reports.
func BenchmarkTwoHelmOperators(b *testing.B) {
	for _, action := range []v1alpha1.Action{v1alpha1.ActionFence, v1alpha1.ActionReport} {
		b.Run(string(action), func(b *testing.B) {
			var kept, helmUpgrades float64
			var running []operatorUpgrade
			finish := func(atMost int) {
				for ; len(running) > atMost; running = running[1:] {
					if running[0].keptClaim() {
						kept++
					}
					helmUpgrades += float64(running[0].store.Upgrades())
					running[0].s.MustKubectl("delete deployment app --wait=false")
				}
			}
			for b.Loop() {
				running = append(running, upgradeHelmOperator(stage.New(b, shared.Cluster), func(spec *v1alpha1.RolloutGuardSpec) { spec.SplitBrain.Action = action }))
				finish(2)
			}
			finish(0)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(kept, "claims-kept")
			b.ReportMetric(helmUpgrades/float64(b.N), "helm-upgrades/op")
		})
	}
}
