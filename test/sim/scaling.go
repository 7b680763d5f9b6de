package sim

import (
	"cmp"
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
)

// scale is what the Deployment controller does while it is paused, or after its replicas have changed.
// It follows scale in pkg/controller/deployment/sync.go.
func (d *deploymentSync) scale() {
	sets, active := d.sets(), d.activeSets()
	switch newSet := d.newSet; {
	case len(sets) == 0:
	case len(active) == 0:
		d.resize(sets[len(sets)-1], d.replicas, false)
	case len(active) == 1:
		d.resize(active[0], d.replicas, false)
	case newSet != nil && size(newSet) == d.replicas && number(newSet, annotationDesired) == d.replicas && availableIn(newSet) == d.replicas:
		for _, set := range d.oldSets {
			d.resize(set, 0, false)
		}
	default:
		d.scaleInProportion(active)
	}
}

func (d *deploymentSync) scaleInProportion(sets []*appsv1.ReplicaSet) {
	allowed := d.replicas + d.maxSurge
	toAdd := allowed - sum(sets, size)
	slices.SortFunc(sets, func(a, b *appsv1.ReplicaSet) int {
		if toAdd > 0 {
			return cmp.Or(cmp.Compare(size(b), size(a)), olderFirst(b, a))
		}
		return cmp.Or(cmp.Compare(size(b), size(a)), olderFirst(a, b))
	})
	sizes, left := make([]int32, len(sets)), toAdd
	for i, set := range sets {
		share := int32(math.Round(float64(size(set)*allowed)/float64(max(1, number(set, annotationMax))))) - size(set)
		switch {
		case left == 0:
			share = 0
		case toAdd > 0:
			share = min(share, left)
		default:
			share = max(share, left)
		}
		sizes[i], left = size(set)+share, left-share
	}
	sizes[0] = max(0, sizes[0]+left)
	for i, set := range sets {
		d.resize(set, sizes[i], true)
	}
}
