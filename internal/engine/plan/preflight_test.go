package plan_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// These tests are about the preflight, in which a Recreate checks that the old revision could get a pod again.

// atCheck returns a world in which the ReplicaSet of a check has just been created.
func atCheck(check v1alpha1.PreflightCheck) *world {
	w := lockedOut()
	for w.carryOut(w.decide().Effect); w.Guard.Status.Remedy.Handover.Preflight.Check != check; {
		w.carryOut(w.decide().Effect)
	}
	return w
}

func TestWhatAPreflightShows(t *testing.T) {
	t.Parallel()
	const admission, images, passes, waits = v1alpha1.CheckAdmission, v1alpha1.CheckImages, "passes", "waits"
	pod := func(options ...PodOption) func(*world) {
		return func(w *world) { w.Snapshot.Preflight.Pods = []rollout.Pod{Pod("app-preflight", "a", options...)} }
	}
	refused := func(message string) func(*world) {
		return func(w *world) {
			w.Snapshot.Preflight.Pods, w.Snapshot.Preflight.Set.Status.Conditions = nil, []appsv1.ReplicaSetCondition{{
				Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, Reason: "FailedCreate", Message: message,
			}}
		}
	}
	for name, tc := range map[string]struct {
		check  v1alpha1.PreflightCheck
		change func(*world)
		want   string
	}{
		"there is no pod yet":              {admission, func(w *world) { w.Snapshot.Preflight.Pods = nil }, waits},
		"it is admitted":                   {admission, pod(PendingFor(0, "")), passes},
		"a policy refuses it":              {admission, refused("denied: --password=tulip"), "refuses its pods (denied: --password=***"},
		"a quota has no room for it":       {admission, refused("exceeded quota: team"), passes},
		"it is pulling":                    {images, pod(PendingFor(time.Minute, "ContainerCreating")), waits},
		"its command has failed":           {images, pod(PendingFor(0, ""), Container(0, Exited(128, 0, 0), corev1.ContainerState{})), passes},
		"its first pull has failed":        {images, pod(PendingFor(time.Second, "ErrImagePull")), waits},
		"its image has left the registry":  {images, pod(PendingFor(time.Minute, "ImagePullBackOff")), `cannot pull image "app:a"`},
		"its image has left the node":      {images, pod(PendingFor(time.Minute, "ErrImageNeverPull")), `cannot pull image "app:a"`},
		"a policy refuses the pulling pod": {images, refused("denied: every container needs a probe"), passes},
		"the kubelet refuses it":           {images, pod(PendingFor(0, ""), Finished), passes},
		"no pod ever comes": {admission, func(w *world) {
			w.Now, w.Snapshot.Preflight.Pods = w.Now.Add(time.Hour), nil
			w.Snapshot.Locks[0].RenewedAt = w.Now
		}, "did not create a test pod"},
		"the pull never ends": {images, func(w *world) {
			pod(PendingFor(time.Minute, "ContainerCreating"))(w)
			w.Now = w.Now.Add(time.Hour)
			w.Snapshot.Locks[0].RenewedAt = w.Now
		}, "did not get its images or volumes in time"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, w := NewWithT(t), atCheck(tc.check)
			tc.change(w)

			switch next := w.decide(); tc.want {
			case waits:
				g.Expect(next).To(And(HaveField("Effect", BeNil()), HaveField("Remedy.Handover.Preflight.Done", false)))
			case passes:
				g.Expect(next).To(And(HaveField("Effect", BeAssignableToTypeOf(effects.DeleteReplicaSet{})), HaveField("Remedy.Step", v1alpha1.StepRehearse)))
				w.Snapshot.Preflight.Set.DeletionTimestamp = new(Ago(0))
				g.Expect(w.decide().Effect).To(BeNil(), "the preflight pod is still there")
			default:
				w.carryOut(next.Effect)
				g.Expect(w.Snapshot.Preflight.Set).To(BeNil())
				g.Expect(w.decide().Ended).To(And(HaveField("Outcome", v1alpha1.OutcomeFailed), HaveField("Message", ContainSubstring(tc.want))))
				g.Expect(w.Guard.Status.Findings).To(HaveExactElements(HaveField("Type", v1alpha1.FindingLeaderLock)), "the deadlock is still there")
				g.Expect(w.Guard.Status.Conditions).To(ContainElement(And(
					HaveField("Reason", v1alpha1.ReasonRemedyFailed), HaveField("Message", ContainSubstring(tc.want)))))
			}
		})
	}
}

