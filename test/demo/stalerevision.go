package main

import "context"

func staleRevision(ctx context.Context, s *script) {
	const pods, broken = "get pods -l app=zk", `zk-2 +0/1 +(ErrImagePull|ImagePullBackOff)`
	s.say("A three-member StatefulSet gets a bad image.")
	s.show(ctx, "apply -f test/demo/zookeeper.yaml")
	s.await(ctx, "get statefulset zk", `3/3`)
	s.show(ctx, "set image statefulset/zk zk=fixtures.invalid/member:typo")
	s.await(ctx, pods, broken)
	s.show(ctx, pods)

	s.say("Its owner reverts the image. Kubernetes waits for the broken pod, and will wait forever.")
	s.show(ctx, "set image statefulset/zk zk=fixtures.invalid/member:1")
	s.pause(ctx)
	s.await(ctx, pods, broken)
	s.show(ctx, pods)

	s.say("Ask the guardian what it would do.")
	s.show(ctx, "label statefulset zk rollout-guardian.io/enabled=true rollout-guardian.io/mode=observe")
	s.await(ctx, "get rolloutguard statefulset-zk", `StaleRevision`)
	s.show(ctx, "get rolloutguard statefulset-zk")

	s.say("Let it act.")
	s.show(ctx, "label statefulset zk rollout-guardian.io/mode-")
	s.await(ctx, "get rolloutguard statefulset-zk", `Healthy`)
	s.show(ctx, pods)
	s.showEvents(ctx, "statefulset-zk")
}
