# Evict a pod that a fixed or reverted template has left behind.
apiVersion: rollout-guardian.io/v1alpha1
kind: RolloutGuard
metadata:
  name: zk
spec:
  targetRef: {kind: StatefulSet, name: zk}
