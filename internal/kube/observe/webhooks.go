package observe

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

func webhooksSource() Source {
	configuration := Resource{
		ClusterScoped: true, Verbs: listWatch(), Wakes: WakeStuckGuards, Scan: ScanTroubled, IfForbidden: "a webhook that needs the old pod goes unnoticed",
	}
	return Source{
		Input:  rollout.InputWebhooks,
		Needed: func(q Query) bool { return q.Workload != nil && slices.ContainsFunc(q.OldPods(), rollout.Pod.Ready) },
		Read: func(o Observer, ctx context.Context, q Query) (fill, error) {
			webhooks, err := o.orCache().webhooks(ctx, q.Guard.Namespace)
			return func(snapshot *rollout.Snapshot) { snapshot.Webhooks = webhooks }, err
		},
		Resources: []Resource{
			resourceOf[admissionv1.ValidatingWebhookConfiguration](admissionv1.SchemeGroupVersion, nil, configuration),
			resourceOf[admissionv1.MutatingWebhookConfiguration](admissionv1.SchemeGroupVersion, nil, configuration),
		},
	}
}

// hook is what validating and mutating webhooks have in common.
type hook struct {
	name                string
	client              admissionv1.WebhookClientConfig
	failurePolicy       *admissionv1.FailurePolicyType
	rules               []admissionv1.RuleWithOperations
	namespaces, objects *metav1.LabelSelector
}

// mayBeServedFrom is false for a URL on the API server's own host, as managed control planes use for their webhooks.
func (h hook) mayBeServedFrom(namespace string) bool {
	if h.client.Service != nil {
		return h.client.Service.Namespace == namespace
	}
	address, err := url.Parse(ptr.Deref(h.client.URL, ""))
	return err != nil || address.Hostname() != "localhost" && !net.ParseIP(address.Hostname()).IsLoopback()
}

// webhooks reads the fail-closed webhooks that cover a namespace, and are or may be served from it.
func (o Observer) webhooks(ctx context.Context, namespace string) ([]rollout.Webhook, error) {
	hooks, err := o.hooks(ctx)
	if err != nil {
		return nil, err
	}
	var webhooks []rollout.Webhook
	for _, h := range hooks {
		if !h.mayBeServedFrom(namespace) || ptr.Deref(h.failurePolicy, admissionv1.Fail) != admissionv1.Fail {
			continue
		}
		metadata, err := o.Namespace(ctx, namespace)
		if err != nil {
			return nil, err
		}
		var service corev1.Service
		if named := h.client.Service; named != nil {
			if err := o.reader.Get(ctx, types.NamespacedName{Namespace: namespace, Name: named.Name}, &service); client.IgnoreNotFound(err) != nil {
				return nil, err
			}
		}
		if rollout.Selects(h.namespaces, metadata.Labels) {
			webhooks = append(webhooks, rollout.Webhook{
				Name: h.name, Rules: h.rules, ObjectSelector: h.objects, Backends: service.Spec.Selector, ByURL: h.client.Service == nil,
			})
		}
	}
	slices.SortFunc(webhooks, func(a, b rollout.Webhook) int { return cmp.Compare(a.Name, b.Name) })
	return webhooks, nil
}

func (o Observer) hooks(ctx context.Context) ([]hook, error) {
	var validating admissionv1.ValidatingWebhookConfigurationList
	var mutating admissionv1.MutatingWebhookConfigurationList
	for _, list := range []client.ObjectList{&validating, &mutating} {
		if err := o.reader.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
	}
	var hooks []hook
	for i := range validating.Items {
		for _, w := range validating.Items[i].Webhooks {
			hooks = append(hooks, hook{w.Name, w.ClientConfig, w.FailurePolicy, w.Rules, w.NamespaceSelector, w.ObjectSelector})
		}
	}
	for i := range mutating.Items {
		for _, w := range mutating.Items[i].Webhooks {
			hooks = append(hooks, hook{w.Name, w.ClientConfig, w.FailurePolicy, w.Rules, w.NamespaceSelector, w.ObjectSelector})
		}
	}
	return hooks, nil
}
