package scan

import (
	"cmp"
	"context"
	"encoding/json"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/store"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/warnings"
)

// Level returns the warning's severity, which is warnings.SeverityWarning unless another is set.
func (w Warning) Level() warnings.Severity { return cmp.Or(w.Severity, warnings.SeverityWarning) }

// MarshalJSON always writes a severity.
func (w Warning) MarshalJSON() ([]byte, error) {
	type fields Warning
	w.Severity = w.Level()
	return json.Marshal(fields(w))
}

// warnings returns the deadlocks that a workload could come to.
func (s *Scanner) warnings(ctx context.Context, snapshot rollout.Snapshot, guard *v1alpha1.RolloutGuard) (all []Warning) {
	input := warnings.Input{Snapshot: snapshot, FromFiles: s.fromFiles, Remedying: guard.Status.Remedy != nil}
	if deployment := snapshot.Deployment(); deployment != nil {
		input.Quotas = s.quotasIn(deployment.Namespace)
		input.Autoscaler = s.autoscalerOf(ctx, deployment)
	}
	for _, found := range warnings.Find(input) {
		all = append(all, Warning(found))
	}
	return all
}

// quotasIn returns a namespace's quotas, each with its usage, which is worked out once.
func (s *Scanner) quotasIn(namespace string) []*corev1.ResourceQuota {
	quotas := store.All[*corev1.ResourceQuota](s.objects, namespace)
	for i, quota := range quotas {
		if key := (quotaAmong{quota, s.peers}); s.quotas != nil {
			if s.quotas[key] == nil {
				s.quotas[key] = warnings.WithUsage(quota, s.peers.Workloads(namespace))
			}
			quotas[i] = s.quotas[key]
		}
	}
	return quotas
}

// quotaAmong is a quota, and the store with the workloads that it counts.
type quotaAmong struct {
	quota *corev1.ResourceQuota
	peers *store.Store
}

// autoscalerOf returns the autoscaler that will set the replicas of a Deployment's manifest, or nil.
func (s *Scanner) autoscalerOf(ctx context.Context, deployment *rollout.Deployment) *autoscalingv2.HorizontalPodAutoscaler {
	var all autoscalingv2.HorizontalPodAutoscalerList
	if deployment.HasStatus() || s.objects.List(ctx, &all, client.InNamespace(deployment.Namespace)) != nil {
		return nil
	}
	for i := range all.Items {
		if target := all.Items[i].Spec.ScaleTargetRef; target.Kind == string(v1alpha1.KindDeployment) && target.Name == deployment.Name {
			return &all.Items[i]
		}
	}
	return nil
}
