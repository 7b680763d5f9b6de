# An operator that cannot be Ready without its Lease. Naming the Lease says so.
apiVersion: rollout-guardian.io/v1alpha1
kind: RolloutGuard
metadata:
  name: operator
spec:
  targetRef: {kind: Deployment, name: operator}
  leaderLock:
    lockRef: {kind: Lease, name: operator-lock}
