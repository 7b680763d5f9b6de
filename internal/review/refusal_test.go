package review_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/review"
	"github.com/rollout-guardian/rollout-guardian/internal/review/reviewtest"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/rollout/rollouttest"
)

// The controller replaces a refused pod at once, so a read can come at any point of that round.
func TestKubeletsRefusalIsFoundWhetherOrNotTheNextPodExists(t *testing.T) {
	t.Parallel()
	set, next := StatefulSet(1, "a", "a").StatefulSet().StatefulSet, Pod("zk-0", "a", NewFor(0)).Pod
	set.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "zk"}}
	next.Labels[appsv1.StatefulSetRevisionLabel], next.Spec.NodeName, next.Status = "a", "", corev1.PodStatus{Phase: corev1.PodPending}
	next.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: "zk", UID: set.UID, Controller: new(true)}}
	guard := &v1alpha1.RolloutGuard{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "zk"},
		Spec:       v1alpha1.RolloutGuardSpec{TargetRef: v1alpha1.TargetReference{Kind: v1alpha1.KindStatefulSet, Name: "zk"}},
		Status:     v1alpha1.RolloutGuardStatus{ShortOfSpec: &v1alpha1.ShortOfSpec{Since: Ago(time.Hour), Generation: set.Generation}},
	}
	refusal := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: "ns", Name: "refusal"},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Name: "zk-0", UID: "the pod before"},
		Reason:         "SysctlForbidden", LastTimestamp: Ago(time.Second),
	}
	for name, objects := range map[string][]client.Object{"between two pods": {guard, set, refusal}, "beside the next": {guard, set, refusal, next}} {
		g := NewWithT(t)
		seen, err := reviewtest.Live(objects).Read(t.Context(), guard, rollout.Wanted{Inputs: rollout.InputEvidence})
		g.Expect(err).NotTo(HaveOccurred())
		findings := review.Run(review.NewInput(seen, policy.Config{}, Now())).Status.Findings
		g.Expect(findings).To(HaveExactElements(HaveField("Cause.Reason", v1alpha1.CauseKubeletRejected)), name)
	}
}
