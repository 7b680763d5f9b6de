package plan

import "k8s.io/apimachinery/pkg/types"

// Effect is one idempotent change, always in the guard's own namespace.
type Effect interface {
	effect()
}

// Object pins the exact version of an object on which a decision was based.
type Object struct {
	Name            string
	UID             types.UID
	ResourceVersion string
}

// EvictPod removes a pod through the Eviction API, which honours PodDisruptionBudgets.
type EvictPod struct{ Pod Object }

// DeletePod removes a pod, with its usual grace period.
type DeletePod struct{ Pod Object }

func (EvictPod) effect()  {}
func (DeletePod) effect() {}

type versioned interface {
	GetName() string
	GetUID() types.UID
	GetResourceVersion() string
}

func pin(object versioned) Object {
	return Object{Name: object.GetName(), UID: object.GetUID(), ResourceVersion: object.GetResourceVersion()}
}
