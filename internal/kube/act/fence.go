package act

import (
	"context"
	"encoding/json"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
)

func (a Actor) putFence(ctx context.Context, e effects.PutFence) error {
	fence := &v1alpha1.RolloutFence{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "RolloutFence"},
		ObjectMeta: metav1.ObjectMeta{
			Name: e.Spec.Name(), ResourceVersion: e.ResourceVersion, Labels: map[string]string{v1alpha1.LabelFence: string(e.Spec.Kind())},
		},
		Spec: e.Spec,
	}
	if e.ResourceVersion == "" {
		return a.sendFence(ctx, http.MethodPost, "", fence)
	}
	return a.sendFence(ctx, http.MethodPut, fence.Name, fence)
}

func (a Actor) deleteFence(ctx context.Context, fence effects.Object) error {
	return a.sendFence(ctx, http.MethodDelete, fence.Name, onlyIfUnchanged(fence))
}

func (a Actor) sendFence(ctx context.Context, method, name string, object runtime.Object) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return a.Client.Discovery().RESTClient().Verb(method).AbsPath("/apis", v1alpha1.GroupVersion.String(), "rolloutfences", name).
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).MaxRetries(0).Do(ctx).Error()
}
