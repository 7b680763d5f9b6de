package main

import "context"

func history(ctx context.Context, s *script) {
	s.say("The morning after: what happened, and what the guardian did.")
	s.await(ctx, "get rolloutguard statefulset-queue -o jsonpath={.status.archive.incidents[0].ending}", `Recovered`)
	s.showPlugin(ctx, "history --since 12h")

	s.say("One incident, with what its pod showed before it was removed.")
	s.showPlugin(ctx, "history statefulset/queue -o markdown")
}
