// Package install tests the chart and config/default on a real API server.
package install

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

const crdName = "rolloutguards.rollout-guardian.io"

// The subtests take turns, since an install is cluster-wide.
func TestInstall(t *testing.T) {
	t.Parallel()
	on := ownCluster(t)
	for helm := range slice.Third(map[string]bool{binaries.Helm3: true, binaries.Helm4: true}) {
		t.Run("bad values with Helm "+helm, func(t *testing.T) { testBadValues(stage.New(t, on), helm) })
		t.Run("the hook with Helm "+helm, func(t *testing.T) { testAbortedUninstall(stage.New(t, on), helm) })
		t.Run("life cycle with Helm "+helm, func(t *testing.T) { testLifeCycle(stage.New(t, on), helm) })
	}
	t.Run("a rendered chart", func(t *testing.T) { testRenderedChart(stage.New(t, on)) })
	t.Run("kustomize equals the chart", func(t *testing.T) { testKustomizeEqualsChart(stage.New(t, on)) })
	t.Run("kustomize installs", func(t *testing.T) { testKustomizeInstalls(stage.New(t, on)) })
	t.Run("leader election", func(t *testing.T) { testLeaderElection(stage.New(t, on)) })
	t.Run("fencing on an old cluster", func(t *testing.T) { testFencingOnAnOldCluster(stage.New(t, on)) })
}

func TestSwitchesAndRemoval(t *testing.T) {
	t.Parallel()
	on := ownCluster(t)
	t.Run("switches", func(t *testing.T) { testSwitches(stage.New(t, on)) })
	t.Run("drain", func(t *testing.T) { testLeftovers(stage.New(t, on), drain) })
	t.Run("cleanup", func(t *testing.T) { testLeftovers(stage.New(t, on), cleanUp) })
	t.Run("a Secret that cannot be read", func(t *testing.T) { testUnreadableSecret(stage.New(t, on)) })
	t.Run("a loop without fencing", func(t *testing.T) { testLoopWithoutFencing(stage.New(t, on)) })
}

func TestConfiguration(t *testing.T) {
	t.Parallel()
	on := ownCluster(t)
	t.Run("a failed upgrade", func(t *testing.T) { testFailedUpgrade(stage.New(t, on)) })
	t.Run("namespaceSelector", func(t *testing.T) { testNamespaceSelector(stage.New(t, on), stage.New(t, on), stage.New(t, on)) })
	t.Run("monitoring on OpenShift", func(t *testing.T) { testScrapeOnOpenShift(stage.New(t, on)) })
	t.Run("a CRD without selectable fields", func(t *testing.T) { testRepairWithoutSelectableFields(stage.New(t, on)) })
	t.Run("aggregated APIs", func(t *testing.T) { testAggregatedAPIsAreNotFenced(stage.New(t, on)) })
}

func ownCluster(t *testing.T) *cluster.Cluster {
	t.Helper()
	on, err := cluster.StartUnprivileged(t.Context())
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { on.Close(t.Failed()) })
	return on
}

func helm(s *stage.Stage, version, values, command string) (string, error) {
	args := append(strings.Fields(command), "--namespace="+s.Namespace)
	if values != "" {
		args = append(args, "--values=-")
	}
	return s.Cluster.Helm(s.T.Context(), version, values, args...)
}

func testBadValues(s *stage.Stage, version string) {
	s.Expect(helm(s, version, "", "lint --strict --kube-version=1.25.0 "+cluster.Chart)).To(ContainSubstring("0 chart(s) failed"))
	for values, complaint := range map[string]string{
		"replicas: 2":                                                         "replicas",
		"defaults: {mode: observe}":                                           "'Enforce', 'Approve', 'Observe'",
		"defaults: {stuckAfter: -1m}":                                         "stuckAfter",
		"profiles: {db: {staleRevision: {acton: Report}}}":                    "acton",
		"profiles: {'two words': {}}":                                         "two words",
		"helmReleases: {ownerAPIGroups: ['*']}":                               "ownerAPIGroups",
		"helmReleases: {ownerAPIGroups: [rbac.authorization.k8s.io]}":         "ownerAPIGroups",
		"defaults: {releaseLoop: {pruneSecrets: true}}":                       "pruneSecrets",
		"{rbac: {readOnly: true}, fencing: {enabled: true}}":                  "turn one of them off",
		"limits: {remediesPerMinute: 0}":                                      "remediesPerMinute",
		"defaults: {allowedWindows: [{schedule: '@every 1h', duration: 1h}]}": "@every names no time of day",
		"optIn: {namespaceSelector: {matchLabels: {'a b': c}}}":               "a b",
		"image: {digest: latest}":                                             "digest",
		"metrics: {secure: false, tlsSecretName: tls}":                        "has no effect unless",
	} {
		_, err := helm(s, version, values, "template --kube-version=1.25.0 guardian "+cluster.Chart)
		s.Expect(err).To(MatchError(ContainSubstring(complaint)), values)
	}
}

