package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
)

// SyncFences returns the changes that make one namespace's fences what its guards ask for.
func SyncFences(guards []*v1alpha1.RolloutGuard, existing []v1alpha1.RolloutFence) []effects.Effect {
	wanted := map[string]v1alpha1.RolloutFenceSpec{}
	var order []string
	for _, guard := range slices.SortedFunc(slices.Values(guards), func(a, b *v1alpha1.RolloutGuard) int { return cmp.Compare(a.Name, b.Name) }) {
		for _, fence := range guard.Fences() {
			if _, shared := wanted[fence.Name()]; !shared {
				wanted[fence.Name()], order = fence, append(order, fence.Name())
			}
		}
	}

	var changes []effects.Effect
	kept := 0
	for i := range existing {
		fence := &existing[i]
		spec, isWanted := wanted[fence.Name]
		delete(wanted, fence.Name)
		switch {
		case fence.DeletionTimestamp != nil:
		case !isWanted:
			changes = append(changes, effects.DeleteFence{Fence: effects.Pin(fence)})
			continue
		case !equality.Semantic.DeepEqual(spec, fence.Spec) || fence.Labels[v1alpha1.LabelFence] != string(spec.Kind()):
			changes = append(changes, effects.PutFence{Spec: spec, ResourceVersion: fence.ResourceVersion})
		}
		kept++
	}
	for _, name := range order {
		if spec, missing := wanted[name]; missing && kept < gate.MaxFencesPerNamespace {
			changes = append(changes, effects.PutFence{Spec: spec})
			kept++
		}
	}
	return changes
}