func TestPreflightWhoseReplicaSetIsRefused(t *testing.T) {
	t.Parallel()
	for refusal, goesOn := range map[string]bool{
		`replicasets.apps is forbidden: User "ci" cannot create resource "replicasets" in API group "apps"`: true,
		`replicasets.apps "x" is forbidden: exceeded quota: team, requested: count/replicasets.apps=1`:      false,
		`admission webhook "images" denied the request: the image is not signed`:                            false,
	} {
		w := lockedOut()
		next := w.decide()
		for range 2 {
			if _, creates := next.Effect.(effects.CreateReplicaSet); creates {
				w.Guard.Status = plan.AfterFailure(w.Guard.Status, next.Effect, refusal, true, w.Now)
				next = w.decide()
			}
		}
		if goesOn {
			NewWithT(t).Expect(next.Effect).To(HaveField("Pod.Name", "app-new"), refusal)
		} else {
			NewWithT(t).Expect(next.Ended).To(HaveField("Message", ContainSubstring(refusal)))
		}
	}
}

func TestPreflightOfAPodThatAdmissionNowTreatsOtherwise(t *testing.T) {
	t.Parallel()
	admittedAs := func(container corev1.Container) *world {
		w := atCheck(v1alpha1.CheckAdmission)
		oldSpec(w).Containers = []corev1.Container{{Name: "app", Image: "app:a"}}
		w.Snapshot.Preflight.Pods[0].Spec.Containers[0] = container
		w.carryOut(w.decide().Effect)
		return w
	}
	g, mirrored := NewWithT(t), corev1.Container{Name: "app", Image: "mirror/app:a"}

	w := admittedAs(corev1.Container{Name: "app", Image: "app:a", Env: []corev1.EnvVar{{Name: "JAVA_TOOL_OPTIONS", Value: "tulip"}}})
	g.Expect(w.decide().Ended).To(HaveField("Message", And(ContainSubstring("the variable JAVA_TOOL_OPTIONS"), Not(ContainSubstring("tulip")))))

	w = admittedAs(mirrored)
	pull := w.decide().Effect
	g.Expect(pull).To(HaveField("ReplicaSet.Spec.Template.Spec.Containers", HaveExactElements(HaveField("Image", mirrored.Image))))

	w.carryOut(pull)
	Finished(&w.Snapshot.Preflight.Pods[0])
	w.carryOut(w.decide().Effect)
	g.Expect(w.decide().Ended).To(HaveField("Message", ContainSubstring("the pod that would pull them was refused")))
}

func TestNoPreflightPodCanRunTheOldProgram(t *testing.T) {
	t.Parallel()
	g, w := NewWithT(t), lockedOut()
	deployment := w.Snapshot.Deployment()
	for _, template := range []*corev1.PodTemplateSpec{&deployment.Old[0].Spec.Template, &deployment.Spec.Template, &deployment.New.Spec.Template} {
		template.Labels = map[string]string{"app": "app"}
		template.Spec = corev1.PodSpec{
			NodeName: "node", PriorityClassName: "critical", HostNetwork: true, Volumes: []corev1.Volume{{Name: "data", VolumeSource: claimOfData()}},
			InitContainers: []corev1.Container{{Name: "crds", Image: "crds:1"}},
			Containers: []corev1.Container{{
				Name: "app", Image: "app:1", ImagePullPolicy: corev1.PullAlways, Args: []string{"serve"}, Lifecycle: &corev1.Lifecycle{},
				Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"example.com/gpu": resource.MustParse("1")}},
			}},
		}
	}
	before := deployment.Old[0].DeepCopy()
	var created []corev1.PodTemplateSpec
	for range 2 {
		create, _ := until[effects.CreateReplicaSet](w)
		w.carryOut(create)
		g.Expect(create.ReplicaSet.OwnerReferences).To(HaveExactElements(HaveField("Name", "app-old")))
		created = append(created, create.ReplicaSet.Spec.Template)
	}

	admitted, pulling := created[0], created[1]
	g.Expect(admitted.Spec).To(And(
		HaveField("SchedulerName", Not(BeEmpty())), HaveField("NodeName", ""), HaveField("Containers", before.Spec.Template.Spec.Containers)))
	g.Expect(pulling.Labels).NotTo(HaveKey("app"))
	g.Expect(pulling.Spec).To(And(
		HaveField("NodeName", "node"), HaveField("PriorityClassName", ""), HaveField("HostNetwork", false), HaveField("Volumes", BeEmpty()),
		HaveField("InitContainers", BeEmpty()),
		HaveField("Containers", HaveExactElements(HaveField("Image", "crds:1"), HaveField("ImagePullPolicy", corev1.PullAlways))),
		HaveField("Containers", HaveEach(And(
			HaveField("Command", HaveLen(1)), HaveField("Args", BeEmpty()), HaveField("Lifecycle", BeNil()), HaveField("Resources.Limits", BeEmpty()))))))
	g.Expect(deployment.Old[0]).To(Equal(before), "the snapshot may be shared with a cache")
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

