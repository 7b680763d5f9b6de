package controllers

import (
	"net/http/httptest"
	"testing"

	. "github.com/onsi/gomega"
)

func TestOnlyARightThatTheGuardianNeedsIsToldOf(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		method, path, answer string
		want                 right
	}{
		{"GET", "/api/v1/namespaces/a/pods?watch=true", "cannot watch resource", right{"a", "watch pods"}},
		{"POST", "/api/v1/namespaces/a/pods/zk-0/eviction", "cannot create resource", right{"a", "create pods/eviction"}},
		{"GET", "/apis/coordination.k8s.io/v1/namespaces/home/leases/guardian", "cannot get resource", right{"home", "get leases"}},
		{"GET", "/api/v1/nodes?watch=true", "cannot watch resource", right{"", "watch nodes"}},
		{"DELETE", "/api/v1/namespaces/a/pods/zk-0", "admission webhook denied the request", right{}},
		{"GET", "/api/v1/pods?fieldSelector=spec.nodeName%3Da", "cannot list resource", right{}},
	} {
		missing, found := missingRight(httptest.NewRequestWithContext(t.Context(), tc.method, tc.path, nil), []byte(tc.answer))
		if !found {
			missing = right{}
		}
		NewWithT(t).Expect(missing).To(Equal(tc.want), tc.path)
	}
}
