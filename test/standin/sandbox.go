package standin

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/test/fixtures/inpod"
	"github.com/rollout-guardian/rollout-guardian/test/process"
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

// prepare reports whether containers can start. A missing Secret keeps a volume from mounting.
func (s *sandbox) prepare(ctx context.Context) bool {
	if s.prepared || time.Now().Before(s.notBefore) {
		return s.prepared
	}
	s.notBefore = time.Now().Add(time.Second)
	for _, volume := range s.pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil && !s.attached(ctx, claim.ClaimName) {
			return false
		}
		if volume.Secret == nil {
			continue
		}
		if _, err := s.secret(ctx, volume.Secret.SecretName); err != nil {
			return false
		}
	}
	s.prepared = s.writeAccount(ctx) == nil
	return s.prepared
}

func (s *sandbox) secret(ctx context.Context, name string) (*corev1.Secret, error) {
	return s.kubelet.client.CoreV1().Secrets(s.pod.Namespace).Get(ctx, name, metav1.GetOptions{})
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

// launch starts a container's process, or returns the waiting reason for which it cannot.
func (s *sandbox) launch(ctx context.Context, spec corev1.Container) (started *process.Process, socket, reason string) {
	program, pulled := s.kubelet.Programs[spec.Image]
	if !pulled {
		return nil, "", "ErrImagePull"
	}
	env, err := s.environment(ctx, spec)
	if err != nil {
		return nil, "", "CreateContainerConfigError"
	}
	socket = filepath.Join(s.dir, spec.Name+".sock")
	_ = os.Remove(socket) // Left by the last run, if there was one.
	log := filepath.Join(s.dir, s.pod.Namespace+"_"+s.pod.Name+"_"+spec.Name+".log")
	started, err = process.Start(log, append(env, inpod.EnvProbeSocket+"="+socket), program, spec.Args...)
	if err != nil {
		return nil, "", "CreateContainerError"
	}
	return started, socket, ""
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
		case from.SecretKeyRef != nil:
			secret, err := s.secret(ctx, from.SecretKeyRef.Name)
			if err != nil {
				return nil, err
			}
			value = string(secret.Data[from.SecretKeyRef.Key])
		}
		env = append(env, variable.Name+"="+value)
	}
	return env, nil
}
