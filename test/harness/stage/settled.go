package stage

import (
	"github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// AwaitSettled waits until each workload's controller has written a status for the latest spec and the
// present pods. A controller writes its status last, so it has then chosen to do nothing more.
func (s *Stage) AwaitSettled() {
	s.T.Helper()
	s.Eventually(func(g gomega.Gomega) {
		var statefulSets appsv1.StatefulSetList
		var deployments appsv1.DeploymentList
		var sets appsv1.ReplicaSetList
		var pods corev1.PodList
		for _, list := range []client.ObjectList{&statefulSets, &deployments, &sets, &pods} {
			g.Expect(s.Cluster.Client.List(s.T.Context(), list, client.InNamespace(s.Namespace))).To(gomega.Succeed())
		}
		for i := range statefulSets.Items {
			set := &statefulSets.Items[i]
			g.Expect(counts{set.Status.ObservedGeneration, set.Status.Replicas, set.Status.ReadyReplicas}).
				To(gomega.Equal(countPods(set, pods.Items, func(*corev1.Pod) bool { return true })), "StatefulSet "+set.Name)
		}
		for i := range sets.Items {
			set := &sets.Items[i]
			g.Expect(counts{set.Status.ObservedGeneration, set.Status.Replicas, set.Status.ReadyReplicas}).
				To(gomega.Equal(countPods(set, pods.Items, active)), "ReplicaSet "+set.Name)
		}
		for i := range deployments.Items {
			deployment := &deployments.Items[i]
			g.Expect(counts{deployment.Status.ObservedGeneration, deployment.Status.Replicas, deployment.Status.ReadyReplicas}).
				To(gomega.Equal(sumSets(deployment, sets.Items)), "Deployment "+deployment.Name)
		}
	}).Should(gomega.Succeed(), "a controller has not caught up")
}

type counts struct {
	Generation  int64
	Pods, Ready int32
}

func active(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded
}

func countPods(owner metav1.Object, pods []corev1.Pod, counted PodState) counts {
	total := counts{Generation: owner.GetGeneration()}
	for i := range pods {
		if pod := &pods[i]; metav1.IsControlledBy(pod, owner) && counted(pod) {
			if total.Pods++; Ready(pod) {
				total.Ready++
			}
		}
	}
	return total
}

func sumSets(owner metav1.Object, sets []appsv1.ReplicaSet) counts {
	total := counts{Generation: owner.GetGeneration()}
	for i := range sets {
		if set := &sets[i]; metav1.IsControlledBy(set, owner) {
			total.Pods, total.Ready = total.Pods+set.Status.Replicas, total.Ready+set.Status.ReadyReplicas
		}
	}
	return total
}
