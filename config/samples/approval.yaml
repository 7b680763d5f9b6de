# A database that can take long to recover, and whose owners want to be asked.
apiVersion: rollout-guardian.io/v1alpha1
kind: RolloutGuard
metadata:
  name: postgres
spec:
  targetRef: {kind: StatefulSet, name: postgres}
  mode: Approve
  stuckAfter: 5m
  staleRevision:
    unreadyAfter: 1h
