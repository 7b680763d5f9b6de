package cause

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// unboundClaim explains a claim that the scheduler waits for, from that claim's own Events.
func unboundClaim(c Case) *v1alpha1.Cause {
	if c.Pod.Spec.NodeName != "" {
		return nil
	}
	for _, name := range c.Pod.AllClaimNames() {
		claim := c.Evidence.Claims[name]
		if claim == nil || claim.Status.Phase == corev1.ClaimBound {
			continue
		}
		event := cmp.Or(c.Evidence.LastEvent(claim, isWarning), c.Evidence.LastEvent(claim, rollout.WithReason("ExternalProvisioning", "FailedBinding")))
		if event != nil {
			class := fmt.Sprintf("PersistentVolumeClaim %s asks for the storage class %q.", name, ptr.Deref(claim.Spec.StorageClassName, ""))
			return recognise(claimEvents(), c.use(event), "PersistentVolumeClaim/"+name, class)
		}
	}
	return nil
}

// waitedInVain matches the kubelet's summary, which does not say why.
var waitedInVain = regexp.MustCompile(`Unable to attach or mount volumes: .*(timed out waiting for the condition|context deadline exceeded)`)

// notMounted explains a pod that waits for its volumes.
func notMounted(c Case) *v1alpha1.Cause {
	if c.Pod.Health(c.Now).State != rollout.Starting || c.Pod.VolumesMounted() {
		return nil
	}
	volumeEvent := rollout.WithReason("FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedMountOnFilesystemMismatch")
	event := cmp.Or(c.Evidence.LastEvent(c.Pod, func(event *corev1.Event) bool {
		return volumeEvent(event) && !waitedInVain.MatchString(event.Message)
	}), c.Evidence.LastEvent(c.Pod, volumeEvent))
	// Once the kubelet has tried anything else, the volumes are mounted.
	later := c.Evidence.LastEvent(c.Pod, rollout.WithReason("FailedCreatePodSandBox", "Pulling", "Pulled"))
	if event == nil || later != nil && !rollout.EventTime(later).Before(rollout.EventTime(event)) {
		return nil
	}
	return cmp.Or(recognise(missingObjects(), c.use(event), ""), c.missingVolumeKey(event.Message), recognise(volumeEvents(), event.Message, c.object()))
}

var absentKey = regexp.MustCompile(`for volume "` + name + `".*references non-existent (?:config|secret) key: ` + name)

// missingVolumeKey names the object of a volume's key, which the kubelet's message leaves out.
func (c Case) missingVolumeKey(message string) *v1alpha1.Cause {
	match := absentKey.FindStringSubmatch(message)
	if match == nil {
		return nil
	}
	object := c.object()
	volumes := slices.DeleteFunc(slices.Clone(c.Pod.Spec.Volumes), func(volume corev1.Volume) bool { return volume.Name != match[1] })
	for _, reference := range rollout.References(&corev1.PodSpec{Volumes: volumes}) {
		if reference.Key == match[2] {
			object = reference.Kind + "/" + reference.Name
		}
	}
	return New(v1alpha1.CauseMissingKey, object, "Add key "+match[2],
		fmt.Sprintf("%s has no key %s: %s.", object, match[2], Quote(message)), "Add the key, or correct its name in the template.")
}

// claimEvents are those of the volume controller and of provisioners.
func claimEvents() []pattern {
	return []pattern{
		{
			v1alpha1.CauseMissingStorageClass, `storageclass.storage.k8s.io "` + name + `" not found`,
			"StorageClass/${1}", "StorageClass ${1} does not exist",
			"Create the class. If the name is wrong, correct it and create the claim anew, since a claim's class cannot be changed.", "Create StorageClass ${1}",
		},
		{
			v1alpha1.CauseClaimNotBound, `no storage class is set`,
			"", "Its claim has no storage class, and no volume fits it",
			"Make one class the default, or create a PersistentVolume that fits.", "Provide a volume",
		},
		{
			v1alpha1.CauseClaimNotBound, ``,
			"", "Its claim gets no volume",
			"Check the class's provisioner, or create a PersistentVolume that fits.", "Check the provisioner",
		},
	}
}

// volumeEvents are those of the kubelet and of the attach-detach controller.
func volumeEvents() []pattern {
	return []pattern{
		{
			v1alpha1.CauseVolumeInUse, `Multi-Attach error|[Aa]lready (exclusively attached|used by (\d+ )?pod)`,
			"", "Its volume is still attached to another node",
			"Stop the pod that uses it there, or detach it if that node is gone.", "Free the volume",
		},
		{
			v1alpha1.CauseAttachFailed, `AttachVolume`,
			"", "Its volume cannot be attached",
			"Check the storage driver, and the volume at its provider.", "Check the storage driver",
		},
		{
			v1alpha1.CauseMountFailed, ``,
			"", "A volume cannot be mounted",
			"Correct the volume, or provide what it needs on the node.", "Correct the volume",
		},
	}
}

// missingObjects are the kubelet's messages about what a volume or a variable refers to.
func missingObjects() []pattern {
	return []pattern{
		{
			v1alpha1.CauseMissingSecret, `secrets? "` + name + `" not found`,
			"Secret/${1}", "Secret ${1} does not exist",
			"Create it, or correct its name in the template. The pod then starts by itself.", "Create Secret ${1}",
		},
		{
			v1alpha1.CauseMissingConfigMap, `configmaps? "` + name + `" not found`,
			"ConfigMap/${1}", "ConfigMap ${1} does not exist",
			"Create it, or correct its name in the template. The pod then starts by itself.", "Create ConfigMap ${1}",
		},
		{
			v1alpha1.CauseMissingKey, `couldn't find key ` + name + ` in (Secret|ConfigMap) [^/ ]+/` + name,
			"${2}/${3}", "${2} ${3} has no key ${1}",
			"Add the key, or correct its name in the template.", "Add key ${1}",
		},
	}
}
