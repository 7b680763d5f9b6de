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

	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/act"
)

// sent returns the requests that an effect makes of a server that gives one answer to all.
func sent(t *testing.T, effect effects.Effect, status int) []string {
	t.Helper()
	return sentBy(t, act.Actor{PruneRate: rate.NewLimiter(0, 2)}, effect, status)
}

func sentBy(t *testing.T, actor act.Actor, effect effects.Effect, status int) (requests []string) {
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
	object := effects.Object{Name: "x", UID: "u", ResourceVersion: "7"}
	const both, version = `"preconditions":{"uid":"u","resourceVersion":"7"}`, `"metadata":{"resourceVersion":"7"`
	for _, tc := range []struct {
		effect       effects.Effect
		request, pin string
	}{
		{effects.EvictPod{Pod: object}, "POST /api/v1/namespaces/ns/pods/x/eviction ", both},
		{effects.DeletePod{Pod: object}, "DELETE /api/v1/namespaces/ns/pods/x ", both},
		{effects.DeleteLease{Lease: object}, "DELETE /apis/coordination.k8s.io/v1/namespaces/ns/leases/x ", both},
		{effects.FreeLease{Lease: object}, "PATCH /apis/coordination.k8s.io/v1/namespaces/ns/leases/x?", version + `},"spec":{"holderIdentity":null}}`},
		{effects.DeleteReplicaSet{ReplicaSet: object}, "DELETE /apis/apps/v1/namespaces/ns/replicasets/x ", both + `,"propagationPolicy":"Background"`},
		{effects.DeleteReplicaSet{ReplicaSet: object, Orphan: true}, "DELETE /apis/apps/v1/namespaces/ns/replicasets/x ", both + `,"propagationPolicy":"Orphan"`},
		{effects.SetFinalizers{ReplicaSet: object}, "PATCH /apis/apps/v1/namespaces/ns/replicasets/x?", version + `,"finalizers":[]}`},
		{effects.SetOwners{ReplicaSet: object}, "PATCH /apis/apps/v1/namespaces/ns/replicasets/x?", version},
		{effects.DeleteSecrets{Secrets: []effects.Object{object}}, "DELETE /api/v1/namespaces/ns/secrets/x ", both},
		{effects.DeleteFence{Fence: object}, "DELETE /apis/rollout-guardian.io/v1alpha1/rolloutfences/x ", both},
		{effects.ScaleDown{ReplicaSet: object}, "PATCH /apis/apps/v1/namespaces/ns/replicasets/x?", version},
		{effects.ScaleDown{IfEvictable: []effects.Object{object}}, "POST /api/v1/namespaces/ns/pods/x/eviction?dryRun=All ", both},
		{effects.Rescale{ReplicaSet: object}, "PATCH /apis/apps/v1/namespaces/ns/replicasets/x?", version},
		{effects.StopController{Deployment: "x"}, "PATCH /apis/apps/v1/namespaces/ns/deployments/x/scale?", `"spec":{"replicas":0}`},
		{effects.Nudge{APIVersion: "a.b/v1", Resource: "cs", Owner: object}, "PATCH /apis/a.b/v1/namespaces/ns/cs/x?", `"uid":"u"`},
	} {
		NewWithT(t).Expect(sent(t, tc.effect, http.StatusTooManyRequests)).
			To(HaveExactElements(And(HavePrefix(tc.request), ContainSubstring(tc.pin), Not(ContainSubstring("gracePeriod")))))
	}
}

func TestPruningKeepsToItsRate(t *testing.T) {
	t.Parallel()
	NewWithT(t).Expect(sent(t, effects.DeleteSecrets{Secrets: []effects.Object{{Name: "a"}, {Name: "b"}, {Name: "c"}}}, http.StatusOK)).To(HaveLen(2))
}

// The API server reads a deletion's options from its body, and those of a patch from the URL.
func TestDryRunSaysSoWhereTheAPIServerLooks(t *testing.T) {
	t.Parallel()
	object := effects.Object{Name: "x"}
	for _, effect := range []effects.Effect{
		effects.DeletePod{Pod: object},
		effects.DeleteReplicaSet{ReplicaSet: object},
		effects.ScaleDown{ReplicaSet: object},
		effects.Rescale{ReplicaSet: object},
		effects.SetFinalizers{ReplicaSet: object},
		effects.SetOwners{ReplicaSet: object},
		effects.FreeLease{Lease: object},
	} {
		NewWithT(t).Expect(sentBy(t, act.Actor{DryRun: true}, effect, http.StatusOK)).
			To(HaveExactElements(MatchRegexp(`^(PATCH \S+dryRun=All|DELETE .*"dryRun":\["All"\])`)))
	}
}
