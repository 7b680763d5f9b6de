package act_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/rollout-guardian/rollout-guardian/internal/act"
	"github.com/rollout-guardian/rollout-guardian/internal/plan"
)

// sent returns the requests that an effect makes of a server that gives one answer to all.
func sent(t *testing.T, effect plan.Effect, status int) []string {
	t.Helper()
	return sentBy(t, act.Actor{PruneRate: rate.NewLimiter(0, 2)}, effect, status)
}

func sentBy(t *testing.T, actor act.Actor, effect plan.Effect, status int) (requests []string) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests = append(requests, r.Method+" "+r.URL.String()+" "+string(body))
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(status)
	}))
	defer server.Close()
	config := &rest.Config{Host: server.URL, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON}}
	actor.Client = kubernetes.NewForConfigOrDie(config)
	err := actor.Run(t.Context(), "ns", effect)
	NewWithT(t).Expect(err == nil).To(Equal(status == http.StatusOK))
	return requests
}

func TestEveryChangeIsPinnedAndSentOnce(t *testing.T) {
	t.Parallel()
	object := plan.Object{Name: "x", UID: "u", ResourceVersion: "7"}
	const both, version = `"preconditions":{"uid":"u","resourceVersion":"7"}`, `"metadata":{"resourceVersion":"7"`
	for _, tc := range []struct {
		effect       plan.Effect
		request, pin string
	}{
		{plan.EvictPod{Pod: object}, "POST /api/v1/namespaces/ns/pods/x/eviction ", both},
		{plan.DeletePod{Pod: object}, "DELETE /api/v1/namespaces/ns/pods/x ", both},
		{plan.DeleteLease{Lease: object}, "DELETE /apis/coordination.k8s.io/v1/namespaces/ns/leases/x ", both},
		{plan.FreeLease{Lease: object}, "PATCH /apis/coordination.k8s.io/v1/namespaces/ns/leases/x?", version + `},"spec":{"holderIdentity":null}}`},
		{plan.DeleteReplicaSet{ReplicaSet: object}, "DELETE /apis/apps/v1/namespaces/ns/replicasets/x ", both + `,"propagationPolicy":"Background"`},
		{plan.DeleteReplicaSet{ReplicaSet: object, Orphan: true}, "DELETE /apis/apps/v1/namespaces/ns/replicasets/x ", both + `,"propagationPolicy":"Orphan"`},
		{plan.SetFinalizers{ReplicaSet: object}, "PATCH /apis/apps/v1/namespaces/ns/replicasets/x?", version + `,"finalizers":[]}`},
		{plan.SetOwners{ReplicaSet: object}, "PATCH /apis/apps/v1/namespaces/ns/replicasets/x?", version},
		{plan.DeleteSecrets{Secrets: []plan.Object{object}}, "DELETE /api/v1/namespaces/ns/secrets/x ", both},
		{plan.DeleteFence{Fence: object}, "DELETE /apis/rollout-guardian.io/v1alpha1/rolloutfences/x ", both},
		{plan.ScaleDown{ReplicaSet: object}, "PATCH /apis/apps/v1/namespaces/ns/replicasets/x?", version},
		{plan.ScaleDown{IfEvictable: []plan.Object{object}}, "POST /api/v1/namespaces/ns/pods/x/eviction?dryRun=All ", both},
		{plan.Rescale{ReplicaSet: object}, "PATCH /apis/apps/v1/namespaces/ns/replicasets/x?", version},
		{plan.SetFields{Deployment: object}, "PATCH /apis/apps/v1/namespaces/ns/deployments/x?", version},
		{plan.Nudge{APIVersion: "a.b/v1", Resource: "cs", Owner: object}, "PATCH /apis/a.b/v1/namespaces/ns/cs/x?", `"uid":"u"`},
	} {
		NewWithT(t).Expect(sent(t, tc.effect, http.StatusTooManyRequests)).
			To(HaveExactElements(And(HavePrefix(tc.request), ContainSubstring(tc.pin), Not(ContainSubstring("gracePeriod")))))
	}
}

func TestPruningKeepsToItsRate(t *testing.T) {
	t.Parallel()
	NewWithT(t).Expect(sent(t, plan.DeleteSecrets{Secrets: []plan.Object{{Name: "a"}, {Name: "b"}, {Name: "c"}}}, http.StatusOK)).To(HaveLen(2))
}

// The API server reads a deletion's options from its body, and those of a patch from the URL.
func TestDryRunSaysSoWhereTheAPIServerLooks(t *testing.T) {
	t.Parallel()
	object := plan.Object{Name: "x"}
	for _, effect := range []plan.Effect{
		plan.DeletePod{Pod: object},
		plan.DeleteReplicaSet{ReplicaSet: object},
		plan.ScaleDown{ReplicaSet: object},
		plan.Rescale{ReplicaSet: object},
		plan.SetFinalizers{ReplicaSet: object},
		plan.SetOwners{ReplicaSet: object},
		plan.FreeLease{Lease: object},
	} {
		NewWithT(t).Expect(sentBy(t, act.Actor{DryRun: true}, effect, http.StatusOK)).
			To(HaveExactElements(MatchRegexp(`^(PATCH \S+dryRun=All|DELETE .*"dryRun":\["All"\])`)))
	}
}