const everyOption = `
image: {repository: guardian.invalid/guardian, digest: "sha256:0000000000000000000000000000000000000000000000000000000000000000"}
imagePullSecrets: [{name: pull}]
defaults: {mode: Observe, maxAttempts: 0, allowedWindows: [{schedule: "@daily", duration: 1h}]}
optIn: {namespaceSelector: {matchExpressions: [{key: team, operator: Exists}]}}
profiles: {db: {staleRevision: {action: Delete}}}
metrics: {port: 9443, tlsSecretName: tls}
podAnnotations: {note: "a: b"}
podLabels: {team: platform}
priorityClassName: system-cluster-critical
tolerations: [{operator: Exists}]
affinity: {nodeAffinity: {}}
topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
networkPolicy: {enabled: true, metricsFrom: [{podSelector: {}}]}
limits: {excludeNamespaces: []}
extraArgs: ["--zap-encoder=console"]
extraEnv: [{name: GOMEMLIMIT, value: 200MiB}]
`

func testLifeCycle(s *stage.Stage, version string) {
	s.MustKubectl("label namespace " + s.Namespace + " pod-security.kubernetes.io/enforce=restricted")
	s.Expect(helm(s, version, "", "install guardian "+chartWithOlderCRD(s))).To(ContainSubstring("rollout-guardian.io/enabled=true"))
	s.Eventually(func() string { return s.MustKubectl("get pods --output=name") }).
		Should(ContainSubstring("pod/guardian-rollout-guardian-"), "the restricted profile must admit the pod")
	s.MustKubectl("wait --for=condition=Established crd/" + crdName)
	guard := s.Guard("zk", v1alpha1.TargetReference{Kind: v1alpha1.KindStatefulSet, Name: "zk"})
	uid := guard.Get().UID
	const shortNames = "get crd " + crdName + " --output=jsonpath={.spec.names.shortNames}"
	s.Expect(s.MustKubectl(shortNames)).To(Equal(`["older"]`))

	s.Expect(helm(s, version, everyOption, "upgrade guardian "+cluster.Chart)).Error().NotTo(HaveOccurred())
	s.Expect(s.MustKubectl(shortNames)).To(Equal(`["rg"]`), "the CRD must be upgraded with the chart")

	s.Expect(helm(s, version, "", "uninstall --no-hooks guardian")).Error().NotTo(HaveOccurred())
	s.Expect(s.MustKubectl("get clusterroles,clusterrolebindings,deployments,crds --selector=app.kubernetes.io/instance=guardian --output=name")).
		To(Equal("customresourcedefinition.apiextensions.k8s.io/" + crdName + "\n"))

	s.Expect(helm(s, version, "", "install guardian "+cluster.Chart)).Error().NotTo(HaveOccurred(), "a reinstall must adopt the CRD")
	s.Expect(guard.Get().UID).To(Equal(uid))
	s.Expect(helm(s, version, "crds: {keep: false}", "upgrade guardian "+cluster.Chart)).Error().NotTo(HaveOccurred())
	s.Expect(helm(s, version, "", "uninstall --no-hooks guardian")).Error().NotTo(HaveOccurred())
	s.Eventually(func() string { return s.MustKubectl("get crds --output=name") }).Should(BeEmpty())
}

func chartWithOlderCRD(s *stage.Stage) string {
	chart := s.T.TempDir()
	s.Expect(os.CopyFS(chart, os.DirFS(filepath.Join(s.Cluster.Binaries.Root, cluster.Chart)))).To(Succeed())
	path := filepath.Join(chart, "generated", "rollout-guardian.io_rolloutguards.yaml")
	crd, err := os.ReadFile(path)
	s.Expect(err).NotTo(HaveOccurred())
	s.Expect(os.WriteFile(path, []byte(strings.Replace(string(crd), "- rg\n", "- older\n", 1)), 0o600)).To(Succeed())
	return chart
}
