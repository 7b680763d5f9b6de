package install

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// serviceMonitor has the fields of prometheus-operator's kind that say how to scrape.
type serviceMonitor struct {
	Spec struct {
		Endpoints []struct {
			BearerTokenFile string
			Authorization   struct{ Credentials corev1.SecretKeySelector }
			TLSConfig       struct {
				CA                 struct{ ConfigMap corev1.ConfigMapKeySelector }
				ServerName         string
				InsecureSkipVerify bool
			}
		}
	}
}

const serviceMonitorCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servicemonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: ServiceMonitor, plural: servicemonitors}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

// testScrapeOnOpenShift plays OpenShift's service CA, and scrapes with only what the ServiceMonitor names.
func testScrapeOnOpenShift(s *stage.Stage) {
	ctx := s.T.Context()
	named := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: cluster.Namespace, Name: name}
	}
	s.Expect(s.Kubectl(serviceMonitorCRD, "create", "--filename=-")).Error().NotTo(HaveOccurred())
	s.MustKubectl("wait --for=condition=Established crd/servicemonitors.monitoring.coreos.com")
	s.Expect(s.Cluster.Helm(ctx, binaries.Helm4, "monitoring: {openShift: true, serviceMonitor: {enabled: true}}\nreplicaCount: 0", "upgrade", "--install",
		cluster.Release, cluster.Chart, "--namespace="+cluster.Namespace, "--create-namespace", "--values=-")).Error().NotTo(HaveOccurred())
	s.MustKubectl("wait --for=condition=Established crd/" + crdName)

	service, dir := &corev1.Service{ObjectMeta: named(cluster.Release + "-metrics")}, s.T.TempDir()
	s.Expect(s.Read(service)()).To(Succeed())
	s.Expect(s.MustKubectl("get deployment --output=jsonpath={..secret.secretName} " + cluster.Release + " --namespace=" + cluster.Namespace)).
		To(And(Not(BeEmpty()), Equal(service.Annotations["service.beta.openshift.io/serving-cert-secret-name"])))
	chain, key, err := cert.GenerateSelfSignedCertKey(service.Name+"."+service.Namespace+".svc", nil, nil)
	s.Expect(err).NotTo(HaveOccurred())
	s.Expect(os.WriteFile(filepath.Join(dir, corev1.TLSCertKey), chain, 0o600)).To(Succeed())
	s.Expect(os.WriteFile(filepath.Join(dir, corev1.TLSPrivateKeyKey), key, 0o600)).To(Succeed())
	s.Create(&corev1.ConfigMap{ObjectMeta: named("openshift-service-ca.crt"), Data: map[string]string{"service-ca.crt": string(chain)}})
	manager, err := s.Cluster.StartManager(ctx, cluster.ManagerOptions{Flags: []string{"--leader-elect=false", "--metrics-cert-dir=" + dir}})
	s.Expect(err).NotTo(HaveOccurred())
	s.T.Cleanup(manager.Kill)

	var monitor serviceMonitor
	s.Expect(json.Unmarshal([]byte(s.MustKubectl("get servicemonitor --output=json "+cluster.Release+" --namespace="+cluster.Namespace)), &monitor)).To(Succeed())
	endpoint := monitor.Spec.Endpoints[0]
	s.Expect(endpoint).To(And(HaveField("BearerTokenFile", ""), HaveField("TLSConfig.InsecureSkipVerify", false)))
	token := &corev1.Secret{ObjectMeta: named(endpoint.Authorization.Credentials.Name)}
	authority := &corev1.ConfigMap{ObjectMeta: named(endpoint.TLSConfig.CA.ConfigMap.Name)}
	s.Expect(s.Read(authority)()).To(Succeed())
	roots := x509.NewCertPool()
	s.Expect(roots.AppendCertsFromPEM([]byte(authority.Data[endpoint.TLSConfig.CA.ConfigMap.Key]))).To(BeTrue())
	prometheus := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: endpoint.TLSConfig.ServerName}}}
	s.Eventually(func(g Gomega) {
		g.Expect(s.Read(token)()).To(Succeed())
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+manager.MetricsAddress+"/metrics", http.NoBody)
		g.Expect(err).NotTo(HaveOccurred())
		request.Header.Set("Authorization", "Bearer "+string(token.Data[endpoint.Authorization.Credentials.Key]))
		response, err := prometheus.Do(request)
		g.Expect(err).NotTo(HaveOccurred())
		defer response.Body.Close()
		g.Expect(response).To(HaveHTTPStatus(http.StatusOK))
	}).Should(Succeed())
}

func TestOwnCredentialsWinOnOpenShift(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	rendered := mustRender(g, `
metrics: {tlsSecretName: own-tls}
monitoring: {openShift: true, serviceMonitor: {enabled: true, endpoint: {authorization: {credentials: {name: own-token, key: token}}}}}`)
	g.Expect(rendered).NotTo(ContainElement(MatchRegexp(`scraper|service-ca|serving-cert|bearerTokenFile`)))
	g.Expect(object[serviceMonitor](g, rendered, "monitoring.yaml", "ServiceMonitor").Spec.Endpoints).
		To(ConsistOf(HaveField("Authorization.Credentials.Name", "own-token")))
}

// OpenShift puts the guardian's own namespace in the label namespace.
func TestAlertsAndDashboardUseTheExportedNamespaceOnOpenShift(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	decoded := func(openShift bool) (both [2]any) {
		rendered := mustRender(g, fmt.Sprintf("monitoring: {openShift: %t, prometheusRule: {enabled: true}, dashboard: {enabled: true}}", openShift))
		both[0] = object[struct{ Spec any }](g, rendered, "monitoring.yaml", "PrometheusRule").Spec
		g.Expect(json.Unmarshal([]byte(object[corev1.ConfigMap](g, rendered, "monitoring.yaml", "ConfigMap").Data[cluster.Release+".json"]), &both[1])).To(Succeed())
		return both
	}
	plain, rewritten := decoded(false), decoded(true)
	for i := range plain {
		before, after := texts("", plain[i]), texts("", rewritten[i])
		g.Expect(after).To(ContainElement(ContainSubstring("exported_namespace")))
		g.Expect(after).To(HaveLen(len(before)))
		for path, text := range after {
			g.Expect(before).To(HaveKeyWithValue(strings.ReplaceAll(path, "exported_", ""), strings.ReplaceAll(text, "exported_", "")))
			g.Expect(text).NotTo(MatchRegexp(`\$\{?exported_|labels\.namespace|\{\{ *namespace`), path)
			switch filepath.Base(path) {
			case "expr", "query":
				g.Expect(text).NotTo(MatchRegexp(`[({, "]namespace\b`), path)
			case "title", "name":
				g.Expect(text).To(Equal(before[path]))
			}
		}
	}
}

// texts returns the strings in decoded JSON by their paths.
func texts(path string, value any) map[string]string {
	found := map[string]string{}
	switch value := value.(type) {
	case string:
		found[path] = value
	case []any:
		for i, item := range value {
			maps.Copy(found, texts(fmt.Sprint(path, "/", i), item))
		}
	case map[string]any:
		for key, item := range value {
			maps.Copy(found, texts(path+"/"+key, item))
		}
	}
	return found
}
