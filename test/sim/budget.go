package sim

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
)

// syncBudget follows pkg/controller/disruption, for maxUnavailable: 1.
func (w *world) syncBudget() {
	budget := get[*policyv1.PodDisruptionBudget](w, name)
	if budget == nil {
		return
	}
	healthy := int32(len(where(w.pods(), func(pod *corev1.Pod) bool { return active(pod) && ready(pod) })))
	desired := max(0, w.owner.replicas-1)
	allowed := max(0, healthy-desired)
	if old := budget.Status; old.CurrentHealthy != healthy || old.DesiredHealthy != desired || old.DisruptionsAllowed != allowed {
		edit(w, budget, func(budget *policyv1.PodDisruptionBudget) {
			budget.Status = policyv1.PodDisruptionBudgetStatus{
				ObservedGeneration: budget.Generation, ExpectedPods: w.owner.replicas, CurrentHealthy: healthy, DesiredHealthy: desired, DisruptionsAllowed: allowed,
			}
		})
	}
}
