//go:build e2e

// Package release tries what make dist makes as a new user would, on a real kubelet.
package release

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

//nolint:gochecknoglobals // Flags of a test have no other place.
var (
	dist         = flag.String("dist", "../../../dist/release", "the folder that make dist wrote")
	earlierChart = flag.String("earlier-chart", "", "a chart to install first, and upgrade from")
	earlierImage = flag.String("earlier-image", "", "the archive of that chart's default image")
)

// user has a folder outside the checkout, with the release unpacked in it, and a shell.
type user struct {
	*stage.Stage

	home string
}

func newUser(t *testing.T) user {
	t.Helper()
	on, err := cluster.StartRealNode(t.Context())
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { on.Close(t.Failed()) })
	u := user{Stage: stage.New(t, on), home: t.TempDir()}
	helm, err := on.Binaries.Helm(t.Context(), binaries.Helm4)
	u.Expect(err).NotTo(HaveOccurred())
	u.Expect(os.CopyFS(u.home, os.DirFS(*dist))).To(Succeed())
	u.run("sha256sum --check checksums.txt && mkdir bin && tar -C bin -xzf kubectl-guard_*_linux_" + runtime.GOARCH + ".tar.gz")
	u.run("ln -s '" + helm + "' '" + on.KubectlPath() + "' bin && cp '" + on.Kubeconfig + "' kubeconfig")
	u.run("kubectl config set-context --current --namespace=" + u.Namespace)
	u.Expect(on.LoadImage(t.Context(), filepath.Join(u.home, strings.TrimSpace(u.run("ls image_*_"+runtime.GOARCH+".tar"))))).To(Succeed())
	return u
}

func (u user) try(command string) (output string, code int) {
	shell := exec.CommandContext(u.T.Context(), "sh", "-c", command)
	shell.Dir, shell.Env = u.home, []string{"HOME=" + u.home, "KUBECONFIG=" + u.home + "/kubeconfig", "PATH=" + u.home + "/bin:/usr/bin:/bin"}
	bytes, _ := shell.CombinedOutput() // The code says what there is to know.
	u.T.Logf("$ %s\n%s", command, bytes)
	return string(bytes), shell.ProcessState.ExitCode()
}

func (u user) run(command string) string {
	u.T.Helper()
	output, code := u.try(command)
	u.Expect(code).To(BeZero(), output)
	return output
}

// failUpgrade upgrades to a configuration that only the controller can tell is bad. It then replaces the
// working replicas, as a drain would, and their successors must work too.
func (u user) failUpgrade(upgrade string) {
	u.T.Helper()
	const kubectl = "kubectl -n rollout-guardian "
	output, code := u.try(upgrade + ` --reuse-values --wait --timeout=5s --set-json 'defaults.allowedWindows=[{"schedule":"0 0 30 2 *","duration":"1h"}]'`)
	u.Expect(code).NotTo(BeZero(), output)
	u.Eventually(func() string {
		logs, _ := u.try(kubectl + "logs --selector=app.kubernetes.io/name=rollout-guardian") // This fails while a container is being created.
		return logs
	}).Should(ContainSubstring("there is no such day"))

	ready := func() (names []string) {
		pods, err := u.Cluster.ChartPods(u.T.Context(), "rollout-guardian")
		u.Expect(err).NotTo(HaveOccurred())
		for i := range pods {
			if pod := &pods[i]; pod.DeletionTimestamp == nil && stage.Ready(pod) {
				names = append(names, pod.Name)
			}
		}
		return names
	}
	var working []string
	u.Eventually(func() []string { working = ready(); return working }).Should(HaveLen(2))
	u.run(kubectl + "delete pod " + strings.Join(working, " "))
	u.Eventually(ready).Should(HaveLen(2))
}

