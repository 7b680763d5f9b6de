package install

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/engine"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
)

const configAnnotation = "rollout-guardian.io/config"

// rendering is the chart's templates by their file names.
type rendering map[string]string

// render checks values against the schema and renders the chart, as an install does but with no cluster.
func render(values string) (rendering, error) {
	chart, err := loader.LoadDir(filepath.Join("..", "..", "..", cluster.Chart))
	if err != nil {
		return nil, err
	}
	given, err := loader.LoadValues(strings.NewReader(values + "\ncrds: {enabled: false}"))
	if err != nil {
		return nil, err
	}
	capabilities := &common.Capabilities{APIVersions: common.VersionSet{"batch/v1/Job"}, KubeVersion: common.KubeVersion{Version: "v1.34.0"}}
	all, err := util.ToRenderValues(chart, given, common.ReleaseOptions{Name: cluster.Release, Namespace: cluster.Namespace}, capabilities)
	if err != nil {
		return nil, err
	}
	return engine.Render(chart, all)
}

func mustRender(g *WithT, values string) rendering {
	rendered, err := render(values)
	g.Expect(err).NotTo(HaveOccurred(), values)
	return rendered
}

// object decodes the first object of a kind in a template.
func object[T any](g *WithT, rendered rendering, file, kind string) (found T) {
	for document := range strings.SplitSeq(rendered["rollout-guardian/templates/"+file], "\n---\n") {
		var header metav1.TypeMeta
		if g.Expect(yaml.Unmarshal([]byte(document), &header)).To(Succeed()); header.Kind == kind {
			g.Expect(yaml.Unmarshal([]byte(document), &found)).To(Succeed())
			return found
		}
	}
	g.Fail(fmt.Sprintf("%s has no %s", file, kind))
	return found
}

func (r rendering) replica(g *WithT) corev1.PodTemplateSpec {
	return object[appsv1.Deployment](g, r, "deployment.yaml", "Deployment").Spec.Template
}

func (r rendering) hook(g *WithT) corev1.PodTemplateSpec {
	return object[batchv1.Job](g, r, "uninstall-hook.yaml", "Job").Spec.Template
}

func configOf(pod corev1.PodTemplateSpec) (policy.Config, error) {
	return policy.ParseConfig([]byte(pod.Annotations[configAnnotation]))
}

func window(fields string) string {
	return "profiles: {db: {allowedWindows: [{" + fields + "}]}}"
}

func schedule(text string) string { return window("duration: 1h, schedule: '" + text + "'") }

func expression(fields string) string {
	return "optIn: {namespaceSelector: {matchExpressions: [{" + fields + "}]}}"
}

func TestChartAndControllerAcceptGoodValues(t *testing.T) {
	t.Parallel()
	for _, values := range []string{
		schedule("@hourly"), schedule("@daily"), schedule("@midnight"), schedule("@weekly"), schedule("@monthly"), schedule("@yearly"), schedule("@annually"),
		schedule("59 23 31 12 7"), schedule("00  07 01 01 0"), schedule("*/15 22-2 ? jan,Jul-DEC FRI-MON"), schedule("5/10 0-12/3 1,15, * *"),
		window("schedule: '@daily', duration: 0h0.5s, timeZone: America/Argentina/Buenos_Aires"), window("schedule: '@daily', duration: 1h, timeZone: Etc/GMT+3"),
		"defaults: {profile: proactive, stuckAfter: 87600h0m0s, verifyTimeout: 99999h}", "defaults: {profile: schedule}\nprofiles: {schedule: {}}",
		"optIn: {namespaceSelector: {matchLabels: {example.com/team: ''}}}", expression("key: a, operator: NotIn, values: [b]"),
		"podAnnotations: {" + configAnnotation + ": 'limits: {}', checksum/config: mine}",
	} {
		g := NewWithT(t)
		rendered := mustRender(g, values)
		g.Expect(configOf(rendered.replica(g))).Error().NotTo(HaveOccurred(), values)
		g.Expect(configOf(rendered.hook(g))).To(HaveField("Limits.RemediesPerMinute", 10), values)
	}
}

