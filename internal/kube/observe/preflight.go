package observe

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// preflight reads the preflight of a guard's remedy, if it has one. The preflight's ReplicaSet belongs to the pod that the remedy is to retire.
func (o Observer) preflight(ctx context.Context, guard *v1alpha1.RolloutGuard) (preflight rollout.Preflight, _ error) {
	remedy := guard.Status.Remedy
	if remedy.PreflightSet() == "" {
		return preflight, nil
	}
	selector := labels.ValidatedSetSelector{v1alpha1.LabelPreflight: remedy.PreflightSet()}
	sets, err := o.ownReplicaSets(ctx, ownership{guard.Namespace, selector, []types.UID{remedy.PodUID}})
	if err != nil || len(sets) == 0 {
		return preflight, err
	}
	preflight.Set = sets[0]
	pods, err := o.ownPods(ctx, ownership{guard.Namespace, selector, []types.UID{preflight.Set.UID}})
	for _, pod := range pods {
		preflight.Pods = append(preflight.Pods, rollout.Pod{Pod: pod, Revision: preflight.Set.Name})
	}
	return preflight, err
}

// withoutPreflights drops the pods of preflights. Such a pod is gone within seconds, so it is no rival and no part of a release.
func withoutPreflights(pods []corev1.Pod) []corev1.Pod {
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return rollout.OfAPreflight(&pod) })
}
