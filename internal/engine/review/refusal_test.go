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
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
	"github.com/rollout-guardian/rollout-guardian/test/harness/reviewtest"
)

// refusedSet is a StatefulSet that has lacked its only pod for an hour, and its guard.
func refusedSet() (*appsv1.StatefulSet, *v1alpha1.RolloutGuard) {
	set := StatefulSet(1, "a", "a").StatefulSet().StatefulSet
	set.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "zk"}}
	set.Labels = map[string]string{"argocd.argoproj.io/instance": "shop"}
	return set, &v1alpha1.RolloutGuard{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "zk"},
		Spec:       v1alpha1.RolloutGuardSpec{TargetRef: v1alpha1.TargetReference{Kind: v1alpha1.KindStatefulSet, Name: "zk"}},
		Status:     v1alpha1.RolloutGuardStatus{ShortOfSpec: &v1alpha1.ShortOfSpec{Since: Ago(time.Hour), Generation: set.Generation}},
	}
}

func nextPod(set *appsv1.StatefulSet) *corev1.Pod {
	next := Pod("zk-0", "a", NewFor(0)).Pod
	next.Labels[appsv1.StatefulSetRevisionLabel], next.Spec.NodeName, next.Status = "a", "", corev1.PodStatus{Phase: corev1.PodPending}
	next.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: "zk", UID: set.UID, Controller: new(true)}}
	return next
}

func kubeletsRefusal() *corev1.Event {
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: "ns", Name: "refusal"},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Name: "zk-0", UID: "the pod before"},
		Reason:         "SysctlForbidden", LastTimestamp: Ago(time.Minute),
	}
}

func warningAbout(set *appsv1.StatefulSet, reason, message string) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: "ns", Name: reason},
		InvolvedObject: corev1.ObjectReference{Kind: "StatefulSet", Name: set.Name, UID: set.UID},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: message, LastTimestamp: Ago(time.Second),
	}
}

func findingsWithEvidence(t *testing.T, guard *v1alpha1.RolloutGuard, objects ...client.Object) []v1alpha1.Finding {
	t.Helper()
	seen, err := reviewtest.Live(append(objects, guard)).Read(t.Context(), guard, rollout.Wanted{Inputs: rollout.InputEvidence})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return review.Run(review.NewInput(seen, policy.Config{}, Now())).Status.Findings
}

// The controller replaces a refused pod at once, so a read can come at any point of that round.
func TestKubeletsRefusalIsFoundWhetherOrNotTheNextPodExists(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	set, guard := refusedSet()
	rejected := HaveExactElements(HaveField("Cause.Reason", v1alpha1.CauseKubeletRejected))
	g.Expect(findingsWithEvidence(t, guard, set, kubeletsRefusal())).To(rejected)
	g.Expect(findingsWithEvidence(t, guard, set, kubeletsRefusal(), nextPod(set))).To(rejected)
}

func TestKubeletsRefusalStaysWithoutItsEventUntilSomethingElseHappens(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	set, guard := refusedSet()
	found := findingsWithEvidence(t, guard, set, kubeletsRefusal())
	guard.Status.Findings = found
	same := HaveExactElements(HaveField("Cause", Equal(found[0].Cause)))

	g.Expect(findingsWithEvidence(t, guard, set)).To(same)
	g.Expect(findingsWithEvidence(t, guard, set, nextPod(set))).To(same)

	accepted := nextPod(set)
	accepted.Status.StartTime = new(Ago(0))
	g.Expect(findingsWithEvidence(t, guard, set, accepted)).To(BeEmpty())
	accepted.CreationTimestamp = Ago(2 * time.Hour) // As after a scale-down to a member that was there before.
	g.Expect(findingsWithEvidence(t, guard, set, accepted)).NotTo(ContainElement(HaveField("Type", v1alpha1.FindingPodRefused)))
	g.Expect(findingsWithEvidence(t, guard, set, kubeletsRefusal(), warningAbout(set, "FailedCreate", "exceeded quota: pods"))).
		To(HaveExactElements(HaveField("Cause.Message", ContainSubstring("exceeded quota"))))
}

func TestGuardianDoesNotQuoteItsOwnEvents(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	set, guard := refusedSet()
	event := warningAbout(set, "Odd", "something odd")
	quoted := HaveExactElements(HaveField("Cause.Message", ContainSubstring("something odd")))
	g.Expect(findingsWithEvidence(t, guard, set, event)).To(quoted)

	event.ReportingController = "rollout-guardian"
	g.Expect(findingsWithEvidence(t, guard, set, event)).To(And(HaveLen(1), Not(quoted)))
}
