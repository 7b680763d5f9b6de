package cause_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

func TestVolumeEvents(t *testing.T) {
	t.Parallel()
	const setUp, detach = `MountVolume.SetUp failed for volume "conf" : `, `Waiting for detach for volume "pv" Volume is already `
	const mount, attach = "FailedMount", "FailedAttachVolume"
	const gaveUp = "Unable to attach or mount volumes: unmounted volumes=[conf], unattached volumes=[], failed to process volumes=[]: "
	pod := app(waiting("ContainerCreating", ""), func(pod *rollout.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "conf", VolumeSource: corev1.VolumeSource{
			Secret: &corev1.SecretVolumeSource{SecretName: "tls", Items: []corev1.KeyToPath{{Key: "ca.crt", Path: "ca"}}},
		}}}
	})
	for name, tc := range map[string]struct {
		event, said string
		reason      v1alpha1.CauseReason
		object      string
	}{
		"a Secret":                  {mount, setUp + `secret "tls" not found`, "MissingSecret", "Secret/tls"},
		"a ConfigMap":               {mount, setUp + `configmap "conf" not found`, "MissingConfigMap", "ConfigMap/conf"},
		"a key":                     {mount, setUp + "references non-existent secret key: ca.crt", "MissingKey", "Secret/tls"},
		"a key of no known object":  {mount, setUp + "configmap references non-existent config key: a.yaml", "MissingKey", "Pod/app-1"},
		"a host path":               {mount, setUp + "hostPath type check failed: /data is not a directory", "MountFailed", "Pod/app-1"},
		"an attach":                 {attach, `AttachVolume.Attach failed for volume "pv" : volume does not exist`, "AttachFailed", "Pod/app-1"},
		"Multi-Attach":              {attach, `Multi-Attach error for volume "pv" Volume is already used by pod(s) app-0`, "VolumeInUse", "Pod/app-1"},
		"used by a pod":             {attach, detach + "used by pod(s) app-0", "VolumeInUse", "Pod/app-1"},
		"used in another namespace": {attach, detach + "used by 1 pod(s) in different namespaces", "VolumeInUse", "Pod/app-1"},
		"attached elsewhere":        {attach, detach + "exclusively attached to one node, waiting on detach", "VolumeInUse", "Pod/app-1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expected, event := want{tc.reason, tc.object, texts{tc.said}, nil}, warning(tc.event, tc.said)
			expected.check(t, explain(pod, event))
			expected.check(t, explain(pod, event, warning(mount, gaveUp+"timed out waiting for the condition")))
			expected.check(t, explain(pod, event, warning(mount, gaveUp+"context deadline exceeded")))
			want{reason: "SlowImagePull"}.check(t, explain(pod, event, normal("Pulling", `Pulling image "app:b"`)))
		})
	}
	podCases{"only a timeout": {explain(pod, warning(mount, gaveUp+"context deadline exceeded")), want{reason: "MountFailed"}}}.run(t)
}

func TestUnboundClaims(t *testing.T) {
	t.Parallel()
	pod := app(turnedDown("pod has unbound immediate PersistentVolumeClaims"), func(pod *rollout.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"},
		}}}
	})
	claim := func(phase corev1.PersistentVolumeClaimPhase, kind, reason, message string) fact {
		return func(snapshot *rollout.Snapshot) {
			data := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data", UID: "data"}}
			data.Spec.StorageClassName, data.Status.Phase = new("fast"), phase
			snapshot.Evidence.Claims = map[string]*corev1.PersistentVolumeClaim{"data": data}
			snapshot.Evidence.Events = []corev1.Event{{InvolvedObject: corev1.ObjectReference{UID: "data"}, Type: kind, Reason: reason, Message: message}}
		}
	}
	const object, noClass = "PersistentVolumeClaim/data", `storageclass.storage.k8s.io "fast" not found`
	podCases{
		"a missing class": {
			explain(pod, claim("Pending", "Warning", "ProvisioningFailed", noClass)), want{reason: "MissingStorageClass", object: "StorageClass/fast"},
		},
		"no class": {
			explain(pod, claim("Pending", "Normal", "FailedBinding", "no persistent volumes available for this claim and no storage class is set")),
			want{"ClaimNotBound", object, texts{"has no storage class"}, nil},
		},
		"a silent provisioner": {
			explain(pod, claim("Pending", "Normal", "ExternalProvisioning", "Waiting for a volume to be created either by the external provisioner 'csi'")),
			want{"ClaimNotBound", object, texts{"'csi'", `storage class "fast"`}, nil},
		},
		"bound since":     {explain(pod, claim("Bound", "Warning", "ProvisioningFailed", noClass)), want{"ClaimNotBound", object, nil, texts{"fast"}}},
		"an unread claim": {explain(pod), want{"ClaimNotBound", object, texts{"It mounts claim data."}, nil}},
	}.run(t)
}
