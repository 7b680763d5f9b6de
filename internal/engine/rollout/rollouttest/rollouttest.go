// Package rollouttest builds snapshots for tests of the pure packages.
package rollouttest

import (
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// Now is the instant at which tests take place.
func Now() time.Time { return time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC) }

// Ago returns a time before Now.
func Ago(d time.Duration) metav1.Time { return metav1.NewTime(Now().Add(-d)) }

// PodOption changes a pod.
type PodOption func(*rollout.Pod)

// Pod returns a pod that has been Ready for most of its day-long life, unless options say otherwise.
func Pod(name, revision string, options ...PodOption) rollout.Pod {
	born := Ago(24 * time.Hour)
	app, _, _ := strings.Cut(name, "-")
	pod := rollout.Pod{Revision: revision, Pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Namespace: "ns", UID: types.UID(name + "@" + revision), ResourceVersion: "7",
			CreationTimestamp: born, Labels: map[string]string{"app": app},
		},
		Spec: corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{Name: "app", Image: "app:" + revision}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &born, ContainerStatuses: []corev1.ContainerStatus{
			{Name: "app", State: RunningFor(24 * time.Hour)},
		}},
	}}
	ReadyFor(23 * time.Hour)(&pod)
	for _, option := range options {
		option(&pod)
	}
	return pod
}

// RunningFor is the state of a container that runs.
func RunningFor(d time.Duration) corev1.ContainerState {
	return corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: Ago(d)}}
}

// Exited is the state of a container that ran for a while, and ended some time ago.
func Exited(code int32, ran, ago time.Duration) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, StartedAt: Ago(ran + ago), FinishedAt: Ago(ago)}}
}

// WaitingFor is the state of a container that waits.
func WaitingFor(reason string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
}

// Container sets the status of the pod's container.
func Container(restarts int32, state, last corev1.ContainerState) PodOption {
	return func(pod *rollout.Pod) {
		pod.Status.ContainerStatuses[0] = corev1.ContainerStatus{Name: "app", RestartCount: restarts, State: state, LastTerminationState: last}
	}
}

func readiness(status corev1.ConditionStatus, d time.Duration) PodOption {
	return func(pod *rollout.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: status, LastTransitionTime: Ago(d)}}
	}
}

// ReadyFor makes the pod Ready.
func ReadyFor(d time.Duration) PodOption { return readiness(corev1.ConditionTrue, d) }

// UnreadyFor makes a pod that was once Ready unready.
func UnreadyFor(d time.Duration) PodOption { return readiness(corev1.ConditionFalse, d) }

// NewFor makes the pod d old, running and never Ready.
func NewFor(d time.Duration) PodOption {
	return func(pod *rollout.Pod) {
		pod.CreationTimestamp, pod.Status.StartTime = Ago(d), new(Ago(d))
		UnreadyFor(d)(pod)
		Container(0, RunningFor(d), corev1.ContainerState{})(pod)
	}
}

// PendingFor makes the pod d old, with a container that has never started.
func PendingFor(d time.Duration, reason string) PodOption {
	return func(pod *rollout.Pod) {
		NewFor(d)(pod)
		pod.Status.Phase = corev1.PodPending
		Container(0, WaitingFor(reason), corev1.ContainerState{})(pod)
	}
}

// CrashingFor puts the pod in a crash loop.
func CrashingFor(d time.Duration) PodOption {
	return func(pod *rollout.Pod) {
		UnreadyFor(d)(pod)
		Container(4, WaitingFor("CrashLoopBackOff"), Exited(3, time.Second, time.Second))(pod)
	}
}

// Terminating marks the pod as deleted.
func Terminating(pod *rollout.Pod) { pod.DeletionTimestamp = new(Ago(0)) }

// Finished ends the pod's containers for good.
func Finished(pod *rollout.Pod) {
	UnreadyFor(time.Hour)(pod)
	pod.Status.Phase = corev1.PodFailed
}

// Unreachable puts the pod on a node that does not answer.
func Unreachable(pod *rollout.Pod) { pod.NodeUnreachable = true }

// StatefulSet returns the OrderedReady StatefulSet zk on its way from one revision to another.
func StatefulSet(replicas int32, current, target string, pods ...rollout.Pod) rollout.Snapshot {
	return rollout.Snapshot{Read: rollout.AllInputs, Pods: pods, Workload: &rollout.StatefulSet{StatefulSet: &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "zk", Namespace: "ns", UID: "zk", Generation: 3},
		Spec: appsv1.StatefulSetSpec{Replicas: &replicas, UpdateStrategy: appsv1.StatefulSetUpdateStrategy{
			Type: appsv1.RollingUpdateStatefulSetStrategyType, RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{},
		}},
		Status: appsv1.StatefulSetStatus{ObservedGeneration: 3, CurrentRevision: current, UpdateRevision: target},
	}}}
}

// With changes a snapshot's StatefulSet.
func With(snapshot rollout.Snapshot, change func(*appsv1.StatefulSet)) rollout.Snapshot {
	change(snapshot.StatefulSet().StatefulSet)
	return snapshot
}

// Parallel sets podManagementPolicy.
func Parallel(set *appsv1.StatefulSet) { set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement }

// Deployment returns the Deployment app on its way from revision a to b, each with one replica.
func Deployment(pods ...rollout.Pod) rollout.Snapshot {
	target := ReplicaSet("b")
	return rollout.Snapshot{Read: rollout.AllInputs, Pods: pods, Workload: &rollout.Deployment{
		Deployment: &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Name: "app", Namespace: "ns", UID: "app"},
			Spec:       appsv1.DeploymentSpec{Template: target.Spec.Template, Strategy: appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType}},
		},
		New: target,
		Old: []*appsv1.ReplicaSet{ReplicaSet("a")},
	}}
}

// ReplicaSet returns a ReplicaSet of the Deployment app. As in a cache, its template has only a name.
func ReplicaSet(name string) *appsv1.ReplicaSet {
	owner := metav1.OwnerReference{Kind: "Deployment", Name: "app", UID: "app", Controller: new(true)}
	set := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{owner}}}
	set.Labels = map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: name}
	set.Spec.Template.Name = name
	return set
}

// Lease returns a Lease that a pod's process took a day ago and has just renewed.
func Lease(name, holder string) rollout.Lock {
	return rollout.Lock{
		LockReference: v1alpha1.LockReference{Kind: v1alpha1.LockLease, Namespace: "ns", Name: name},
		UID:           types.UID(name),
		Identity:      holder + "_0b1f5c1e-8a52-4c0c-9d0e-3f4a5b6c7d8e",
		Duration:      15 * time.Second,
		AcquiredAt:    Ago(24 * time.Hour).Time,
		RenewedAt:     Now(),
	}
}
