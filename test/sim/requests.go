package sim

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// This file answers the guardian's requests. They come from the real internal/kube/act, so a precondition
// holds here only if that sends it.

// worldKey finds the world in a request's context.
type worldKey struct{}

// transport hands each request to its world. It opens no connection.
type transport struct{}

// body has every field that a deletion, an eviction or a merge patch of the guardian's sends.
type body struct {
	metav1.DeleteOptions

	Eviction *metav1.DeleteOptions `json:"deleteOptions"`
	Metadata struct {
		ResourceVersion string                  `json:"resourceVersion"`
		Labels          map[string]*string      `json:"labels"`
		Annotations     map[string]*string      `json:"annotations"`
		Finalizers      []string                `json:"finalizers"`
		OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
	} `json:"metadata"`
	Spec struct {
		Replicas       *int32          `json:"replicas"`
		HolderIdentity json.RawMessage `json:"holderIdentity"`
	} `json:"spec"`
}

type request struct {
	body

	method, resource, name string
	dryRun                 bool
}

// RoundTrip implements http.RoundTripper.
func (transport) RoundTrip(sent *http.Request) (*http.Response, error) {
	w, _ := sent.Context().Value(worldKey{}).(*world)
	if strings.HasSuffix(sent.URL.Path, "/subjectaccessreviews") { // No fault takes a right away.
		return respond(http.StatusOK, authorizationv1.SubjectAccessReview{Status: authorizationv1.SubjectAccessReviewStatus{Allowed: true}}), nil
	}
	_, rest, _ := strings.Cut(sent.URL.Path, "/namespaces/"+namespace+"/")
	path := strings.Split(rest, "/")
	if len(path) == 1 {
		set := &appsv1.ReplicaSet{}
		mustWork(json.NewDecoder(sent.Body).Decode(set))
		return answer(w.createPreflight(set))
	}
	r := request{method: sent.Method, resource: path[0], name: path[1], dryRun: sent.URL.Query().Has("dryRun")}
	mustWork(json.NewDecoder(sent.Body).Decode(&r.body))
	if r.Eviction != nil {
		r.DeleteOptions = *r.Eviction
	}
	if r.method == http.MethodDelete {
		r.dryRun = len(r.DryRun) > 0 // With a body, the options in the URL do not count.
	}
	return answer(w.serve(r))
}

func answer(err error) (*http.Response, error) {
	status := metav1.Status{Status: metav1.StatusSuccess, Code: http.StatusOK}
	if err != nil {
		refusal, isAnswer := errors.AsType[*apierrors.StatusError](err)
		if !isAnswer {
			return nil, err
		}
		status = refusal.ErrStatus
	}
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return respond(int(status.Code), status), nil
}

func respond[T any](code int, body T) *http.Response {
	encoded := io.NopCloser(bytes.NewReader(must(json.Marshal(body))))
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: encoded}
}

func (w *world) serve(r request) error {
	resource := schema.GroupResource{Resource: r.resource}
	kind, known := map[string]reflect.Type{
		"pods": reflect.TypeFor[*corev1.Pod](), "replicasets": reflect.TypeFor[*appsv1.ReplicaSet](), "leases": reflect.TypeFor[*coordinationv1.Lease](),
	}[r.resource]
	object := w.objects.find(kind, r.name)
	switch {
	case !known:
		w.violate(NothingLeft, "the guardian sent %s to %s/%s", r.method, r.resource, r.name)
		return nil
	case object == nil:
		return apierrors.NewNotFound(resource, r.name)
	case !r.matches(object):
		return apierrors.NewConflict(resource, r.name, errors.New("the object has been modified"))
	case w.interference.active(RefuseWrites):
		return apierrors.NewForbidden(resource, r.name, errors.New("ValidatingAdmissionPolicy 'freeze' denied request"))
	case r.dryRun && r.Eviction != nil:
		return w.admitEviction(get[*corev1.Pod](w, r.name), true)
	case r.dryRun:
		return nil
	}
	return w.overTheWire(func() error { return w.carryOut(r, object) })
}

