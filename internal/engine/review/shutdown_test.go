package review_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// The kubelet's last deletion has no grace period, so for a moment the pod looks long overdue.
func TestEndOfALongShutdownIsProgress(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	set, guard := refusedSet()
	guard.Status.ShortOfSpec.ShuttingDown = true
	stopped := nextPod(set)
	stopped.CreationTimestamp, stopped.Status.Phase = Ago(2*time.Hour), corev1.PodFailed
	stopped.DeletionTimestamp, stopped.DeletionGracePeriodSeconds = new(Ago(time.Hour)), new(int64)
	stopped.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name:  stopped.Spec.Containers[0].Name,
		State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{StartedAt: Ago(2 * time.Hour), FinishedAt: Ago(time.Second)}},
	}}

	g.Expect(findingsWithEvidence(t, guard, set, stopped)).To(BeEmpty())
}
