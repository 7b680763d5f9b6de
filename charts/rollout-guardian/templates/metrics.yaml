{{- if .Values.metrics.enabled }}
{{- $name := include "rollout-guardian.fullname" . -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rollout-guardian.labels" . | nindent 4 }}
  {{- if include "rollout-guardian.serviceCA" . }}
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: {{ include "rollout-guardian.metricsTLSSecret" . }}
  {{- end }}
spec:
  selector:
    {{- include "rollout-guardian.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
{{- if .Values.metrics.secure }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-metrics-reader
  labels:
    {{- include "rollout-guardian.labels" . | nindent 4 }}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
{{- end }}
{{- end }}
