apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rollout-guardian.fullname" . }}-config
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rollout-guardian.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- include "rollout-guardian.config" . | nindent 4 }}
