# Not a label on the Deployment: each forced rollback would wipe that.
apiVersion: rollout-guardian.io/v1alpha1
kind: RolloutGuard
metadata:
  name: deployment-store
spec:
  targetRef: {kind: Deployment, name: store}
  releaseLoop: {action: Hold}
