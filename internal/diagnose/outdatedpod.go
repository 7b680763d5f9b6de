package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/cause"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// outdatedPodDetector finds a failing pod whose replacement would differ, although its revision would not.
func outdatedPodDetector() Detector {
	return Detector{Type: v1alpha1.FindingOutdatedPod, Needs: rollout.InputEvidence, AboutRollout: true, Detect: Input.outdatedPod}
}

func (in Input) outdatedPod() []Finding {
	for _, pod := range in.ReachableTargetPods() {
		if !in.hasHadItsTime(pod) {
			continue
		}
		object, change := in.newPullSecret(pod)
		if change == "" {
			object, change = in.changedConfigMap(pod)
		}
		if health := in.Clock.Health(pod); change != "" {
			return []Finding{{
				Conclusive: true, Pod: pod, Health: health, Since: health.Since, Blockers: noRemedy(),
				Summary: fmt.Sprintf("Pod %s %s, and a new pod of the same revision would differ from it.", pod.Name, health.Describe()),
				Cause: cause.New(v1alpha1.CauseChangedSinceStart, object, "Delete "+pod.Name, change,
					fmt.Sprintf("If that change is the fix, run `kubectl delete -n %s pod %s`.", pod.Namespace, pod.Name),
					"As it is: "+cause.OfPod(in.Snapshot, pod, in.Clock.Now()).Message),
			}}
		}
	}
	return nil
}

// newPullSecret finds a pull Secret that the ServiceAccount got after a pod was made. Admission copies them
// into a pod only when it is created, and only if its template names none.
func (in Input) newPullSecret(pod rollout.Pod) (object, change string) {
	if in.Clock.Health(pod).Reason != "ImagePullBackOff" || len(in.Workload.Template().Spec.ImagePullSecrets) > 0 {
		return "", ""
	}
	account := cmp.Or(pod.Spec.ServiceAccountName, "default")
	for _, name := range in.Evidence.PullSecrets {
		if !slices.Contains(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name}) {
			return "ServiceAccount/" + account, fmt.Sprintf("ServiceAccount %s got the pull Secret %s after the pod was made, so the pod lacks it.", account, name)
		}
	}
	return "", ""
}

// changedConfigMap finds a ConfigMap that was written after a container of a failing pod last read it.
func (in Input) changedConfigMap(pod rollout.Pod) (object, change string) {
	failing, _ := pod.FailingContainer(in.Clock.Now())
	for _, container := range pod.Containers() {
		reads := pod.ConfigMapsOf(container)
		for _, name := range slices.Sorted(maps.Keys(reads)) {
			changed, exit, running := in.Evidence.ConfigMapChanged[name], container.LastExit(), container.State.Running
			switch {
			case container.Completed() && changed.After(exit.FinishedAt.Time):
				return "ConfigMap/" + name, fmt.Sprintf("ConfigMap %s has changed since init container %s read it, and that does not run again.", name, container.Spec.Name)
			case container.Spec.Name != failing.Spec.Name:
			case running != nil && reads[name] && changed.After(running.StartedAt.Time):
				return "ConfigMap/" + name, fmt.Sprintf("ConfigMap %s has changed since container %s took its copy at its start.", name, container.Spec.Name)
			case running == nil && exit != nil && changed.After(exit.FinishedAt.Time):
				return "ConfigMap/" + name, fmt.Sprintf("ConfigMap %s has changed since container %s last ran, and its back-off can take five minutes.", name, container.Spec.Name)
			}
		}
	}
	return "", ""
}
