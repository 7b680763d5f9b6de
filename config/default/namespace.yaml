apiVersion: v1
kind: Namespace
metadata:
  name: rollout-guardian
  labels:
    pod-security.kubernetes.io/enforce: restricted
