package plan_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// These tests are about the preflight, in which a Recreate starts one more pod of the old revision.

func TestWhatAPreflightShows(t *testing.T) {
	t.Parallel()
	const passes, waits = "passes", "waits"
	pod := func(options ...PodOption) func(*world) {
		return func(w *world) {
			w.Snapshot.Preflight.Pods = []rollout.Pod{Pod("app-preflight", "preflight", options...)}
		}
	}
	refused := func(message string) func(*world) {
		return func(w *world) {
			w.Snapshot.Preflight.Pods, w.Snapshot.Preflight.Set.Status.Conditions = nil, []appsv1.ReplicaSetCondition{{
				Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, Reason: "FailedCreate", Message: message,
			}}
		}
	}
	exitedOnce := func(ago time.Duration) func(*world) {
		return pod(NewFor(time.Minute), Container(1, RunningFor(ago), Exited(1, time.Second, ago)))
	}
	crashing := pod(NewFor(time.Minute), CrashingFor(time.Minute))
	besideAWaiterThatExits := func(code int32) func(*world) {
		return func(w *world) {
			crashing(w)
			Container(4, WaitingFor("CrashLoopBackOff"), Exited(code, time.Second, time.Second))(&w.Snapshot.Pods[1])
		}
	}
	for name, tc := range map[string]struct {
		change func(*world)
		want   string
	}{
		"it has run for a while":           {pod(NewFor(20 * time.Second)), passes},
		"it has run for less than a start": {pod(NewFor(10 * time.Second)), waits},
		"it has just exited once":          {exitedOnce(time.Second), waits},
		"it exited once, and runs since":   {exitedOnce(30 * time.Second), passes},
		"it keeps exiting":                 {crashing, "container app kept exiting with code 3"},
		"it exits as the waiter does":      {besideAWaiterThatExits(3), passes},
		"it exits with another code":       {besideAWaiterThatExits(1), "kept exiting with code 3"},
		"its first pull has failed":        {pod(PendingFor(time.Second, "ErrImagePull")), waits},
		"its image is gone":                {pod(PendingFor(time.Minute, "ImagePullBackOff")), "cannot pull image"},
		"a policy refuses it":              {refused("denied: --password=tulip"), "refuses its pods (denied: --password=***"},
		"a quota has no room for it":       {refused("exceeded quota: team"), passes},
		"no node has room for it": {pod(PendingFor(time.Second, ""), func(pod *rollout.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse}}
		}), passes},
		"it never starts": {func(w *world) {
			pod(PendingFor(time.Minute, "PodInitializing"))(w)
			w.Now = w.Now.Add(time.Hour)
			w.Snapshot.Locks[0].RenewedAt = w.Now
		}, "did not get as far as its program"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, w := NewWithT(t), lockedOut()
			w.carryOut(w.decide().Effect)
			tc.change(w)

			switch next := w.decide(); tc.want {
			case waits:
				g.Expect(next).To(And(HaveField("Effect", BeNil()), HaveField("Remedy.Handover.Preflight.Over", false)))
			case passes:
				g.Expect(next.Effect).To(BeAssignableToTypeOf(effects.DeleteReplicaSet{}))
				w.Snapshot.Preflight.Set.DeletionTimestamp = new(Ago(0))
				g.Expect(w.decide().Effect).To(BeNil(), "the preflight pod is still there")
				w.Snapshot.Preflight = rollout.Preflight{}
				g.Expect(w.decide().Effect).To(HaveField("Pod.Name", "app-new"))
			default:
				w.carryOut(next.Effect)
				g.Expect(w.Snapshot.Preflight.Set).To(BeNil())
				g.Expect(w.decide().Ended).To(And(HaveField("Outcome", v1alpha1.OutcomeFailed), HaveField("Message", ContainSubstring(tc.want))))
				g.Expect(w.Snapshot.Pods).To(HaveExactElements(HaveField("UID", BeEquivalentTo("app-old@a")), HaveField("UID", BeEquivalentTo("app-new@b"))))
			}
		})
	}
}

