# An ingress controller with a host port on each of its nodes.
apiVersion: rollout-guardian.io/v1alpha1
kind: RolloutGuard
metadata:
  name: ingress
spec:
  targetRef: {kind: Deployment, name: ingress}
  heldResource:
    action: Recreate
