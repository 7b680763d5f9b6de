package controllers

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

func TestOnlyARefusalForLackOfARightIsToldOf(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		method, path string
		hasTheRight  bool
		want         string
	}{
		{"GET", "/api/v1/namespaces/a/pods?watch=true", false, "In namespace a, the guardian may not watch pods."},
		{"POST", "/api/v1/namespaces/a/pods/zk-0/eviction", false, "In namespace a, the guardian may not create pods/eviction."},
		{"GET", "/apis/coordination.k8s.io/v1/namespaces/home/leases/guardian", false, "In namespace home, the guardian may not get leases."},
		{"GET", "/api/v1/nodes?watch=true", false, "The guardian may not watch nodes."},
		{"DELETE", "/api/v1/namespaces/a/pods/zk-0", true, ""}, // Admission has refused it.
		{"GET", "/api/v1/pods?fieldSelector=spec.nodeName%3Da", false, ""},
	} {
		g, told := NewWithT(t), make(chan string, 1)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", runtime.ContentTypeJSON)
			switch path.Base(r.URL.Path) {
			case "selfsubjectaccessreviews":
				fmt.Fprintf(w, `{"status": {"allowed": %t}}`, tc.hasTheRight)
			case "events":
				var event corev1.Event
				g.Expect(json.NewDecoder(r.Body).Decode(&event)).To(Succeed())
				told <- event.Message
				fmt.Fprintf(w, "{}")
			default:
				w.WriteHeader(http.StatusForbidden)
			}
		}))
		t.Cleanup(server.Close)
		refusals, err := NewRefusalEvents(&rest.Config{Host: server.URL, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON}}, "home")
		g.Expect(err).NotTo(HaveOccurred())
		request, err := http.NewRequestWithContext(t.Context(), tc.method, server.URL+tc.path, nil)
		g.Expect(err).NotTo(HaveOccurred())
		response, err := refusals.Notice(http.DefaultTransport).RoundTrip(request)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(response.Body.Close()).To(Succeed())

		refusals.flush(t.Context())

		if tc.want == "" {
			g.Expect(told).NotTo(Receive(), tc.path)
		} else {
			g.Expect(told).To(Receive(HavePrefix(tc.want)), tc.path)
		}
	}
}