func TestPreflightWhoseReplicaSetIsRefused(t *testing.T) {
	t.Parallel()
	for refusal, goesOn := range map[string]bool{
		`replicasets.apps is forbidden: User "ci" cannot create resource "replicasets" in API group "apps"`: true,
		`replicasets.apps "x" is forbidden: exceeded quota: team, requested: count/replicasets.apps=1`:      true,
		`admission webhook "images" denied the request: the image is not signed`:                            false,
	} {
		w := lockedOut()
		create := w.decide().Effect
		w.Guard.Status, w.Now = plan.AfterFailure(w.Guard.Status, create, refusal, true, w.Now), w.Now.Add(time.Second)
		if next := w.decide(); goesOn {
			NewWithT(t).Expect(next.Effect).To(HaveField("Pod.Name", "app-new"), refusal)
		} else {
			NewWithT(t).Expect(next.Ended).To(HaveField("Message", ContainSubstring("not signed")))
		}
	}
}

func TestWhichPreflightsRunTheirPod(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		change func(*corev1.PodSpec)
		runs   bool
	}{
		"a plain operator": {func(*corev1.PodSpec) {}, true},
		"with a claim": {func(spec *corev1.PodSpec) {
			spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: claimOfData()}}
		}, false},
		"on the host's net":  {func(spec *corev1.PodSpec) { spec.HostNetwork = true }, false},
		"pinned to its node": {func(spec *corev1.PodSpec) { spec.NodeName = "node" }, false},
		"with a migration":   {func(spec *corev1.PodSpec) { spec.InitContainers = []corev1.Container{{Name: "migrate"}} }, false},
	} {
		g, w := NewWithT(t), lockedOut()
		deployment := w.Snapshot.Deployment()
		for _, spec := range []*corev1.PodSpec{oldSpec(w), &deployment.Spec.Template.Spec, &deployment.New.Spec.Template.Spec} {
			spec.PriorityClassName = "critical"
			tc.change(spec)
		}

		create, is := w.decide().Effect.(effects.CreateReplicaSet)

		g.Expect(is).To(BeTrue(), name)
		spec := create.ReplicaSet.Spec.Template.Spec
		g.Expect(spec.SchedulerName == "").To(Equal(tc.runs), name)
		g.Expect(spec.NodeName).To(BeEmpty(), name)
		g.Expect(spec.PriorityClassName == "").To(Equal(tc.runs), "%s: a pod that gets a node must not preempt", name)
		g.Expect(oldSpec(w).PriorityClassName).To(Equal("critical"), "the snapshot may be shared with a cache")
		g.Expect(create.ReplicaSet.OwnerReferences).To(HaveExactElements(HaveField("Name", "app-old")))
	}
}

func TestPreflightNameFitsAPodsName(t *testing.T) {
	t.Parallel()
	const longestPrefix = 57 // Kubernetes cuts a longer generateName.
	for _, deployment := range []string{"a", strings.Repeat("a", 253), strings.Repeat("a", 37) + ".b"} {
		name := rollout.PreflightName(deployment, "0123456789ab")
		NewWithT(t).Expect(validation.IsDNS1123Subdomain(name)).To(BeEmpty())
		NewWithT(t).Expect(len(name) <= longestPrefix && rollout.IsPreflightName(name)).To(BeTrue(), name)
	}
}

func TestLeaseThatAPreflightPodTookIsFreedOnceItHasExpired(t *testing.T) {
	t.Parallel()
	for renews, freed := range map[bool][]string{false: {"lock"}, true: nil} {
		w := lockedOut()
		w.carryOut(w.decide().Effect)
		w.Snapshot.Locks[0] = Lease("lock", w.Snapshot.Preflight.Pods[0].Name)
		w.Snapshot.Pods, w.Snapshot.Preflight, w.Snapshot.Deployment().Old[0].Spec.Replicas = w.Snapshot.Pods[1:], rollout.Preflight{}, new(int32)
		w.Snapshot.Deployment().Old[0].Labels = map[string]string{v1alpha1.LabelFallback: "true"}
		w.Guard.Status.Remedy.Step = v1alpha1.StepVerify

		NewWithT(t).Expect(w.freedLeases(func() {
			if renews {
				w.Snapshot.Locks[0].RenewedAt = w.Now
			}
		})).To(Equal(freed))
	}
}
