package recreate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/cause"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/change"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/remedy/step"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// The gate cannot read a registry or an admission policy. So a Recreate first has Kubernetes admit a pod of the old revision and pull
// its images. It never starts the old program, whose start could undo what the new revision has set up, such as a schema or a CRD.
// If the new pod cannot start until the old pod is gone, the node pulls the new images too, so that a wrong image costs no outage.

// planPreflight returns nil if a person has approved in spite of the way back, or of earlier failures.
func (r recreate) planPreflight() *v1alpha1.Preflight {
	if slices.Contains(r.Remedy.Waived, v1alpha1.VetoNoWayBack) || slices.Contains(r.Remedy.Waived, v1alpha1.VetoAttemptsExhausted) {
		return nil
	}
	preflight := &v1alpha1.Preflight{ReplicaSet: rollout.PreflightName(r.Deployment().Name, r.Remedy.FindingID), Check: v1alpha1.CheckAdmission}
	if r.newImagesAreUntried() {
		preflight.Check = v1alpha1.CheckNewImages
	}
	return preflight
}

// newImagesAreUntried reports whether the new template has an image that no pod has run, and that the holder's node may be asked for.
func (r recreate) newImagesAreUntried() bool {
	holder, present := r.PodWithUID(r.Remedy.PodUID)
	if !present || slices.ContainsFunc(r.TargetPods(), rollout.Pod.Launched) {
		return false
	}
	next := r.NextPod(r.Deployment().New)
	elsewhere := slices.ContainsFunc(r.Prerequisites.Nodes, func(node *corev1.Node) bool {
		return node.Name == holder.Spec.NodeName && rollout.NodeRefusal(node, next) != "" // The new node may have another architecture.
	})
	known := holder.ImagesFor(holder)
	return !elsewhere && slices.ContainsFunc(next.ImagesFor(next), func(image string) bool { return !slices.Contains(known, image) })
}

// runPreflight takes the preflight one step further. It returns nil once every check is done, and the last pod is gone.
func (r recreate) runPreflight() *step.Result {
	preflight, set := r.State.Preflight, r.Preflight.Set
	if !r.Remedy.InPreflight() && set == nil {
		return nil
	}
	r.pollPreflight()
	switch halted := r.Halted(); {
	case len(halted) > 0:
		return new(r.halt(halted[0].Reason))
	case preflight.Done && set == nil:
		preflight.Check, preflight.Done = checkAfter(preflight.Check), false
		return r.beginCheck()
	case preflight.Done && r.TimedOutOrDenied():
		return new(r.conclude(v1alpha1.OutcomeFailed, fmt.Sprintf(
			"The old pods were left alone, because ReplicaSet %s, with which the guardian checked the old revision, could not be removed. Delete it.", set.Name)))
	case preflight.Done:
		return new(r.Apply(RemovePreflight(set))) // Until its pod is gone, that pod counts against quotas and PodDisruptionBudgets.
	case set == nil:
		return r.beginCheck()
	}
	judge, late := r.judgeAdmission, "the ReplicaSet controller did not create a test pod of it in time"
	if preflight.Check != v1alpha1.CheckAdmission {
		judge, late = r.judgeImages, fmt.Sprintf("a test pod of it did not get its images or volumes in time (see the Events of pod %s-*)", set.Name)
	}
	switch obstacle, done := judge(); {
	case obstacle != "":
		return r.failPreflight(obstacle)
	case done:
		return r.endCheck()
	case r.TimedOut():
		return r.failPreflight(late)
	default:
		return new(r.Wait())
	}
}

// pollPreflight looks again soon, because no watch wakes the guard for a pod that is not its workload's. It looks less often during a long pull.
func (r recreate) pollPreflight() {
	const soonest, latest = 250 * time.Millisecond, 5 * time.Second
	var age time.Duration
	if set := r.Preflight.Set; set != nil && set.DeletionTimestamp == nil {
		age = r.Clock.Now().Sub(set.CreationTimestamp.Time)
	}
	r.Clock.WakeAt(r.Clock.Now().Add(min(max(age/20, soonest), latest)))
}

func checkAfter(check v1alpha1.PreflightCheck) v1alpha1.PreflightCheck {
	if check == v1alpha1.CheckNewImages {
		return v1alpha1.CheckAdmission
	}
	return v1alpha1.CheckImages
}

