// Package act carries out effects. It is the only code that changes anything but guards.
package act

import (
	"context"
	"fmt"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/rollout-guardian/rollout-guardian/internal/plan"
)

// requestTimeout keeps a slow admission webhook from holding a worker for long.
const requestTimeout = 10 * time.Second

// Actor runs effects against a cluster.
type Actor struct {
	Client kubernetes.Interface
}

// Run sends one request. It never retries: by then the decision could be out of date.
func (a Actor) Run(ctx context.Context, namespace string, effect plan.Effect) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	// client-go would otherwise obey Retry-After ten times, which a PodDisruptionBudget can turn
	// into a call of 100 seconds.
	const noRetries = 0
	core := a.Client.CoreV1().RESTClient()
	switch e := effect.(type) {
	case plan.EvictPod:
		eviction := &policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: namespace, Name: e.Pod.Name},
			DeleteOptions: onlyIfUnchanged(e.Pod),
		}
		return core.Post().Namespace(namespace).Resource("pods").Name(e.Pod.Name).SubResource("eviction").
			Body(eviction).MaxRetries(noRetries).Do(ctx).Error()
	case plan.DeletePod:
		return core.Delete().Namespace(namespace).Resource("pods").Name(e.Pod.Name).
			Body(onlyIfUnchanged(e.Pod)).MaxRetries(noRetries).Do(ctx).Error()
	default:
		return fmt.Errorf("effect %T is not known", effect)
	}
}

// onlyIfUnchanged needs the UID because StatefulSets reuse names, and the resource version
// because the pod may have recovered since it was read.
func onlyIfUnchanged(object plan.Object) *metav1.DeleteOptions {
	return &metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &object.UID, ResourceVersion: &object.ResourceVersion},
	}
}

// Overtaken reports whether an effect failed only because its object changed or went first.
func Overtaken(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err)
}

// Denied reports whether sending the same request again would be refused again.
func Denied(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}
