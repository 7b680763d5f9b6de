package main

import "context"

func leaderLock(ctx context.Context, s *script) {
	const pods, guard = "get pods -l app=operator", "get rolloutguard deployment-operator"
	s.say("An operator is upgraded. Its new pod waits for the leader lock until its liveness probe kills it.")
	if s.err == nil {
		_, s.err = s.cluster.Binaries.Fixtures(ctx, "operator")
	}
	s.show(ctx, "apply -f test/demo/operator.yaml")
	s.await(ctx, "get deployment operator", `1/1`)
	s.show(ctx, "set env deployment/operator VERSION=2")
	s.await(ctx, pods, `0/1 +\S+ +[1-9]`)
	s.show(ctx, pods)

	s.say("The plugin says why, and needs nothing installed.")
	s.showPlugin(ctx, "scan --stuck-after 5s")

	s.say("The old pod keeps the lock until the new one is Ready. The guardian hands the lock over, and verifies it.")
	s.show(ctx, "label deployment operator rollout-guardian.io/enabled=true")
	s.await(ctx, guard, `Healthy`)
	s.show(ctx, pods)
	s.showEvents(ctx, "deployment-operator")
}
