package controllers

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe"
)

// notInitialList skips the events of the first list, since every guard is reconciled at the start anyway.
func notInitialList() predicate.Predicate {
	return predicate.Funcs{CreateFunc: func(e event.CreateEvent) bool { return !e.IsInInitialList }}
}

// holderChanged skips renewals, and ConfigMaps that are not locks.
func holderChanged() predicate.Predicate {
	holder := func(object client.Object) string {
		if rollout.HasNoOwner(object, false) {
			return "nobody"
		}
		lock, _ := rollout.ConfigMapLock(object, true)
		return string(lock.Owner) + lock.Identity
	}
	return predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool { return holder(e.Object) != "" },
		DeleteFunc: func(e event.DeleteEvent) bool { return holder(e.Object) != "" },
		UpdateFunc: func(e event.UpdateEvent) bool { return holder(e.ObjectOld) != holder(e.ObjectNew) },
	}
}

// nodeReadinessChanged skips heartbeats.
func nodeReadinessChanged() predicate.Predicate {
	ready := func(object client.Object) bool {
		node, ok := object.(*corev1.Node)
		return ok && observe.NodeReady(node)
	}
	return predicate.Funcs{
		UpdateFunc: func(e event.UpdateEvent) bool { return ready(e.ObjectOld) != ready(e.ObjectNew) },
	}
}