// beginCheck creates the ReplicaSet for the present check.
func (r recreate) beginCheck() *step.Result {
	preflight, fallback, refusal := r.State.Preflight, r.Deployment().Set(r.State.Fallback), r.Remedy.LastError
	holder, present := r.PodWithUID(r.Remedy.PodUID)
	hasTheRight := !strings.Contains(refusal, `cannot create resource "replicasets"`)
	switch {
	case fallback == nil:
		return r.failPreflight("the old ReplicaSet is gone")
	case r.Remedy.Denied && hasTheRight && (preflight.Check == v1alpha1.CheckAdmission || len(preflight.RewrittenImages) > 0):
		return r.failPreflight(fmt.Sprintf("the API server refuses a copy of its ReplicaSet (%.600s)", cause.Masked(refusal)))
	case r.Remedy.Denied || !present || holder.Spec.NodeName == "":
		return r.endCheck()
	case r.TimedOut():
		return r.failPreflight("no test pod of it could be created in time")
	case preflight.Check == v1alpha1.CheckImages:
		template := pullingTemplate(fallback, preflight.RewrittenImages, holder)
		mountHostPaths(&template.Spec, fallback.Spec.Template.Spec.Volumes)
		return new(r.Apply(effects.CreateReplicaSet{ReplicaSet: preflightSet(preflight.ReplicaSet, holder, template)}))
	}
	if halt := r.AskGateAgain(r.conclude); halt != nil {
		return halt
	}
	template := unscheduledTemplate(fallback)
	if next := r.Deployment().New; preflight.Check == v1alpha1.CheckNewImages {
		template = pullingTemplate(next, r.NextPod(next).ImagesFor(rollout.TemplatePod(next)), holder)
	}
	return new(r.Apply(effects.CreateReplicaSet{ReplicaSet: preflightSet(preflight.ReplicaSet, holder, template)}))
}

func (r recreate) endCheck() *step.Result {
	r.State.Preflight.Done = true
	r.Enter(v1alpha1.StepRehearse, r.rehearsalTimeout())
	return r.runPreflight()
}

func (r recreate) failPreflight(obstacle string) *step.Result {
	risk := fmt.Sprintf("revision %s might not come back if the new revision failed", r.State.Fallback)
	if r.State.Preflight.Check == v1alpha1.CheckNewImages {
		risk = fmt.Sprintf("new revision %s might not start", r.Target())
	}
	return new(r.conclude(v1alpha1.OutcomeFailed, fmt.Sprintf("The old pods were left alone, because %s: %s. Remove the cause.", risk, obstacle)))
}

// judgeAdmission says why admission refuses the old template, or else whether admission has answered. A full quota is no
// obstacle: it is the last check of admission, and has room again once the old pod has gone.
func (r recreate) judgeAdmission() (obstacle string, done bool) {
	if refusal := rollout.CreationRefusal(r.Preflight.Set); refusal != "" {
		return fmt.Sprintf("the API server refuses its pods (%.600s)", cause.Masked(refusal)), false
	}
	if len(r.Preflight.Pods) == 0 {
		return "", rollout.CreationFailure(r.Preflight.Set) != nil
	}
	serving, fallback := r.ActivePodsOf(r.State.Fallback), r.Deployment().Set(r.State.Fallback)
	if len(serving) == 0 || fallback == nil || !r.Read.Has(rollout.InputWholeObjects) { // The end of a check is confirmed on whole objects.
		return "", true
	}
	admitted, template := r.Preflight.Pods[0], rollout.TemplatePod(fallback)
	if given := change.NewlyAdmitted(serving[0], admitted, template); given != "" {
		return fmt.Sprintf("admission now gives %.300s, which pod %s does not have", given, serving[0].Name), false
	}
	if images := admitted.ImagesFor(template); !slices.Equal(images, serving[0].ImagesFor(template)) {
		if len(images) > v1alpha1.MaxRewrittenImages || slices.ContainsFunc(images, func(image string) bool { return len(image) > v1alpha1.MaxImageLength }) {
			return "admission now gives it other images", false
		}
		r.State.Preflight.RewrittenImages = images
	}
	return "", true
}

// judgeImages names an image that cannot be pulled, or else says whether the pod can show nothing more. This pod differs from
// the old template, so its refusal by admission or by the kubelet counts only if no pod has run the images.
func (r recreate) judgeImages() (obstacle string, done bool) {
	refused := rollout.CreationFailure(r.Preflight.Set) != nil || slices.ContainsFunc(r.Preflight.Pods, rollout.Pod.Finished)
	if refused && len(r.State.Preflight.RewrittenImages) > 0 {
		return "admission now gives it other images, and the pod that would pull them was refused", false
	}
	if refused || len(r.Preflight.Pods) == 0 {
		return "", refused
	}
	pod := r.Preflight.Pods[0]
	missing, pulled := pod.PulledImages()
	if missing != "" && r.Clock.Reached(pod.CreationTimestamp.Add(secondTry)) {
		return fmt.Sprintf("node %s cannot pull image %.256q", pod.Spec.NodeName, missing), false
	}
	return "", pulled
}

// RemovePreflight returns the write that deletes a preflight's ReplicaSet, or nil if it is gone or going. The ReplicaSet stays until its pod is gone.
func RemovePreflight(set *appsv1.ReplicaSet) effects.Effect {
	if set == nil || set.DeletionTimestamp != nil {
		return nil
	}
	return effects.DeleteReplicaSet{ReplicaSet: effects.Pin(set), PodsFirst: true}
}

// removeLeftoverPreflight removes a preflight that was cut short. After a denial the remedy goes on, and the sweep of marked ReplicaSets tries again.
func (r recreate) removeLeftoverPreflight() effects.Effect {
	if r.Remedy.Step == v1alpha1.StepRehearse || r.Remedy.LastError != "" {
		return nil
	}
	return RemovePreflight(r.Preflight.Set)
}
