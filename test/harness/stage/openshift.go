package stage

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This is a simulation of the Secret generator of OpenShift 4.15 and earlier. OpenShift itself
// is not tested.

// TokenMarker begins every simulated token, so that a test can look for one where none may be.
const TokenMarker = "simulated-live-token"

// Pair is a ServiceAccount's token Secret and the pull Secret that is made from it.
type Pair struct{ Token, Pull string }

// GeneratePair creates a pair that nothing refers to yet.
func (s *Stage) GeneratePair(ctx context.Context, account *corev1.ServiceAccount) (Pair, error) {
	const tokenLength = 1300
	value, suffix := TokenMarker+rand.String(tokenLength), rand.String(10)
	secret := func(name string, kind corev1.SecretType) *corev1.Secret {
		meta := s.Meta(account.Name + name + suffix)
		meta.Annotations = map[string]string{corev1.ServiceAccountNameKey: account.Name, corev1.ServiceAccountUIDKey: string(account.UID)}
		return &corev1.Secret{ObjectMeta: meta, Type: kind}
	}
	token, pull := secret("-token-", corev1.SecretTypeServiceAccountToken), secret("-dockercfg-", corev1.SecretTypeDockercfg)
	token.Annotations["kubernetes.io/created-by"] = "openshift.io/create-dockercfg-secrets"
	token.Data = map[string][]byte{"token": []byte(value), "namespace": []byte(s.Namespace), "ca.crt": s.Cluster.Config.CAData}
	if err := s.Cluster.Client.Create(ctx, token); err != nil {
		return Pair{}, err
	}
	pull.Annotations["openshift.io/token-secret.name"], pull.Annotations["openshift.io/token-secret.value"] = token.Name, value
	pull.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: token.Name, UID: token.UID, Controller: new(true)}}
	pull.Data = map[string][]byte{corev1.DockerConfigKey: []byte(`{"registry.invalid": {"password": "` + value + `"}}`)}
	return Pair{Token: token.Name, Pull: pull.Name}, s.Cluster.Client.Create(ctx, pull)
}

// SimulateGenerator gives a ServiceAccount a new pair whenever it names none. It ignores errors,
// since the next round makes up for them.
func (s *Stage) SimulateGenerator(name string) {
	ctx := s.T.Context()
	go func() {
		for ticker := time.NewTicker(200 * time.Millisecond); ctx.Err() == nil; <-ticker.C {
			account := &corev1.ServiceAccount{ObjectMeta: s.Meta(name)}
			if s.Read(account)() != nil || slices.ContainsFunc(account.ImagePullSecrets, func(secret corev1.LocalObjectReference) bool {
				return strings.Contains(secret.Name, "-dockercfg-")
			}) {
				continue
			}
			if pair, err := s.GeneratePair(ctx, account); err == nil {
				before := client.MergeFrom(account.DeepCopy())
				account.Secrets, account.ImagePullSecrets = []corev1.ObjectReference{{Name: pair.Pull}}, []corev1.LocalObjectReference{{Name: pair.Pull}}
				_ = s.Cluster.Client.Patch(ctx, account, before)
			}
		}
	}()
}

// AccountSecrets lists the namespace's Secrets, other than Helm's records.
func (s *Stage) AccountSecrets() ([]string, error) {
	secrets := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	err := s.Cluster.Client.List(s.T.Context(), &secrets, client.InNamespace(s.Namespace))
	var names []string
	for i := range secrets.Items {
		if secret := &secrets.Items[i]; secret.Labels["owner"] != "helm" {
			names = append(names, secret.Name)
		}
	}
	return names, err
}
