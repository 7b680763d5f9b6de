{{- /* A copy for people and scripts. Only the replicas of release 0.1 read it, so it does not change while they run. */ -}}
{{- $name := include "rollout-guardian.fullname" . -}}
{{- $mounted := include "rollout-guardian.mountedConfig" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-config
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rollout-guardian.labels" . | nindent 4 }}
{{- if $mounted }}
data:
  config.yaml: {{ toJson $mounted }}
{{- else }}
  annotations:
    rollout-guardian.io/copy-of: The annotation rollout-guardian.io/config in the pod template of Deployment {{ $name }}. An edit here has no effect.
data:
  config.yaml: |
    {{- include "rollout-guardian.config" . | nindent 4 }}
{{- end }}
