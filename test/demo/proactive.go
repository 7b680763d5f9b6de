package main

import "context"

func proactive(ctx context.Context, s *script) {
	const pods = "get pods -l app=queue"
	s.say("An init container copies a ConfigMap with a mistake in it.")
	s.show(ctx, "apply -f test/demo/queue.yaml")
	s.await(ctx, pods, `queue-0 +0/1 +CrashLoopBackOff`)

	s.say("The ConfigMap is fixed, but the init container does not run again. By default the guardian only says so.")
	s.show(ctx, `patch configmap queue -p {"data":{"mode":"good"}}`)
	s.show(ctx, "label statefulset queue rollout-guardian.io/enabled=true")
	s.await(ctx, "get rolloutguard statefulset-queue", `OutdatedPod`)
	s.show(ctx, "get rolloutguard statefulset-queue")

	s.say("One word turns on the remedies for outdated pods, leftover pods and what old pods hold.")
	s.show(ctx, "label statefulset queue rollout-guardian.io/profile=proactive")
	s.await(ctx, "get rolloutguard statefulset-queue -o jsonpath={.status.history[0].outcome}", `Succeeded`)
	s.show(ctx, pods)
	s.showEvents(ctx, "statefulset-queue")
}