func TestChartRefusesWhatTheControllerWould(t *testing.T) {
	t.Parallel()
	for values, complaint := range map[string]string{
		schedule("60 * * * *"):     `profiles.db.allowedWindows[0].schedule is "60 * * * *", whose minute cannot be 60`,
		schedule("0 9-24 * * *"):   "hour cannot be 9-24",
		schedule("0 0 1,0 * *"):    "day of the month cannot be 0",
		schedule("0 0 * 13 *"):     "month cannot be 13",
		schedule("0 0 * * FRIDAY"): "day of the week cannot be FRIDAY",
		schedule("*/0 * * * *"):    "minute cannot be */0",
		schedule("0 0 * *"):        "/schedule",
		schedule("@reboot"):        "/schedule",
		schedule("@every 1h"):      "@every names no time of day",

		window("schedule: '@daily', duration: 0h0m"):                   "never be open",
		window("schedule: '@daily', duration: 1h, timeZone: Local"):    "such as Europe/Berlin",
		window("schedule: '@daily', duration: 1h, timeZone: '+02:00'"): "/timeZone",
		"defaults: {staleRevision: {unreadyAfter: 99999h1s}}":          "defaults.staleRevision.unreadyAfter is 99999h1s",
		"defaults: {profile: db}":                                      "use one of proactive",
		"optIn: {namespaceSelector: {team: a}}":                        "team",
		"optIn: {namespaceSelector: {matchLabels: {team: '*'}}}":       "/matchLabels/team",
		expression("key: a, operator: In"):                             "values",
		expression("key: a, operator: Exists, values: [b]"):            "values",
		expression("key: a, operator: Equals"):                         "operator",
		expression("key: a/b/c, operator: Exists"):                     "/key",
	} {
		g := NewWithT(t)
		_, err := render(values)
		g.Expect(err).To(MatchError(ContainSubstring(complaint)), values)
		g.Expect(policy.ParseConfig([]byte(values))).Error().To(HaveOccurred(), values)
	}
}

func TestHookStartsWithValuesThatOnlyTheControllerRefuses(t *testing.T) {
	t.Parallel()
	for _, values := range []string{
		schedule("0 0 30 2 *"), schedule("*/60 * * * *"), "defaults: {allowedWindows: [{schedule: '@daily', duration: 1h, timeZone: Europe/Berlim}]}",
	} {
		g := NewWithT(t)
		rendered := mustRender(g, values+"\nwatchNamespaces: [a]")
		g.Expect(configOf(rendered.replica(g))).Error().To(MatchError(ContainSubstring("allowedWindows[0]")), values)
		g.Expect(configOf(rendered.hook(g))).To(HaveField("WatchNamespaces", ConsistOf("a")), values)
	}
}

func TestHookOptsOutOfMeshesThatTheReplicasJoin(t *testing.T) {
	t.Parallel()
	const meshed = `
podLabels: {sidecar.istio.io/inject: "true", istio.io/rev: canary, kuma.io/sidecar-injection: enabled}
podAnnotations:
  sidecar.istio.io/inject: "true"
  linkerd.io/inject: enabled
  consul.hashicorp.com/connect-inject: "true"
  openservicemesh.io/sidecar-injection: enabled
  appmesh.k8s.aws/sidecarInjectorWebhook: enabled
`
	g := NewWithT(t)
	asksForASidecar := ContainElement(BeElementOf("true", "enabled"))
	rendered := mustRender(g, meshed)
	g.Expect(rendered.replica(g).ObjectMeta).To(And(HaveField("Labels", asksForASidecar), HaveField("Annotations", asksForASidecar)))
	g.Expect(rendered.hook(g).ObjectMeta).To(And(
		HaveField("Labels", Not(asksForASidecar)), HaveField("Annotations", Not(asksForASidecar)), HaveField("Labels", HaveKey("istio.io/rev"))))

	// In a mesh that no pod may leave.
	hook := mustRender(g, meshed+`
uninstallHook:
  podLabels: {sidecar.istio.io/inject: "true", app.kubernetes.io/name: rollout-guardian}
  podAnnotations: {linkerd.io/inject: enabled}`).hook(g)
	g.Expect(hook.Labels).To(And(HaveKeyWithValue("sidecar.istio.io/inject", "true"), HaveKeyWithValue("app.kubernetes.io/name", "rollout-guardian-drain")))
	g.Expect(hook.Annotations).To(HaveKeyWithValue("linkerd.io/inject", "enabled"))
}

func TestProcessorRequestStaysWithinItsLimit(t *testing.T) {
	t.Parallel()
	for resources, request := range map[string]string{
		"{}": "100m", "{limits: {cpu: 50m}}": "50m", "{limits: {cpu: 0.02}}": "20m", "{limits: {cpu: 1}}": "100m", "{limits: {memory: 1Gi}}": "100m",
		"{requests: {cpu: 2}, limits: {cpu: 2500m}}": "2", "null": "0",
	} {
		g := NewWithT(t)
		rendered := mustRender(g, "resources: "+resources)
		for _, pod := range []corev1.PodTemplateSpec{rendered.replica(g), rendered.hook(g)} {
			g.Expect(pod.Spec.Containers[0].Resources.Requests.Cpu().String()).To(Equal(request), resources)
		}
	}
}
