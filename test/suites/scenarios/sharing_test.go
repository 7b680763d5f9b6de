//go:build e2e

package scenarios

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// Only on a real node do pods share a network and files.

func TestOldPodThatHoldsAnUndeclaredPortOrAFileLock(t *testing.T) {
	t.Parallel()
	for held, template := range map[string]func(*stage.Stage) templates{
		"port 18093 of node": func(*stage.Stage) templates {
			return templates{stage.Args("--port=18093"), func(spec *corev1.PodSpec) {
				spec.HostNetwork, spec.Containers[0].ReadinessProbe.HTTPGet.Port = true, intstr.FromInt32(18093)
				spec.Containers[0].ReadinessProbe.InitialDelaySeconds = 10 // Otherwise the old pod answers for the new one.
			}}
		},
		"a file lock on claim data": func(s *stage.Stage) templates {
			size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}
			once := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
			volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}, Spec: corev1.PersistentVolumeSpec{
				Capacity: size, AccessModes: once, StorageClassName: s.Namespace,
				PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{
					Path: "/run/" + s.Namespace, Type: new(corev1.HostPathDirectoryOrCreate),
				}},
			}}
			s.Create(volume, &corev1.PersistentVolumeClaim{ObjectMeta: s.Meta("data"), Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: once, StorageClassName: &s.Namespace, VolumeName: volume.Name, Resources: corev1.VolumeResourceRequirements{Requests: size},
			}})
			s.DeleteAtEnd(volume)
			return templates{
				stage.Args("--lock-file=/data/LOCK"),
				stage.Volume("data", corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}),
				container(func(c *corev1.Container) { c.VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}} }),
				func(spec *corev1.PodSpec) { spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64)} },
			}
		},
	} {
		t.Run(held, func(t *testing.T) {
			s := newStage(t)
			first := template(s)
			app := s.Deployment(1, first...).AwaitRolledOut()
			old := app.AwaitPodOf("", stage.Ready)
			app.Apply(append(first, stage.Release("v2"))...)
			guard := app.Guard()
			expectExplained(s, guard.AwaitCause(v1alpha1.FindingHeldResource, "HeldByOldPod", old.Name+" holds "+held, "Its log has"))

			// A dump has no logs.
			dump := s.MustKubectl("get deployments,replicasets,pods,events --output=yaml")
			s.Expect(s.Scan(dump, "--filename=- --stuck-after=2s")).To(ContainElement(HaveField("Cause", ContainSubstring("probably holds "+held))))

			guard.Edit(stage.Proactive)
			guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
			app.AwaitRolledOut()
		})
	}
}
