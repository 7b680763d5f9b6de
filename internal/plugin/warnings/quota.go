package warnings

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// noRoomInQuota finds a ResourceQuota that would refuse the extra pod. A quota without a status does
// not say what is used, so WithUsage works that out from the manifests.
func noRoomInQuota(s subject) []Warning {
	if !s.surgesFirst || len(s.Quotas) == 0 {
		return nil
	}
	pod := s.podWithRequests()
	for _, quota := range s.Quotas {
		if !s.podWithRequests().InQuota(quota) {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
			hard, each, used := quota.Spec.Hard[name], pod.QuotaUsage(name), quota.Status.Used[name]
			if each.Sign() <= 0 || isAbsurd(name, hard) || isAbsurd(name, used) {
				continue
			}
			// The status may already count the extra pods of a rollout that is under way.
			if used = used.DeepCopy(); used.Cmp(times(each, s.podsInQuota())) >= 0 {
				used.Sub(times(each, s.podsInQuota()))
			}
			needed := times(each, s.replicas+1)
			if needed.Add(used); needed.Cmp(hard) <= 0 {
				continue
			}
			fix := "raise the quota, or " + s.fixNoSurge()
			if atRest := minus(needed, each); atRest.Cmp(hard) > 0 {
				fix = "raise the quota, or ask for less: it is too small even between rollouts"
			}
			return found(SeverityWarning, fmt.Sprintf("ResourceQuota %s limits %s to %s, and a rollout needs %s to start a new pod before an old one goes.",
				quota.Name, name, &hard, &needed), fix)
		}
	}
	return nil
}

// podsInQuota returns how many of the workload's own pods a quota's usage includes.
func (s subject) podsInQuota() int {
	if s.Workload.HasStatus() || s.Workload.CountedPods() > 0 {
		return s.Workload.CountedPods()
	}
	return s.Workload.Replicas()
}

// WithUsage returns a quota that has a status. One from a manifest gets what some workloads use between rollouts.
func WithUsage(quota *corev1.ResourceQuota, workloads []rollout.Workload) *corev1.ResourceQuota {
	if quota.Status.Used != nil {
		return quota
	}
	quota = quota.DeepCopy()
	quota.Status.Used = corev1.ResourceList{}
	for _, workload := range workloads {
		s := newSubject(Input{Snapshot: rollout.Snapshot{Workload: workload}})
		if !s.podWithRequests().InQuota(quota) {
			continue
		}
		pod := s.podWithRequests()
		for name := range quota.Spec.Hard {
			used := times(pod.QuotaUsage(name), s.podsInQuota())
			used.Add(quota.Status.Used[name])
			quota.Status.Used[name] = used
		}
	}
	return quota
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
