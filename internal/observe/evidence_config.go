package observe

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// readConfig reads what a new pod would get anew: ConfigMaps, Secrets and its ServiceAccount's pull Secrets.
func (g *gatherer) readConfig(ctx context.Context, pod rollout.Pod) {
	keys := pod.ConfigKeys()
	objects := slices.SortedFunc(maps.Keys(keys), func(a, b rollout.Reference) int { return cmp.Compare(a.String(), b.String()) })
	for _, object := range objects[:min(len(objects), mostPerPod)] {
		if _, known := g.evidence.Config[object]; known {
			continue
		}
		if object.Kind == rollout.KindSecret {
			g.readSecret(ctx, object, keys[object])
		} else if configMap := (&corev1.ConfigMap{}); g.get(ctx, "ConfigMaps", object.Name, configMap) {
			g.evidence.Config[object] = rollout.ConfigState{Written: keysWritten(configMap, keys[object]), Digest: digestOf(configMap, keys[object])}
		}
	}
	var account corev1.ServiceAccount
	if pod.Status.Phase == corev1.PodPending && g.get(ctx, "ServiceAccounts", cmp.Or(pod.Spec.ServiceAccountName, "default"), &account) {
		g.evidence.PullSecrets = nil
		if len(account.ManagedFields) > 0 { // An account that was created empty, as the default one is, never gets any.
			g.evidence.PullSecretsWritten = rollout.LastWritten(&account, "f:imagePullSecrets")
		}
		for _, secret := range account.ImagePullSecrets {
			g.evidence.PullSecrets = append(g.evidence.PullSecrets, secret.Name)
		}
	}
}

// readSecret lists one Secret's metadata, which helmReleases.enabled allows. Most readers may not, so a refusal is not noted.
func (g *gatherer) readSecret(ctx context.Context, secret rollout.Reference, keys []string) {
	namespace := g.Query.Guard.Namespace
	if !g.installation.TriesSecrets && !g.installation.Config.HelmReleases.Covers(namespace) {
		return
	}
	list := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	if g.reader.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{metav1.ObjectNameField: secret.Name}) == nil && len(list.Items) == 1 {
		g.evidence.Config[secret] = rollout.ConfigState{Written: keysWritten(&list.Items[0], keys)}
	}
}

// keysWritten returns when a manager of some keys last wrote to an object. The key "" stands for all.
func keysWritten(object metav1.Object, keys []string) time.Time {
	if slices.Contains(keys, "") {
		return rollout.LastWritten(object, "f:data", "f:binaryData", "f:stringData")
	}
	fields := make([]string, len(keys))
	for i, key := range keys {
		fields[i] = "f:" + key
	}
	return rollout.LastWritten(object, fields...)
}

func digestOf(configMap *corev1.ConfigMap, keys []string) string {
	if slices.Contains(keys, "") {
		keys = slices.Concat(slices.Sorted(maps.Keys(configMap.Data)), slices.Sorted(maps.Keys(configMap.BinaryData)))
	}
	digest := sha256.New()
	for _, key := range keys {
		fmt.Fprintf(digest, "%q %q %q\n", key, configMap.Data[key], configMap.BinaryData[key])
	}
	return fmt.Sprintf("%.8x", digest.Sum(nil))
}
