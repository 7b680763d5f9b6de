// Package act carries out effects. It is the only code that changes objects other than guards.
package act

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/time/rate"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
)

// requestTimeout keeps a slow admission webhook from holding a worker for long.
const requestTimeout = 10 * time.Second

// Runner carries out effects.
type Runner interface {
	Run(ctx context.Context, namespace string, effect effects.Effect) error
}

// Actor runs effects against a cluster.
type Actor struct {
	Client kubernetes.Interface
	// PruneRate is shared by all guards.
	PruneRate *rate.Limiter
	// DryRun has the API server check each write, admission included, and store nothing.
	DryRun bool
}

// Run carries out an effect. It never retries, because the decision could be out of date by the time of a retry.
func (a Actor) Run(ctx context.Context, namespace string, effect effects.Effect) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	in := namespaced{client: a.Client, namespace: namespace, dryRun: a.DryRun}
	switch e := effect.(type) {
	case effects.EvictPod:
		return in.evict(ctx, e.Pod)
	case effects.DeletePod:
		return in.delete(ctx, a.Client.CoreV1().RESTClient(), "pods", e.Pod)
	case effects.FreeLease:
		return in.freeLease(ctx, e.Lease)
	case effects.CheckAccess:
		return in.checkAccess(ctx, e)
	case effects.DeleteLease:
		return in.delete(ctx, a.Client.CoordinationV1().RESTClient(), "leases", e.Lease)
	case effects.ScaleDown:
		for _, pod := range e.IfEvictable {
			if err := (namespaced{client: a.Client, namespace: namespace, dryRun: true}).evict(ctx, pod); err != nil {
				return err
			}
		}
		return in.patchReplicaSet(ctx, e.ReplicaSet, patch{Spec: specPatch{Replicas: &e.Replicas}})
	case effects.Rescale:
		return in.patchReplicaSet(ctx, e.ReplicaSet, rescale(e))
	case effects.SetOwners:
		return in.patchReplicaSet(ctx, e.ReplicaSet, patch{Metadata: metadataPatch{OwnerReferences: e.Owners}})
	case effects.SetFinalizers:
		return in.patchReplicaSet(ctx, e.ReplicaSet, patch{Metadata: metadataPatch{Finalizers: append([]string{}, e.Finalizers...)}})
	case effects.CreateReplicaSet:
		return in.create(ctx, a.Client.AppsV1().RESTClient(), "replicasets", e.ReplicaSet)
	case effects.DeleteReplicaSet:
		return in.deleteReplicaSet(ctx, e)
	case effects.LabelFallback:
		return in.patchReplicaSet(ctx, e.ReplicaSet, patch{Metadata: metadataPatch{Labels: entry(v1alpha1.LabelFallback, e.Value)}})
	case effects.RetryCreation:
		return in.patchReplicaSet(ctx, e.ReplicaSet, patch{Metadata: annotate(v1alpha1.AnnotationRetry, e.Stamp)})
	case effects.StopController:
		return in.scaleToZero(ctx, e.Deployment)
	case effects.Nudge:
		return in.nudge(ctx, e)
	case effects.DeleteSecrets:
		return in.deleteSecrets(ctx, e.Secrets, a.PruneRate)
	case effects.SetDeploymentStatus:
		return in.setDeploymentStatus(ctx, e)
	case effects.SetStatefulSetConditions:
		return in.setStatefulSetConditions(ctx, e)
	case effects.PutFence:
		return a.putFence(ctx, e)
	case effects.DeleteFence:
		return a.deleteFence(ctx, e.Fence)
	default:
		return fmt.Errorf("effect %T is not known", effect)
	}
}

type namespaced struct {
	client    kubernetes.Interface
	namespace string
	dryRun    bool
}

func (n namespaced) send(ctx context.Context, request *rest.Request, resource, name string) error {
	return n.do(ctx, request.Resource(resource).Name(name))
}

func (n namespaced) do(ctx context.Context, request *rest.Request) error {
	if n.dryRun {
		request = request.Param("dryRun", metav1.DryRunAll) // In the URL, where audit logs and webhooks see it.
	}
	// client-go would otherwise obey Retry-After ten times, which a PodDisruptionBudget can turn
	// into a call of 100 seconds.
	return request.Namespace(n.namespace).MaxRetries(0).Do(ctx).Error()
}

func (n namespaced) create(ctx context.Context, api rest.Interface, resource string, object runtime.Object) error {
	return n.do(ctx, api.Post().Resource(resource).Param("fieldManager", v1alpha1.FieldManager).Body(object))
}

func (n namespaced) evict(ctx context.Context, pod effects.Object) error {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: n.namespace, Name: pod.Name}, DeleteOptions: n.deleteOptions(pod)}
	return n.send(ctx, n.client.CoreV1().RESTClient().Post().SubResource("eviction").Body(eviction), "pods", pod.Name)
}

func (n namespaced) delete(ctx context.Context, api rest.Interface, resource string, object effects.Object) error {
	return n.send(ctx, api.Delete().Body(n.deleteOptions(object)), resource, object.Name)
}

func (n namespaced) deleteReplicaSet(ctx context.Context, e effects.DeleteReplicaSet) error {
	options := n.deleteOptions(e.ReplicaSet)
	switch {
	case e.Orphan:
		options.PropagationPolicy = new(metav1.DeletePropagationOrphan)
	case e.PodsFirst:
		options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	default:
		options.PropagationPolicy = new(metav1.DeletePropagationBackground)
	}
	return n.send(ctx, n.client.AppsV1().RESTClient().Delete().Body(options), "replicasets", e.ReplicaSet.Name)
}

// deleteOptions repeats the dry run option in the body, because the API server ignores the URL's
// options for a deletion that has a body.
func (n namespaced) deleteOptions(object effects.Object) *metav1.DeleteOptions {
	options := onlyIfUnchanged(object)
	if n.dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return options
}

// deleteSecrets deletes as many Secrets as the rate limit allows now. It stops after a few seconds,
// because by then an object could have started to refer to the remaining Secrets.
func (n namespaced) deleteSecrets(ctx context.Context, secrets []effects.Object, limit *rate.Limiter) error {
	const longest = 4 * time.Second
	started := time.Now()
	for _, secret := range secrets {
		if time.Since(started) > longest || !limit.Allow() {
			break
		}
		if err := n.delete(ctx, n.client.CoreV1().RESTClient(), "secrets", secret); err != nil && !Overtaken(err) {
			return err
		}
	}
	return nil
}

// onlyIfUnchanged makes a deletion conditional. The UID is needed because StatefulSets reuse names, and
// the resource version because a pod may have recovered, or a Lease been renewed, since it was read.
func onlyIfUnchanged(object effects.Object) *metav1.DeleteOptions {
	return &metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &object.UID, ResourceVersion: &object.ResourceVersion},
	}
}

// Overtaken reports whether an effect failed only because its object was changed, deleted or created first.
func Overtaken(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}

// Denied reports whether sending the same request again would be refused again.
func Denied(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}
