package stage

import (
	"slices"
	"strings"

	"github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
)

// Changes lists what the guardian has changed in the namespace, other than guards and Events, as
// in "evict zk-2" or "delete zk-0". It comes from the audit log. An attached cluster has none,
// so there it lists the pods that the guards' history says were removed.
func (s *Stage) Changes() []string {
	s.T.Helper()
	return s.changes(func(write cluster.Write) bool { return write.Accepted })
}

// possibleChanges adds the removals that were cut off, for tests that have seen those pods go.
func (s *Stage) possibleChanges() []string {
	s.T.Helper()
	return s.changes(func(write cluster.Write) bool { return write.Accepted || write.CutOff })
}

func (s *Stage) changes(counts func(cluster.Write) bool) []string {
	s.T.Helper()
	if !s.Cluster.Audited() {
		return s.admittedChanges()
	}
	writes, err := s.Cluster.Writes(s.Namespace)
	s.Expect(err).NotTo(gomega.HaveOccurred())
	var changes []string
	for _, write := range writes {
		switch {
		case !write.ByGuardian || !counts(write) || write.Resource == "events" || strings.HasPrefix(write.Resource, "rolloutguards"):
		case write.Resource == "pods/eviction":
			changes = append(changes, "evict "+write.Name)
		case write.Resource == "pods":
			changes = append(changes, write.Verb+" "+write.Name)
		default:
			changes = append(changes, write.Verb+" "+write.Resource+"/"+write.Name)
		}
	}
	return changes
}

func (s *Stage) admittedChanges() []string {
	s.T.Helper()
	var guards v1alpha1.RolloutGuardList
	s.Expect(s.Cluster.Client.List(s.T.Context(), &guards, client.InNamespace(s.Namespace))).To(gomega.Succeed())
	var changes []string
	for i := range guards.Items {
		for _, record := range slices.Backward(guards.Items[i].Status.History) {
			if record.Outcome == v1alpha1.OutcomeSucceeded {
				changes = append(changes, strings.ToLower(string(record.Action))+" "+record.Pod)
			}
		}
	}
	return changes
}

// ChangesAfterPreflight checks that the guardian first created and deleted a ReplicaSet for each check of a preflight, and returns its other Changes.
func (s *Stage) ChangesAfterPreflight() []string {
	s.T.Helper()
	const writes = 4
	changes := s.Changes()
	s.Expect(len(changes)).To(gomega.BeNumerically(">=", writes))
	set := strings.TrimPrefix(changes[0], "create ")
	s.Expect(set).To(gomega.HavePrefix("replicasets/app-preflight-"))
	s.Expect(changes[:writes]).To(gomega.HaveExactElements("create "+set, "delete "+set, "create "+set, "delete "+set))
	return changes[writes:]
}

// ExpectChanges checks that the guardian has made exactly these changes, in this order.
func (s *Stage) ExpectChanges(changes ...string) {
	s.T.Helper()
	// A request is logged just after its effect can be seen.
	s.Eventually(func() int { return len(s.Changes()) }).Should(gomega.BeNumerically(">=", len(changes)))
	s.Expect(s.Changes()).To(gomega.HaveExactElements(changes))
}

// ExpectNoChanges checks that the guardian has changed nothing, and keeps to that for a while.
func (s *Stage) ExpectNoChanges() {
	s.T.Helper()
	s.Consistently(s.Changes).Should(gomega.BeEmpty())
}
