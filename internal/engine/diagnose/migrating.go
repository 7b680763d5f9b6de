package diagnose

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file finds a pod whose main container may be failing only until another of its containers has migrated the data.

// checkWriters vetoes the removal of a stale pod while such a container runs, if the claim is new, or the pod's release changed the
// container or its configuration. The gate compares the container with the latest template, and this compares it with the last template that rolled out.
func (in Input) checkWriters(finding *Finding) {
	pod, now := finding.Pod, in.Clock.Now()
	if pod.HasWorked(now) || len(pod.SideWriters(now)) == 0 {
		return
	}
	if name, running := pod.FirstWriter(now); running {
		finding.OwnVetoes = append(finding.OwnVetoes, *mayBeMigrating(pod, name))
		return
	}
	if finding.Unwatched = true; !in.Read.Has(rollout.InputEvidence) {
		finding.WaitingFor, finding.AwaitsEvidence = "the earlier templates to be read", true
		return
	}
	template := &corev1.PodTemplateSpec{}
	for _, revision := range in.Revisions() {
		if revision.Name == in.Workload.CurrentRevision() {
			template = revision.Template
		}
	}
	changed, _ := pod.OneOffWriter(template, now)
	for _, c := range pod.Containers() {
		if name := c.Spec.Name; name == changed && in.Workload.CurrentRevision() != in.Workload.TargetRevision() ||
			slices.Contains(pod.SideWriters(now), name) && in.readsNewConfig(pod, c) {
			finding.OwnVetoes = append(finding.OwnVetoes, *mayBeMigrating(pod, name))
			return
		}
	}
}

// readsNewConfig reports whether a ConfigMap or Secret of a stale pod's container was written with the pod's release, or since.
func (in Input) readsNewConfig(pod rollout.Pod, c rollout.Container) bool {
	const sameRelease = 5 * time.Minute
	since := rollout.Latest(in.Workload.GetCreationTimestamp().Add(time.Second), pod.CreationTimestamp.Add(-sameRelease))
	return slices.ContainsFunc(pod.ConfigOf(c), func(use rollout.ConfigUse) bool { return in.Evidence.StaleConfig[use.Whole()].Written.After(since) })
}

// sideWriter vetoes the removal of a pod that has never worked while any such container runs.
func (in Input) sideWriter(pod rollout.Pod) *Veto {
	if writers := pod.SideWriters(in.Clock.Now()); len(writers) > 0 && !pod.HasWorked(in.Clock.Now()) {
		return mayBeMigrating(pod, writers[0])
	}
	return nil
}

func mayBeMigrating(pod rollout.Pod, container string) *Veto {
	return &Veto{
		Reason: v1alpha1.VetoMayBeRecovering, Next: "Read the pod's logs", Waivable: true,
		Advice: fmt.Sprintf("Container %s of pod %s runs with the pod's data. It may be in the middle of a migration or a restore. Read its logs.",
			container, pod.Name),
	}
}
