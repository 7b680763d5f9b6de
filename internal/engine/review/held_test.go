package review_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func observed(snapshot rollout.Snapshot) review.Input {
	in := proactiveInput(snapshot)
	in.Policy.Mode = v1alpha1.ModeObserve
	return in
}

func TestWhichLogLineShowsAFileLock(t *testing.T) {
	t.Parallel()
	mounts := func(pod *rollout.Pod) {
		claim := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: claim}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	}
	with := func(log string) review.Input {
		waiter := Pod("app-2", "b", NewFor(time.Hour), CrashingFor(time.Hour), mounts)
		snapshot := Deployment(Pod("app-1", "a", mounts), waiter)
		snapshot.Evidence.Logs = map[rollout.ContainerID]string{{Pod: waiter.UID, Container: "app"}: log}
		return observed(snapshot)
	}
	held, failing := []string{"HeldResource", "ObserveMode"}, []string{"FailingRevision", "NewRevisionBroken"}
	outcomes{
		"a path on the claim":  {with("IO error: lock /data/db/LOCK: already held by process"), held},
		"a directory":          {with("opening storage failed: lock DB directory: resource temporarily unavailable"), held},
		"no log":               {with(""), []string{"HeldResource", "LockWaitUnproven", "ObserveMode"}},
		"a path beside it":     {with("cannot lock /database/LOCK: resource temporarily unavailable"), failing},
		"no right to the file": {with("cannot lock /data/db/LOCK: permission denied"), failing},
		"a migration's lock":   {with("Waiting for changelog lock...."), failing},
		"a table's lock":       {with(`ERROR: could not obtain lock on relation "users"`), failing},
		"too many threads":     {with("pthread_create failed: Resource temporarily unavailable"), failing},
	}.run(t)
}

func TestWhenAnOldPodHoldsTheRoom(t *testing.T) {
	t.Parallel()
	memory := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(amount)}
	}
	requests := func(pod *rollout.Pod) { pod.Spec.Containers[0].Resources.Requests = memory("4Gi") }
	pending := func(name, amount string, options ...PodOption) rollout.Pod {
		pod := Pod(name, "b", append(options, PendingFor(time.Hour, ""))...)
		pod.Spec.NodeName, pod.Spec.Containers[0].Resources.Requests = "", memory(amount)
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "1 Insufficient memory"}}
		return pod
	}
	with := func(free string, waiter rollout.Pod, change func(*rollout.Snapshot)) review.Input {
		snapshot := Deployment(Pod("app-1", "a", requests), waiter)
		snapshot.Evidence = rollout.Evidence{Free: map[string]corev1.ResourceList{"node": memory(free)}, EventsOf: map[string]bool{waiter.Name: true}}
		snapshot.Prerequisites.Rivals.AllUnscheduled = true
		change(&snapshot)
		return observed(snapshot)
	}
	rival := func(pod rollout.Pod) func(*rollout.Snapshot) {
		return func(snapshot *rollout.Snapshot) { snapshot.Prerequisites.Rivals.Unscheduled = []*corev1.Pod{pod.Pod} }
	}
	waiter, plain := pending("app-2", "4Gi"), func(*rollout.Snapshot) {}
	near := func(pod *rollout.Pod) { pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{}} }
	shunning := func(namespace string) PodOption {
		return func(pod *rollout.Pod) {
			terms := []corev1.PodAffinityTerm{{LabelSelector: &metav1.LabelSelector{}, TopologyKey: corev1.LabelHostname}}
			pod.Namespace, pod.Spec.Affinity = namespace, &corev1.Affinity{
				PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms},
			}
		}
	}
	humble := func(pod *rollout.Pod) { pod.Spec.Priority = new(int32(-1)) }
	held, failing := []string{"HeldResource", "ObserveMode"}, []string{"FailingRevision", "NewRevisionBroken"}
	unproven, noWayBack := []string{"HeldResource", "LockWaitUnproven", "ObserveMode"}, []string{"HeldResource", "NoWayBack", "ObserveMode"}
	outcomes{
		"a full node":                  {with("1Gi", waiter, plain), held},
		"not if its node has room":     {with("8Gi", waiter, plain), failing},
		"not if that is too little":    {with("1Gi", pending("app-2", "6Gi"), plain), failing},
		"a new rule may be next":       {with("1Gi", pending("app-2", "4Gi", near), plain), unproven},
		"Events were not read":         {with("1Gi", waiter, func(s *rollout.Snapshot) { s.Evidence.EventsOf = nil }), unproven},
		"other pods were not read":     {with("1Gi", waiter, func(s *rollout.Snapshot) { s.Prerequisites.Rivals.AllUnscheduled = false }), noWayBack},
		"a rival":                      {with("1Gi", waiter, rival(pending("job-1", "3Gi"))), noWayBack},
		"one that repels its own kind": {with("1Gi", waiter, rival(pending("job-1", "9Gi", shunning("elsewhere")))), held},
		"one that repels the old pod":  {with("1Gi", waiter, rival(pending("job-1", "9Gi", shunning("ns")))), noWayBack},
		"one that is too large":        {with("1Gi", waiter, rival(pending("job-1", "9Gi"))), held},
		"one that would be evicted":    {with("1Gi", waiter, rival(pending("job-1", "3Gi", humble))), held},
	}.run(t)
}
