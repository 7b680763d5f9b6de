package stage

import (
	"slices"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PodState recognises a state of a pod. These read the API's fields directly, so that tests do
// not judge the guardian by its own classification.
type PodState func(*corev1.Pod) bool

// Ready is a pod that is Ready.
func Ready(pod *corev1.Pod) bool { return hasCondition(pod, corev1.PodReady, corev1.ConditionTrue) }

// RunningUnready is a pod whose container runs but is not Ready.
func RunningUnready(pod *corev1.Pod) bool {
	return !Ready(pod) && anyContainer(pod, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
}

// Unschedulable is a pod that the scheduler has turned down.
func Unschedulable(pod *corev1.Pod) bool {
	return hasCondition(pod, corev1.PodScheduled, corev1.ConditionFalse)
}

// CrashLooping is a pod with a container that is down after at least two crashes.
func CrashLooping(pod *corev1.Pod) bool {
	return anyContainer(pod, func(c corev1.ContainerStatus) bool { return c.RestartCount >= 1 && c.State.Running == nil })
}

// Restarted is a pod with a container that has ended at least once.
func Restarted(pod *corev1.Pod) bool {
	return anyContainer(pod, func(c corev1.ContainerStatus) bool { return c.RestartCount >= 1 })
}

// CannotPull is a pod whose image cannot be pulled.
func CannotPull(pod *corev1.Pod) bool {
	return Waiting("ErrImagePull")(pod) || Waiting("ImagePullBackOff")(pod)
}

// Waiting is a pod with a container that waits for this reason.
func Waiting(reason string) PodState {
	return func(pod *corev1.Pod) bool {
		return anyContainer(pod, func(c corev1.ContainerStatus) bool { return c.State.Waiting != nil && c.State.Waiting.Reason == reason })
	}
}

func hasCondition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind && c.Status == status })
}

func anyContainer(pod *corev1.Pod, matches func(corev1.ContainerStatus) bool) bool {
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), matches)
}

// Pod reads a pod.
func (s *Stage) Pod(name string) (*corev1.Pod, error) {
	return s.Cluster.Clientset.CoreV1().Pods(s.Namespace).Get(s.T.Context(), name, metav1.GetOptions{})
}

// AwaitPod waits for a pod that is in a state and not terminating.
func (s *Stage) AwaitPod(name string, state PodState) (pod *corev1.Pod) {
	s.T.Helper()
	s.Eventually(func() (reached bool, err error) {
		pod, err = s.Pod(name)
		return err == nil && pod.DeletionTimestamp == nil && state(pod), err
	}).Should(gomega.BeTrue(), "pod %s did not reach the expected state", name)
	return pod
}

// ExpectKept checks that these very pods stay, after their controllers have seen all there is to see.
func (s *Stage) ExpectKept(pods ...*corev1.Pod) {
	s.T.Helper()
	s.AwaitSettled()
	s.Consistently(func(g gomega.Gomega) {
		for _, pod := range pods {
			now, err := s.Pod(pod.Name)
			g.Expect(err).NotTo(gomega.HaveOccurred())
			g.Expect(now.UID).To(gomega.Equal(pod.UID), "pod %s was replaced", pod.Name)
			g.Expect(now.DeletionTimestamp).To(gomega.BeNil(), "pod %s was deleted", pod.Name)
		}
	}).Should(gomega.Succeed())
}

// LetMembersSeeEachOther is needed for the member's --quorum and --obey.
func (s *Stage) LetMembersSeeEachOther() {
	s.T.Helper()
	s.Allow("members", rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}})
}

// Order tells a member that runs with --obey to "crash", be "unready", or with "" to recover.
func (s *Stage) Order(name, order string) {
	s.T.Helper()
	pod := &corev1.Pod{ObjectMeta: s.Meta(name)}
	s.Edit(pod, func() { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "fixtures.invalid/order", order) })
}
