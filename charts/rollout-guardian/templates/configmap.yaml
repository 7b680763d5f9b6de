apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "rollout-guardian.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "rollout-guardian.config" . | nindent 4 }}
