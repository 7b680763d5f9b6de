# Turn on every pod remedy that is verified or loses nothing, with waits that suit a pipeline.
apiVersion: rollout-guardian.io/v1alpha1
kind: RolloutGuard
metadata:
  name: shop
spec:
  targetRef: {kind: Deployment, name: shop}
  profile: proactive
