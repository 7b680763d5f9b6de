# An upgrade changes the operator's lock, and the old pod goes on writing. Needs fencing.enabled.
apiVersion: rollout-guardian.io/v1alpha1
kind: RolloutGuard
metadata:
  name: database-operator
spec:
  targetRef: {kind: Deployment, name: database-operator}
  splitBrain: {action: Fence}
