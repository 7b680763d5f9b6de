{{- $name := include "rollout-guardian.fullname" . }}
{{- $monitor := .Values.monitoring.serviceMonitor }}
{{- $metadata := include "rollout-guardian.metadata" . | fromYaml }}
{{- $picked := merge (deepCopy $metadata) (dict "labels" .Values.monitoring.labels) }}
{{- $job := printf "%s/%s" .Release.Namespace $name }}
{{- if and (not .Values.metrics.enabled) (or $monitor.enabled .Values.monitoring.prometheusRule.enabled .Values.monitoring.dashboard.enabled) }}
{{- fail "the values under monitoring need metrics.enabled; turn that on, or them off" }}
{{- end }}

{{- if $monitor.enabled }}
{{- /* Without honorLabels, the guardian's own namespace would replace the workload's. */ -}}
{{- $endpoint := dict "port" "metrics" "honorLabels" true "relabelings" (list (dict "action" "replace" "targetLabel" "job" "replacement" $job)) }}
{{- if .Values.metrics.secure }}
{{- $_ := set (set $endpoint "scheme" "https") "tlsConfig" (dict "insecureSkipVerify" true) }}
{{- if not $monitor.endpoint.authorization }}{{ $_ = set $endpoint "bearerTokenFile" "/var/run/secrets/kubernetes.io/serviceaccount/token" }}{{ end }}
{{- end }}
{{- range $key, $value := $monitor.endpoint }}{{ $_ := set $endpoint $key $value }}{{ end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $picked | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "rollout-guardian.selectorLabels" . | nindent 6 }}
  endpoints:
    {{- list $endpoint | toYaml | nindent 4 }}
{{- if and .Values.metrics.secure $monitor.prometheusAccount }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-metrics-reader
  labels:
    {{- include "rollout-guardian.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-metrics-reader}
subjects:
  - {kind: ServiceAccount, namespace: {{ dir $monitor.prometheusAccount | quote }}, name: {{ base $monitor.prometheusAccount | quote }}}
{{- end }}
{{- end }}

{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $picked | nindent 2 }}
spec:
  {{- $.Files.Get "monitoring/alerts.yaml" | replace "SCRAPED" (printf "job=%q" $job) | replace "RUNBOOK" .runbookURL | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (dict "name" (print $name "-dashboard")) $metadata (dict "labels" .labels) | toYaml | nindent 2 }}
data:
  {{ $name }}.json: |
    {{- $.Files.Get "monitoring/dashboard.json" | replace "SCRAPED" (printf "job='%s'" $job) | replace "UID" (sha256sum $job | trunc 16) | nindent 4 }}
{{- end }}
{{- end }}
