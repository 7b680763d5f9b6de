package standin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/test/harness/fixtures/inpod"
	"github.com/rollout-guardian/rollout-guardian/test/harness/process"
)

// sandbox gives a pod's processes what a container would have: credentials and an environment.
type sandbox struct {
	kubelet   *Kubelet
	pod       *corev1.Pod
	dir       string
	prepared  bool
	notBefore time.Time
}

func newSandbox(kubelet *Kubelet, pod *corev1.Pod) *sandbox {
	return &sandbox{kubelet: kubelet, pod: pod, dir: filepath.Join(kubelet.Dir, string(pod.UID)[:13])}
}

// prepare reports whether containers can start. A missing Secret or ConfigMap keeps a volume from mounting.
func (s *sandbox) prepare(ctx context.Context) bool {
	if s.prepared || time.Now().Before(s.notBefore) {
		return s.prepared
	}
	s.notBefore = time.Now().Add(time.Second)
	for _, volume := range s.pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil && !s.attached(ctx, claim.ClaimName) {
			return false
		}
		if err := s.mountable(ctx, &volume); err != nil {
			s.events().warn("FailedMount", "MountVolume.SetUp failed for volume %q : %v", volume.Name, err)
			return false
		}
	}
	s.prepared = s.writeAccount(ctx) == nil
	return s.prepared
}

func (s *sandbox) events() recorder { return recorder{kubelet: s.kubelet, pod: s.pod} }

func (s *sandbox) logPath(container string) string {
	return filepath.Join(s.dir, s.pod.Namespace+"_"+s.pod.Name+"_"+container+".log")
}

func (s *sandbox) mountable(ctx context.Context, volume *corev1.Volume) (err error) {
	switch {
	case volume.Secret != nil:
		_, err = s.secret(ctx, volume.Secret.SecretName)
	case volume.ConfigMap != nil:
		if _, err = s.kubelet.client.CoreV1().ConfigMaps(s.pod.Namespace).Get(ctx, volume.ConfigMap.Name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			err = fmt.Errorf("configmap %q not found", volume.ConfigMap.Name)
		}
	}
	return err
}

func (s *sandbox) secret(ctx context.Context, name string) (*corev1.Secret, error) {
	secret, err := s.kubelet.client.CoreV1().Secrets(s.pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		err = fmt.Errorf("secret %q not found", name)
	}
	return secret, err
}

func (s *sandbox) writeAccount(ctx context.Context) error {
	token, err := s.kubelet.client.CoreV1().ServiceAccounts(s.pod.Namespace).CreateToken(ctx, s.pod.Spec.ServiceAccountName,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
			ExpirationSeconds: new(int64(48 * 60 * 60)),
			BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: s.pod.Name, UID: s.pod.UID},
		}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return errors.Join(
		os.MkdirAll(s.dir, 0o700),
		os.WriteFile(filepath.Join(s.dir, "token"), []byte(token.Status.Token), 0o600),
		os.WriteFile(filepath.Join(s.dir, "ca.crt"), s.kubelet.config.CAData, 0o600),
	)
}

// PrivateSuffix can follow a fixture's image. Only a pod with a pull Secret can then run it.
const PrivateSuffix = "-private"

// launch starts a container's process, or returns why it cannot.
func (s *sandbox) launch(ctx context.Context, spec corev1.Container) (started *process.Process, socket string, failure corev1.ContainerStateWaiting) {
	image, private := strings.CutSuffix(spec.Image, PrivateSuffix)
	if private && len(s.pod.Spec.ImagePullSecrets) == 0 {
		return nil, "", corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: fmt.Sprintf(
			`failed to pull and unpack image %q: pull access denied, repository does not exist or may require authorization`, spec.Image)}
	}
	if original, tagged := s.kubelet.Tags.Load(image); tagged {
		image = fmt.Sprint(original)
	}
	program, pulled := s.kubelet.Programs[image]
	if !pulled {
		return nil, "", corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: fmt.Sprintf(
			`failed to pull and unpack image %[1]q: failed to resolve reference %[1]q: failed to do request: dial tcp: lookup fixtures.invalid: no such host`,
			spec.Image)}
	}
	if len(spec.Command) > 0 && filepath.IsAbs(spec.Command[0]) && filepath.Base(spec.Command[0]) != filepath.Base(program) {
		return nil, "", corev1.ContainerStateWaiting{Reason: "RunContainerError", Message: fmt.Sprintf("exec: %q: no such file or directory", spec.Command[0])}
	}
	env, err := s.environment(ctx, spec)
	if err != nil {
		return nil, "", corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: err.Error()}
	}
	socket = filepath.Join(s.dir, spec.Name+".sock")
	_ = os.Remove(socket) // Left by the last run, if there was one.
	started, err = process.Start(s.logPath(spec.Name), append(env, inpod.EnvProbeSocket+"="+socket), program, spec.Args...)
	if err != nil {
		return nil, "", corev1.ContainerStateWaiting{Reason: "CreateContainerError", Message: err.Error()}
	}
	return started, socket, failure
}

func (s *sandbox) environment(ctx context.Context, spec corev1.Container) ([]string, error) {
	server, err := url.Parse(s.kubelet.config.Host)
	if err != nil {
		return nil, err
	}
	hostname := cmp.Or(s.pod.Spec.Hostname, s.pod.Name)
	if s.pod.Spec.HostNetwork {
		hostname = s.kubelet.Name
	}
	env := []string{
		"HOSTNAME=" + hostname,
		"KUBERNETES_SERVICE_HOST=" + server.Hostname(),
		"KUBERNETES_SERVICE_PORT=" + cmp.Or(server.Port(), "443"),
		inpod.EnvAccountDir + "=" + s.dir,
	}
	downward := map[string]string{"metadata.name": s.pod.Name, "metadata.namespace": s.pod.Namespace}
	for _, variable := range spec.Env {
		value := variable.Value
		switch from := variable.ValueFrom; {
		case from == nil:
		case from.FieldRef != nil:
			value = downward[from.FieldRef.FieldPath]
		case from.ConfigMapKeyRef != nil:
			configMap, err := s.kubelet.client.CoreV1().ConfigMaps(s.pod.Namespace).Get(ctx, from.ConfigMapKeyRef.Name, metav1.GetOptions{})
			if err != nil {
				return nil, err
			}
			value = configMap.Data[from.ConfigMapKeyRef.Key]
		case from.SecretKeyRef != nil:
			secret, err := s.secret(ctx, from.SecretKeyRef.Name)
			if err != nil {
				return nil, err
			}
			data, found := secret.Data[from.SecretKeyRef.Key]
			if !found {
				return nil, fmt.Errorf("couldn't find key %s in Secret %s/%s", from.SecretKeyRef.Key, s.pod.Namespace, secret.Name)
			}
			value = string(data)
		}
		env = append(env, variable.Name+"="+value)
	}
	return env, nil
}
