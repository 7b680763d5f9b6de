package stage

import (
	"net"
	"path/filepath"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These are things of which a node has room for one pod. Each adds that node.

// Requests sets the member's request for one resource.
func Requests(name corev1.ResourceName, amount string) Template {
	return func(spec *corev1.PodSpec) {
		spec.Containers[0].Resources.Requests = corev1.ResourceList{name: resource.MustParse(amount)}
	}
}

// MostOfTheMemory takes more than half of a node.
func (s *Stage) MostOfTheMemory() []Template {
	s.AddNode("0", nil)
	return []Template{s.OnOwnNodes(), Requests(corev1.ResourceMemory, "40Gi")}
}

// OnlySpreadSlot has a topology spread that allows one pod on the one node.
func (s *Stage) OnlySpreadSlot() []Template {
	s.Needs("minDomains", 28)
	s.AddNode("0", nil)
	return []Template{s.OnOwnNodes(), func(spec *corev1.PodSpec) {
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, MinDomains: new(int32(2)), TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "app"}},
		}}
	}}
}

// OnlyDevice claims the one device of a node.
func (s *Stage) OnlyDevice() []Template {
	s.Needs("resource.k8s.io/v1", 34)
	node, own := s.AddNode("0", nil), metav1.ObjectMeta{Name: s.Namespace}
	class := &resourcev1.DeviceClass{ObjectMeta: own}
	slice := &resourcev1.ResourceSlice{ObjectMeta: own, Spec: resourcev1.ResourceSliceSpec{
		Driver: "fixtures.invalid", NodeName: &node.Name, Devices: []resourcev1.Device{{Name: "gpu-0"}},
		Pool: resourcev1.ResourcePool{Name: node.Name, ResourceSliceCount: 1},
	}}
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: s.Meta("gpu")}
	template.Spec.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: class.Name}}}
	s.Create(class, slice, template)
	s.DeleteAtEnd(class)
	s.DeleteAtEnd(slice)
	return []Template{s.OnOwnNodes(), func(spec *corev1.PodSpec) {
		spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: &template.Name}}
	}}
}

// UndeclaredPort listens on a loopback port of the host's network, which the manifest does not list.
func (s *Stage) UndeclaredPort() []Template {
	s.T.Helper()
	s.AddNode("0", nil)
	// Nothing else listens on this address, so the port stays free until the pod takes it.
	free, err := new(net.ListenConfig).Listen(s.T.Context(), "tcp", "127.0.0.77:0")
	s.Expect(err).NotTo(gomega.HaveOccurred())
	s.Expect(free.Close()).To(gomega.Succeed())
	return []Template{s.OnOwnNodes(), Args("--listen=" + free.Addr().String()), func(spec *corev1.PodSpec) { spec.HostNetwork = true }}
}

// LockedFile locks a file of the claim "data". The stand-in mounts nothing, so the path is a real one.
func (s *Stage) LockedFile() []Template {
	folder := s.T.TempDir()
	s.AddNode("0", nil)
	return []Template{s.OnOwnNodes(), s.Claim(corev1.ReadWriteOnce), Args("--lock-file=" + filepath.Join(folder, "LOCK")), func(spec *corev1.PodSpec) {
		spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: folder}}
	}}
}

// Claim creates the claim "data" on a CSI volume, which only a stand-in node can attach.
func (s *Stage) Claim(mode corev1.PersistentVolumeAccessMode) Template {
	modes, size := []corev1.PersistentVolumeAccessMode{mode}, corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}, Spec: corev1.PersistentVolumeSpec{
		AccessModes: modes, Capacity: size, ClaimRef: &corev1.ObjectReference{Namespace: s.Namespace, Name: "data"},
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "fixtures.invalid", VolumeHandle: s.Namespace}},
	}}
	s.Create(volume, &corev1.PersistentVolumeClaim{ObjectMeta: s.Meta("data"), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: modes, StorageClassName: new(""), VolumeName: volume.Name, Resources: corev1.VolumeResourceRequirements{Requests: size},
	}})
	s.DeleteAtEnd(volume)
	return func(spec *corev1.PodSpec) {
		spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"},
		}}}
	}
}