func TestApprovalInSpiteOfTheWayBackSkipsThePreflight(t *testing.T) {
	t.Parallel()
	for veto, effect := range map[v1alpha1.VetoReason]effects.Effect{
		v1alpha1.VetoNoWayBack: effects.DeletePod{}, v1alpha1.VetoAttemptsExhausted: effects.DeletePod{}, v1alpha1.VetoAwaitingApproval: effects.CreateReplicaSet{},
	} {
		w := lockedOut()
		causes()[veto](w)
		w.Guard.Annotations = map[string]string{v1alpha1.AnnotationApprove: w.decide().Judged[0].ID}

		NewWithT(t).Expect(w.decide().Effect).To(BeAssignableToTypeOf(effect), string(veto))
	}
}

func TestNewImagesArePulledWhileTheOldPodServes(t *testing.T) {
	t.Parallel()
	held := func(image string) *world {
		w := heldDevice("1")
		deployment, containers := w.Snapshot.Deployment(), []corev1.Container{{Name: "app", Image: image}}
		deployment.Spec.Template.Spec.Containers, deployment.New.Spec.Template.Spec.Containers = containers, containers
		oldSpec(w).Containers, w.Snapshot.Pods[1].Spec.Containers[0].Image = []corev1.Container{{Name: "app", Image: "app:a"}}, image
		w.carryOut(w.decide().Effect)
		return w
	}
	g := NewWithT(t)
	g.Expect(held("app:a").Guard.Status.Remedy.Handover.Preflight.Check).To(Equal(v1alpha1.CheckAdmission), "the old pod runs that image")

	w := held("app:b")
	g.Expect(w.Snapshot.Preflight.Set.Spec.Template.Spec).To(And(
		HaveField("NodeName", w.Snapshot.Pods[0].Spec.NodeName), HaveField("Containers", HaveExactElements(HaveField("Image", "app:b")))))
	w.Now, w.Snapshot.Preflight.Pods = w.Now.Add(10*time.Minute), []rollout.Pod{Pod("app-preflight", "b", PendingFor(0, "ContainerCreating"))}
	g.Expect(w.decide()).To(And(HaveField("Effect", BeNil()), HaveField("Remedy.Step", v1alpha1.StepRehearse)), "a large image takes its time")

	w.Snapshot.Preflight.Pods[0] = Pod("app-preflight", "b", PendingFor(0, "RunContainerError"))
	w.carryOut(w.decide().Effect)
	g.Expect(w.decide().Remedy.Handover.Preflight.Check).To(Equal(v1alpha1.CheckAdmission))
}

func TestPullingPodMountsOnlyTheHostPathsThatMustExist(t *testing.T) {
	t.Parallel()
	hostPath := func(name string, kind corev1.HostPathType) corev1.Volume {
		return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/etc/" + name, Type: &kind}}}
	}
	w := atCheck(v1alpha1.CheckAdmission)
	w.carryOut(w.decide().Effect)
	oldSpec(w).Containers = []corev1.Container{{Name: "app", Image: "app:a"}}
	oldSpec(w).Volumes = []corev1.Volume{hostPath("certs", corev1.HostPathDirectory), hostPath("made", corev1.HostPathDirectoryOrCreate)}

	NewWithT(t).Expect(w.decide().Effect).To(HaveField("ReplicaSet.Spec.Template.Spec", And(
		HaveField("Volumes", HaveExactElements(HaveField("Name", "certs"))),
		HaveField("Containers", HaveExactElements(HaveField("VolumeMounts", HaveExactElements(HaveField("ReadOnly", true))))))))
}
