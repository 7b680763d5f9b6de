package cause_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/cause"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func TestOwner(t *testing.T) {
	t.Parallel()
	type pairs = map[string]string
	helm := pairs{"meta.helm.sh/release-name": "chart"}
	first, controller := metav1.OwnerReference{Kind: "Team", Name: "a"}, metav1.OwnerReference{Kind: "Kafka", Name: "b", Controller: new(true)}
	for name, tc := range map[string]struct {
		meta metav1.ObjectMeta
		want string
	}{
		"nothing":      {metav1.ObjectMeta{Labels: pairs{"app.kubernetes.io/instance": "zk"}}, ""},
		"an owner":     {metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{first}}, "Team/a"},
		"a controller": {metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{first, controller}, Annotations: helm}, "Kafka/b"},
		"Helm":         {metav1.ObjectMeta{Annotations: helm}, "the Helm release chart"},
		"Argo CD": {
			metav1.ObjectMeta{Annotations: pairs{"argocd.argoproj.io/tracking-id": "shop:apps/StatefulSet:ns/zk"}}, "the Argo CD Application shop",
		},
		"Argo CD over Helm": {metav1.ObjectMeta{Labels: pairs{"argocd.argoproj.io/instance": "shop"}, Annotations: helm}, "the Argo CD Application shop"},
		"Flux over Helm":    {metav1.ObjectMeta{Labels: pairs{"helm.toolkit.fluxcd.io/name": "shop"}, Annotations: helm}, "the Flux HelmRelease shop"},
		"a Kustomization":   {metav1.ObjectMeta{Labels: pairs{"kustomize.toolkit.fluxcd.io/name": "shop"}}, "the Flux Kustomization shop"},
		"a long name": {
			metav1.ObjectMeta{Annotations: pairs{"meta.helm.sh/release-name": strings.Repeat("x", 5000)}}, "the Helm release " + strings.Repeat("x", 303),
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			snapshot := With(StatefulSet(1, "a", "a"), func(set *appsv1.StatefulSet) { set.ObjectMeta = tc.meta })
			var sentence string
			if tc.want != "" {
				sentence = "The StatefulSet is managed by " + tc.want + ", so make any change to its spec there."
			}
			NewWithT(t).Expect(cause.Owner(snapshot.Workload)).To(Equal(sentence))
		})
	}
}