func TestFromInstallToUninstall(t *testing.T) {
	u := newUser(t)
	const release, chart = " rollout-guardian -n rollout-guardian ", "./rollout-guardian-*.tgz"
	version := strings.TrimSpace(u.run("kubectl guard version"))
	u.Expect(u.run("helm show chart " + chart + " && cat install.yaml guard.yaml")).To(And(
		ContainSubstring("appVersion: "+version), ContainSubstring("rollout-guardian:"+version), ContainSubstring("version: v"+version)))

	// With nothing installed.
	zk := u.StatefulSet(3)
	zk.BreakAndRevert("zk-2")
	output, code := u.try("kubectl guard scan -A --stuck-after=1s")
	u.Expect([]any{output, code}).To(HaveExactElements(And(ContainSubstring("StaleRevision"), ContainSubstring("delete pod zk-2")), 1))
	u.Expect(u.run("kubectl __complete guard explain ''")).To(ContainSubstring("statefulset/zk"))
	output, _ = u.try("kubectl guard status")
	u.Expect(output).To(ContainSubstring("is not installed"))

	if *earlierImage != "" {
		u.Expect(u.Cluster.LoadImage(t.Context(), *earlierImage)).To(Succeed())
	}
	u.run("helm install" + release + cmp.Or(*earlierChart, chart) + " --create-namespace --wait --set defaults.stuckAfter=2s")
	u.run("kubectl label statefulset zk rollout-guardian.io/enabled=true rollout-guardian.io/mode=approve")
	guard := u.AwaitGuard("statefulset-zk")
	finding := guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoAwaitingApproval)
	u.Expect(u.run("kubectl guard explain statefulset/zk")).To(And(ContainSubstring("ImagePullBackOff"), ContainSubstring("Blocked:  AwaitingApproval")))
	if *earlierChart == "" {
		u.run("echo y | kubectl guard approve statefulset/zk")
	} else {
		guard.Approve(finding.ID)
	}
	zk.AwaitRolledOut()
	u.Eventually(guard.AwaitHistory).WithArguments(v1alpha1.OutcomeSucceeded).ShouldNot(HaveField("Recovery", v1alpha1.RecoveryPending))
	record := guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
	u.run("kubectl guard scan -A")

	u.run("helm upgrade" + release + chart + " --wait --set defaults.stuckAfter=3s,fencing.enabled=true,helmReleases.enabled=true,networkPolicy.enabled=true")
	u.Eventually(guard.Status).Should(HaveField("EffectivePolicy.StuckAfter", BeEquivalentTo("3s")))
	u.Expect(guard.Status().History).To(HaveExactElements(record))
	output, _ = u.try("kubectl guard cleanup -A")
	u.Expect(output).To(ContainSubstring("the guardian still runs"))

	u.failUpgrade("helm upgrade" + release + chart)
	guard.Edit(stage.UnreadyAfter("7m"))
	u.Expect(guard.Status().EffectivePolicy).To(And(HaveField("StuckAfter", BeEquivalentTo("3s")), HaveField("AllowedWindows", BeEmpty())))

	// The uninstall, whose hook is that of the failed upgrade, comes while
	// a successor that will fail holds the lock.
	upgrade := u.StuckUpgrade(1, []stage.Template{stage.Operator()}, stage.Args("--leading=live"))
	spec, undoing := upgrade.Get().Spec, upgrade.Guard(stage.VerifyTimeout("10s"))
	undoing.AwaitStep(v1alpha1.StepVerify)
	u.run("helm uninstall" + release + "--wait")
	upgrade.ExpectUndone(spec)
	u.Expect(undoing.Get()).To(And(HaveField("Finalizers", BeEmpty()), HaveField("Status.History", HaveLen(1))))
	u.Expect(guard.Get().Status.History).To(HaveExactElements(record))
	const kinds = "all,crds,clusterroles,clusterrolebindings,roles,rolebindings,configmaps,secrets,serviceaccounts,leases,pdb,networkpolicies," +
		"validatingadmissionpolicies,validatingadmissionpolicybindings"
	u.Eventually(u.run).WithArguments("kubectl get " + kinds + " -n rollout-guardian -o name | grep guardian").
		Should(Equal("customresourcedefinition.apiextensions.k8s.io/rolloutguards.rollout-guardian.io\n"))

	u.run("kubectl apply -f install.yaml && kubectl rollout status -n rollout-guardian deployment/rollout-guardian --timeout=2m")
	u.Eventually(guard.Status).Should(HaveField("EffectivePolicy.StuckAfter", BeEquivalentTo("1m")))
}
