package faults

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/proxy"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// tripwire stops an operator just before one write of an upgrade, until the test lets it go on.
type tripwire struct {
	mu sync.Mutex
	// left counts down the writes, from the upgrade's first.
	left      int
	upgrading bool
	stopped   string
	proceed   chan struct{}
	// finished is true once the operator has written, or tried to write, the upgrade's result.
	finished bool
}

func (w *tripwire) arm(write int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.left, w.upgrading, w.stopped, w.finished, w.proceed = write, false, "", false, make(chan struct{})
}

func (w *tripwire) state() (stopped string, finished bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stopped, w.finished
}

func (w *tripwire) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	var wait chan struct{}
	if r.Method != http.MethodGet {
		w.mu.Lock()
		w.upgrading = w.upgrading || r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/secrets")
		if w.upgrading && !w.finished {
			if w.finished = strings.HasSuffix(r.URL.Path, "/stores/store/status"); !w.finished {
				if w.left--; w.left == 0 {
					w.stopped, wait = r.Method+" "+r.URL.Path, w.proceed
				}
			}
		}
		w.mu.Unlock()
	}
	if wait != nil {
		<-wait
	}
	shared.Upstream.ServeHTTP(out, r)
}

// Without a deployed record the next operator would install the release anew, and an install that
// fails takes the claims with it.
func TestDeployedRecordSurvivesAFenceAtEachOfHelmsWrites(t *testing.T) {
	t.Parallel()
	for name, tc := range slice.Third(map[string]struct {
		values        string
		forceRollback bool
		writes        int
	}{
		"an upgrade that works":        {`{"note": "%d"}`, true, 4},
		"one whose rollback fails too": {`{"note": "%d", "size": "1Gi"}`, true, 8},
		"one that is rolled back":      {`{"note": "%d", "size": "1Gi"}`, false, 8},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			s.AwaitFencing()
			s.Allow("operators", rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"*"}})
			pod, wire := s.Deployment(1).AwaitPodOf("", stage.Ready), &tripwire{}
			options := cluster.HelmOperatorOptions{Token: s.TokenOf(pod)}
			options.Server, options.Authority = proxy.Serve(wire)
			s.HelmOperator(options)
			store := s.Store().Install()
			claim := store.AwaitClaim()
			s.MustKubectl(fmt.Sprint("annotate store store helm.sdk.operatorframework.io/rollback-force=", tc.forceRollback))

			write := 1
			for ; fenceAt(s, wire, write, pod, func() { store.Set(fmt.Sprintf(tc.values, write)) }, store); write++ {
				s.Expect(store.Claim()).To(HaveField("UID", claim))
			}
			s.Expect(write-1).To(BeNumerically(">=", tc.writes), "fewer writes were fenced than Helm is known to make")
		})
	}
}

// fenceAt reports false if the upgrade has fewer writes.
func fenceAt(s *stage.Stage, wire *tripwire, write int, pod *corev1.Pod, upgrade func(), store *stage.Store) bool {
	wire.arm(write)
	upgrade()
	var stopped string
	s.Eventually(func() (finished bool) {
		stopped, finished = wire.state()
		return finished || stopped != ""
	}).Should(BeTrue())
	if stopped == "" {
		return false
	}
	lift := s.PlaceFence(v1alpha1.RolloutFenceSpec{Pod: &v1alpha1.FencedPod{Name: pod.Name, UID: pod.UID}})
	s.Eventually(s.WriteAs(pod)).Should(MatchError(ContainSubstring("may not write")))
	close(wire.proceed)
	s.Eventually(func() bool { _, finished := wire.state(); return finished }).Should(BeTrue())
	s.Expect(store.Statuses()).To(ContainElement("deployed"), "fenced before %s", stopped)

	lift()
	s.Eventually(s.WriteAs(pod)).Should(Succeed())
	store.Set(`{"note": "settled", "size": "2Gi"}`)
	s.Eventually(func(g Gomega) {
		g.Expect(store.Note()).To(Equal("settled"))
		g.Expect(store.Statuses()).To(HaveExactElements("deployed"))
	}).Should(Succeed())
	return true
}

// Helm updates a record by its name alone, and the successor reuses names.
func TestFencedPodCannotFailTheSuccessorsRecord(t *testing.T) {
	s := newStage(t)
	s.AwaitFencing()
	s.Allow("operators", rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets", "configmaps"}, Verbs: []string{"*"}})
	pod := s.Deployment(1).AwaitPodOf("", stage.Ready)
	record := &corev1.Secret{ObjectMeta: s.Meta("sh.helm.release.v1.store.v2"), Type: "helm.sh/release.v1"}
	record.Labels = map[string]string{"status": "deployed"}
	s.Create(record)
	s.PlaceFence(v1alpha1.RolloutFenceSpec{Pod: &v1alpha1.FencedPod{Name: pod.Name, UID: pod.UID}})
	s.Eventually(s.WriteAs(pod)).Should(MatchError(ContainSubstring("may not write")))
	mark := func(status string) error {
		_, err := s.Kubectl("", "--token="+s.TokenOf(pod), "label", "--overwrite", "secret", record.Name, "status="+status)
		return err
	}

	s.Expect(mark("failed")).To(MatchError(ContainSubstring("may not write")))
	s.Expect(mark("superseded")).To(Succeed())
}
