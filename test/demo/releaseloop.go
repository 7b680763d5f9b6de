package main

import (
	"context"

	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
)

func releaseLoop(ctx context.Context, s *script) {
	const guard, store = "get rolloutguard deployment-store", "get store store -o custom-columns=NAME:.metadata.name,STATE:.status..reason"
	s.say("The real helm-operator runs a release with a claim. Somebody makes the claim smaller, which Kubernetes refuses.")
	if s.err == nil {
		s.err = s.cluster.InstallStores(ctx)
	}
	if s.err == nil {
		_, s.err = s.cluster.StartHelmOperator(ctx, cluster.HelmOperatorOptions{Namespace: "default"})
	}
	s.show(ctx, "apply -f test/demo/store.yaml")
	s.await(ctx, "get persistentvolumeclaim store", `Bound`)
	s.show(ctx, `patch store store --type=merge -p {"spec":{"size":"1Gi"}}`)
	s.await(ctx, store, `UpgradeError`)
	s.show(ctx, store)

	s.say("The operator upgrades and rolls back without end. The guardian holds the release.")
	s.show(ctx, "apply -f test/demo/store-guard.yaml")
	s.await(ctx, "get rolloutfences", `store`)
	s.show(ctx, "get rolloutfences")
	s.show(ctx, guard)

	s.say("Correcting the custom resource lifts the hold.")
	s.show(ctx, `patch store store --type=merge -p {"spec":{"size":"2Gi"}}`)
	s.await(ctx, "get events --field-selector involvedObject.name=deployment-store", `RemedySucceeded`)
	s.show(ctx, guard)
	s.showEvents(ctx, "deployment-store")
}
