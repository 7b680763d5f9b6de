package scenarios

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func TestReportedByDefaultAndRepairedByProactive(t *testing.T) {
	t.Parallel()
	for name, deadlock := range slice.Third(stage.Deadlocks()) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			stuck := deadlock.Play(s)
			guard := stuck.Guard(stage.VerifyTimeout("20s"))
			if finding := guard.AwaitFinding(deadlock.Finding, deadlock.Veto); deadlock.Veto == v1alpha1.VetoReportOnly {
				s.Expect(finding.Message).To(MatchRegexp(`\.action is Report\. Set it to \w+, as the profile proactive does`))
			}
			s.ExpectNoChanges()

			guard.Edit(stage.Proactive)

			s.ExpectRepaired(stuck, guard)
		})
	}
}

func TestBrokenTargetWarnsOfRestarts(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(2).AwaitRolledOut()
	zk.Apply(stage.Crashing())
	zk.Guard(stage.Proactive).AwaitCause(v1alpha1.FindingFailingRevision, "ContainerCrashed", "any member that restarts as a new pod will come back broken")
	s.ExpectNoChanges()
}

func TestProactiveLeavesAMemberThatHasWorkedToItsBudget(t *testing.T) {
	s := newStage(t)
	zk := obedient(s, 1)
	s.Budget("zk", "zk", 0)
	crash(s, "zk-0")
	zk.Apply(stage.Release("fixed"))
	expectRefusal(s, zk.Guard(stage.Proactive), v1alpha1.FindingStaleRevision, v1alpha1.VetoDisruptionBudget, "AlwaysAllow")
}

func TestStartupProbeThatKeepsKillingAPod(t *testing.T) {
	t.Parallel()
	budget := func(seconds int32) stage.Template {
		return container(func(c *corev1.Container) {
			c.StartupProbe = stage.Probe("/ready", seconds)
			c.StartupProbe.TimeoutSeconds = 1
		})
	}
	// After its first kill the pod runs again, and does not count as crash-looping.
	killedOnce := func(s *stage.Stage) stage.StatefulSet {
		zk := s.StatefulSet(1, stage.Running(stage.Args("--ready-after=45s"), budget(40)))
		s.AwaitPod("zk-0", func(pod *corev1.Pod) bool { return stage.Restarted(pod) && stage.RunningUnready(pod) })
		return zk
	}
	t.Run("is replaced once the budget is raised", func(t *testing.T) {
		s := newStage(t)
		zk := killedOnce(s)
		zk.Apply(budget(300))
		s.ExpectKept(s.AwaitPod("zk-0", stage.RunningUnready))
		s.Expect(zk.Guard().AwaitHistory(v1alpha1.OutcomeSucceeded).Evidence.Reason).To(Equal("NotReady"))
		s.ExpectChanges("evict zk-0")
	})
	t.Run("is left for another change", func(t *testing.T) {
		s := newStage(t)
		zk := killedOnce(s)
		zk.Apply(stage.Release("v2"), budget(40))
		expectRefusal(s, zk.Guard(stage.Proactive), v1alpha1.FindingStaleRevision, v1alpha1.VetoMayBeRecovering, "may still become Ready")
	})
}

// Helm gives the upgrade and then its rollback the same time, so the profile's own waits decide this.
func TestHelmRollbackOfAWrongReadinessPortSucceeds(t *testing.T) {
	s := newStage(t)
	chart := t.TempDir()
	s.Expect(os.Mkdir(filepath.Join(chart, "templates"), 0o700)).To(Succeed())
	template := stage.PodTemplate("zk", templates{container(func(c *corev1.Container) { c.ReadinessProbe.HTTPGet.Port = intstr.FromString("PORT") })})
	pod, err := json.Marshal(template)
	s.Expect(err).NotTo(HaveOccurred())
	for name, text := range map[string]string{
		"Chart.yaml": "{apiVersion: v2, name: zk, version: 1.0.0}",
		"templates/zk.yaml": `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: zk, labels: {rollout-guardian.io/enabled: "true", rollout-guardian.io/profile: proactive}}
spec:
  selector: {matchLabels: {app: zk}}
  serviceName: zk
  template: ` + strings.Replace(string(pod), `"PORT"`, "{{ .Values.port }} ", 1),
	} {
		s.Expect(os.WriteFile(filepath.Join(chart, name), []byte(text), 0o600)).To(Succeed())
	}
	helm := func(flags ...string) (string, error) {
		return s.Cluster.Helm(t.Context(), binaries.Helm4, "", append([]string{"upgrade", "--install", "zk", chart, "--namespace=" + s.Namespace}, flags...)...)
	}
	s.Expect(helm("--set=port=8080", "--wait")).Error().NotTo(HaveOccurred())

	_, err = helm("--set=port=8443", "--rollback-on-failure", "--timeout="+*helmTimeout)

	s.Expect(err).To(MatchError(ContainSubstring("has been rolled back")))
	s.AwaitPod("zk-0", stage.Ready)
	s.ExpectChanges("evict zk-0")
}

var helmTimeout = flag.String("helm-timeout", "80s", "how long Helm waits for an upgrade, and for its rollback") //nolint:gochecknoglobals // It is a flag.
