package risk

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

// noRoomInQuota finds a ResourceQuota that would refuse the extra pod. A quota without a status does
// not say what others use, so then only the workload's own pods count.
func noRoomInQuota(s subject) []Risk {
	if !s.surgesFirst || len(s.Quotas) == 0 {
		return nil
	}
	pod := s.podWithRequests()
	for _, quota := range s.Quotas {
		if !s.inScope(quota) {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
			hard, each, used := quota.Spec.Hard[name], pod.QuotaUsage(name), quota.Status.Used[name]
			if each.Sign() <= 0 || isAbsurd(name, hard) || isAbsurd(name, used) {
				continue
			}
			// The status may already count the extra pods of a rollout that is under way.
			if used = used.DeepCopy(); used.Cmp(times(each, s.Workload.CountedPods())) >= 0 {
				used.Sub(times(each, s.Workload.CountedPods()))
			}
			needed := times(each, s.replicas+1)
			if needed.Add(used); needed.Cmp(hard) <= 0 {
				continue
			}
			fix := "raise the quota, or " + s.fixNoSurge()
			if atRest := minus(needed, each); atRest.Cmp(hard) > 0 {
				fix = "raise the quota, or ask for less: it is too small even between rollouts"
			}
			return found(Warning, fmt.Sprintf("ResourceQuota %s limits %s to %s, and a rollout needs %s to start a new pod before an old one goes.",
				quota.Name, name, &hard, &needed), fix)
		}
	}
	return nil
}

func times(amount resource.Quantity, n int) resource.Quantity {
	amount = amount.DeepCopy()
	amount.Mul(int64(n))
	return amount
}

func minus(amount, less resource.Quantity) resource.Quantity {
	amount = amount.DeepCopy()
	amount.Sub(less)
	return amount
}

// inScope reports whether a quota is known to count the workload's pods.
func (s subject) inScope(quota *corev1.ResourceQuota) bool {
	scopes := slices.Clone(ptr.Deref(quota.Spec.ScopeSelector, corev1.ScopeSelector{}).MatchExpressions)
	for _, scope := range quota.Spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	return !slices.ContainsFunc(scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool { return !s.matchesScope(scope) })
}

func (s subject) matchesScope(scope corev1.ScopedResourceSelectorRequirement) bool {
	switch class := s.pod.Spec.PriorityClassName; scope.ScopeName {
	case corev1.ResourceQuotaScopeNotTerminating:
		return true // A Deployment's pods cannot have a deadline.
	case corev1.ResourceQuotaScopeNotBestEffort:
		requests := s.podWithRequests().Requests()
		return !requests.Cpu().IsZero() || !requests.Memory().IsZero()
	case corev1.ResourceQuotaScopePriorityClass:
		return class != "" && (scope.Operator == corev1.ScopeSelectorOpExists ||
			scope.Operator == corev1.ScopeSelectorOpIn && slices.Contains(scope.Values, class))
	default:
		return false
	}
}
