package rollout

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Webhook is a fail-closed admission webhook that covers the workload's namespace, and is or may be served
// from it.
type Webhook struct {
	Name           string
	Rules          []admissionv1.RuleWithOperations
	ObjectSelector *metav1.LabelSelector
	// Backends is the selector of the webhook's Service. An empty selector is taken to match any pod.
	Backends map[string]string
	// ByURL is true if the API server calls a URL, so that nothing shows which pod answers.
	ByURL bool
}

// WebhookNeeding returns a webhook that must admit a write of a handover or its undo, and that would
// have no Ready backend once the leaving pods are gone. The webhook's matchConditions are not
// evaluated, and are assumed to match. A webhook that is certain to need the pods comes first.
func (s Snapshot) WebhookNeeding(leaving, staying []Pod) (needed Webhook, found bool) {
	for _, webhook := range s.Webhooks {
		i := slices.IndexFunc(leaving, webhook.servedBy)
		switch {
		case i < 0 || slices.ContainsFunc(staying, webhook.servedBy) || !s.blocksHandover(webhook, leaving[i]):
		case !webhook.ByURL:
			return webhook, true
		case s.reachableByURL(leaving[i]):
			needed, found = webhook, true
		}
	}
	return needed, found
}

// reachableByURL reports whether a URL could lead to a pod, through a Service or a port of its node.
func (s Snapshot) reachableByURL(pod Pod) bool {
	return pod.Spec.HostNetwork || len(pod.HostPorts()) > 0 ||
		slices.ContainsFunc(s.Prerequisites.Services, func(service corev1.Service) bool { return pod.SelectedBy(&service) })
}

func (w Webhook) servedBy(pod Pod) bool {
	return pod.Active() && pod.Ready() && labels.SelectorFromSet(w.Backends).Matches(labels.Set(pod.Labels))
}

func (s Snapshot) blocksHandover(webhook Webhook, old Pod) bool {
	const create, update, remove = admissionv1.Create, admissionv1.Update, admissionv1.Delete
	podLabels := []labels.Set{old.Labels}
	for _, pod := range s.TargetPods() {
		podLabels = append(podLabels, pod.Labels)
	}
	for _, set := range podLabels {
		if webhook.admits("", "pods", set, create, remove) || webhook.admits("apps", "replicasets", set, update) {
			return true
		}
	}
	return webhook.admits("apps", "deployments", s.Workload.GetLabels(), update) ||
		webhook.admits("", "configmaps", nil, create, update, remove) ||
		webhook.admits("coordination.k8s.io", "leases", nil, create, update, remove)
}

// admits reports whether the webhook is asked about any of these operations.
func (w Webhook) admits(group, resource string, objectLabels labels.Set, operations ...admissionv1.OperationType) bool {
	if !Selects(w.ObjectSelector, objectLabels) {
		return false
	}
	return slices.ContainsFunc(w.Rules, func(rule admissionv1.RuleWithOperations) bool {
		clusterScoped := rule.Scope != nil && *rule.Scope == admissionv1.ClusterScope
		return !clusterScoped && containsAny(rule.APIGroups, "*", group) && containsAny(rule.Resources, "*", "*/*", resource, resource+"/*") &&
			containsAny(rule.Operations, append(operations, admissionv1.OperationAll)...)
	})
}

// Selects reports whether a webhook's selector matches some labels. A missing or invalid selector matches everything.
func Selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err != nil || parsed.Matches(set)
}

func containsAny[T comparable](list []T, wanted ...T) bool {
	return slices.ContainsFunc(list, func(item T) bool { return slices.Contains(wanted, item) })
}