func (r request) matches(object client.Object) bool {
	if p := r.Preconditions; p != nil {
		return (p.UID == nil || *p.UID == object.GetUID()) && (p.ResourceVersion == nil || *p.ResourceVersion == object.GetResourceVersion())
	}
	return r.Metadata.ResourceVersion == "" || r.Metadata.ResourceVersion == object.GetResourceVersion()
}

// overTheWire makes a write, unless its request is lost, and loses its reply if that is due.
func (w *world) overTheWire(write func() error) error {
	if w.strikes(LoseRequest) {
		return errors.New("connection reset by peer")
	}
	err := write()
	if err == nil && w.strikes(LoseReply) {
		return errors.New("unexpected EOF")
	}
	return err
}

func (w *world) carryOut(r request, object client.Object) error {
	w.judge.moved(w.now)
	w.judge.outcome.Writes++
	switch typed := object.(type) {
	case *corev1.Pod:
		if r.Eviction != nil {
			if err := w.admitEviction(typed, false); err != nil {
				return err
			}
		}
		w.checkRemoval(typed)
		w.deletePod(typed, "the guardian")
	case *coordinationv1.Lease:
		if w.checkFreeing(typed); r.method == http.MethodDelete {
			w.remove(typed)
		} else if string(r.Spec.HolderIdentity) == "null" {
			edit(w, typed, func(lease *coordinationv1.Lease) { lease.Spec.HolderIdentity = nil })
		}
	case *appsv1.ReplicaSet:
		w.writeReplicaSet(r, typed)
	}
	return nil
}

func (w *world) writeReplicaSet(r request, set *appsv1.ReplicaSet) {
	if r.Spec.Replicas != nil {
		w.checkRemoval(w.podsBeyond(set, *r.Spec.Replicas)...)
		if *r.Spec.Replicas < size(set) && w.remedyHasNoWayBack() {
			w.takeRisk(WayBackLost) // The set's pods could have served, although their template has been replaced.
		}
		release := w.releaseOf(&set.Spec.Template)
		w.judge.retired = w.judge.retired || *r.Spec.Replicas < size(set) && release.served && release != w.owner.latest
	}
	if r.method == http.MethodDelete {
		if *r.PropagationPolicy == metav1.DeletePropagationForeground {
			w.checkRemoval(w.activePodsOf(set)...)
		}
		deleteObject(w, set, *r.PropagationPolicy)
	} else {
		edit(w, set, r.patch)
	}
	if get[*appsv1.ReplicaSet](w, set.Name) == nil {
		w.checkRemoval(w.activePodsOf(set)...) // The garbage collector will delete them.
	}
}

func (r request) patch(set *appsv1.ReplicaSet) {
	for key, value := range r.Metadata.Annotations {
		if delete(set.Annotations, key); value != nil {
			set.Annotations[key] = *value
		}
	}
	for key, value := range r.Metadata.Labels {
		if delete(set.Labels, key); value != nil {
			set.Labels[key] = *value
		}
	}
	if r.Metadata.Finalizers != nil {
		set.Finalizers = r.Metadata.Finalizers
	}
	if r.Metadata.OwnerReferences != nil {
		set.OwnerReferences = r.Metadata.OwnerReferences
	}
	if r.Spec.Replicas != nil && *r.Spec.Replicas != size(set) {
		set.Spec.Replicas = r.Spec.Replicas
		set.Generation++
	}
}

// updateGuard changes a guard, unless that has changed since it was read.
func (w *world) updateGuard(guard *v1alpha1.RolloutGuard, change func(*v1alpha1.RolloutGuard)) error {
	resource, stored := schema.GroupResource{Resource: "rolloutguards"}, get[*v1alpha1.RolloutGuard](w, name)
	switch {
	case stored == nil:
		return apierrors.NewNotFound(resource, name)
	case stored.ResourceVersion != guard.ResourceVersion:
		return apierrors.NewConflict(resource, name, errors.New("the object has been modified"))
	}
	return w.overTheWire(func() error {
		updated := edit(w, stored, change)
		w.noteOwnerless(updated)
		*guard = *updated
		return nil
	})
}
