package controllers

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/endpoints/request"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/report"
)

// RefusalEvents tells of missing rights in Events about the guardian's own pod. A guard's condition cannot
// show them all: the guards themselves, their status or the guardian's Lease may be out of reach.
type RefusalEvents struct {
	events corev1client.EventInterface
	pod    corev1.ObjectReference

	mu sync.Mutex
	// pending has the rights that no Event has named lately, by namespace.
	pending map[string]sets.Set[string]
	told    map[right]time.Time
}

// right is a verb and a resource, as in "watch pods", in a namespace or for "" in the cluster.
type right struct{ namespace, name string }

// NewRefusalEvents returns a runnable that writes its Events in the guardian's own namespace, if it has one.
func NewRefusalEvents(config *rest.Config, namespace string) (*RefusalEvents, error) {
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("creating the API client: %w", err)
	}
	pod, err := os.Hostname()
	return &RefusalEvents{
		events: client.Events(namespace), pod: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: namespace, Name: pod},
		pending: map[string]sets.Set[string]{}, told: map[right]time.Time{},
	}, err
}

// Notice wraps the transport of the clients whose refusals are told of.
func (e *RefusalEvents) Notice(next http.RoundTripper) http.RoundTripper {
	return noticingTransport{next: next, note: e.note}
}

func (e *RefusalEvents) note(missing right) {
	const repeat = 30 * time.Minute // An Event lasts an hour.
	e.mu.Lock()
	defer e.mu.Unlock()
	if last, told := e.told[missing]; told && time.Since(last) < repeat {
		return
	}
	e.told[missing] = time.Now()
	e.pending[missing.namespace] = sets.New(missing.name).Union(e.pending[missing.namespace])
}

// Start implements manager.Runnable. It gathers refusals for a moment, since a Role takes many rights with it.
func (e *RefusalEvents) Start(ctx context.Context) error {
	if e.pod.Namespace != "" {
		wait.UntilWithContext(ctx, e.flush, 5*time.Second)
	}
	return nil
}

// NeedLeaderElection is false, since the missing right may be the one to lead.
func (*RefusalEvents) NeedLeaderElection() bool { return false }

func (e *RefusalEvents) flush(ctx context.Context) {
	e.mu.Lock()
	pending := e.pending
	e.pending = map[string]sets.Set[string]{}
	e.mu.Unlock()
	for namespace, rights := range pending {
		message := describeMissing(namespace, sets.List(rights))
		if err := e.send(ctx, message); err != nil && ctx.Err() == nil {
			ctrl.Log.Error(err, "Could not write an Event", "message", message)
			e.forget(namespace, rights)
		}
	}
}

// forget has the next refusal of some rights told of again.
func (e *RefusalEvents) forget(namespace string, rights sets.Set[string]) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for name := range rights {
		delete(e.told, right{namespace, name})
	}
}

// send uses no recorder, because that would merge the Events about different namespaces, or drop them as spam.
func (e *RefusalEvents) send(ctx context.Context, message string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	now := metav1.Now()
	_, err := e.events.Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: Name + "-"},
		InvolvedObject: e.pod, Source: corev1.EventSource{Component: Name},
		Type: corev1.EventTypeWarning, Reason: v1alpha1.ReasonMissingPermission, Message: report.Shorten(message, v1alpha1.MaxMessageLength),
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	return err
}

func describeMissing(namespace string, rights []string) string {
	const restore = "Restore its RBAC, with helm upgrade for example."
	if namespace == metav1.NamespaceAll {
		return fmt.Sprintf("The guardian may not %s. %s", strings.Join(rights, ", "), restore)
	}
	return fmt.Sprintf("In namespace %s, the guardian may not %s. %s If the namespace is gone for good, remove it from the chart's values.",
		namespace, strings.Join(rights, ", "), restore)
}

// noticingTransport picks out the answers that deny a right which the guardian needs.
type noticingTransport struct {
	next http.RoundTripper
	note func(right)
}

func (t noticingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(r)
	if err != nil || response.StatusCode != http.StatusForbidden {
		return response, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	if missing, found := missingRight(r, body); found {
		t.note(missing)
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// WrappedRoundTripper lets client-go reach the connections.
func (t noticingTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

// missingRight names the right that a request with a 403 lacked. It leaves out refusals by admission, and
// the single reads of a review: those show in the guard's condition, or are optional.
func missingRight(r *http.Request, answer []byte) (missing right, found bool) {
	parser := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	info, err := parser.NewRequestInfo(r)
	if err != nil || !bytes.Contains(answer, []byte("cannot "+info.Verb+" resource")) {
		return missing, false
	}
	missing = right{namespace: info.Namespace, name: info.Verb + " " + strings.TrimSuffix(info.Resource+"/"+info.Subresource, "/")}
	if info.Resource == "namespaces" {
		missing.namespace = metav1.NamespaceAll
	}
	ownUpkeep := slices.Contains([]string{"leases", "roles", "rolebindings", "rolloutguards"}, info.Resource)
	return missing, r.Method != http.MethodGet || info.Verb == "watch" || ownUpkeep
}
