{{- $name := include "rollout-guardian.fullname" . }}
{{- $monitor := .Values.monitoring.serviceMonitor }}
{{- $metadata := include "rollout-guardian.metadata" . | fromYaml }}
{{- $picked := merge (deepCopy $metadata) (dict "labels" .Values.monitoring.labels) }}
{{- $job := printf "%s/%s" .Release.Namespace $name }}
{{- $openShift := .Values.monitoring.openShift }}
{{- if and (not .Values.metrics.enabled) (or $monitor.enabled .Values.monitoring.prometheusRule.enabled .Values.monitoring.dashboard.enabled) }}
{{- fail "the values under monitoring need metrics.enabled; turn that on, or them off" }}
{{- end }}

{{- if $monitor.enabled }}
{{- /* Without honorLabels, which OpenShift overrides, Prometheus moves the workload's namespace to exported_namespace. */ -}}
{{- $endpoint := dict "port" "metrics" "honorLabels" (not $openShift) "relabelings" (list (dict "action" "replace" "targetLabel" "job" "replacement" $job)) }}
{{- $readers := compact (list $monitor.prometheusAccount) }}
{{- if .Values.metrics.secure }}
{{- $_ := set (set $endpoint "scheme" "https") "tlsConfig" (dict "insecureSkipVerify" true) }}
{{- if include "rollout-guardian.serviceCA" . }}
{{- $authority := dict "configMap" (dict "name" "openshift-service-ca.crt" "key" "service-ca.crt") }}
{{- $_ = set $endpoint "tlsConfig" (dict "ca" $authority "serverName" (printf "%s-metrics.%s.svc" $name .Release.Namespace)) }}
{{- end }}
{{- if and $openShift (not $monitor.endpoint.authorization) }}
{{- /* OpenShift refuses a ServiceMonitor that names a file, so the token comes from a Secret. */ -}}
{{- $scraper := set (deepCopy $metadata) "name" (print $name "-scraper") }}
{{- $_ = set $endpoint "authorization" (dict "credentials" (dict "name" $scraper.name "key" "token")) }}
{{- $readers = append $readers (printf "%s/%s" .Release.Namespace $scraper.name) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $scraper | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  {{- toYaml $scraper | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: {{ $scraper.name }}
type: kubernetes.io/service-account-token
{{- else if not $monitor.endpoint.authorization }}
{{- $_ = set $endpoint "bearerTokenFile" "/var/run/secrets/kubernetes.io/serviceaccount/token" }}
{{- end }}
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
{{- if and .Values.metrics.secure $readers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-metrics-reader
  labels:
    {{- include "rollout-guardian.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-metrics-reader}
subjects:
  {{- range $readers }}
  - {kind: ServiceAccount, namespace: {{ dir . | quote }}, name: {{ base . | quote }}}
  {{- end }}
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
  {{- $alerts := $.Files.Get "monitoring/alerts.yaml" | fromYaml | toRawJson }}
  {{- if $openShift }}{{ $alerts = include "rollout-guardian.withExportedNamespace" $alerts }}{{ end }}
  {{- $alerts | replace "SCRAPED" (printf `job=\"%s\"` $job) | replace "RUNBOOK" .runbookURL | mustFromJson | toYaml | nindent 2 }}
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
    {{- $dashboard := $.Files.Get "monitoring/dashboard.json" }}
    {{- if $openShift }}{{ $dashboard = include "rollout-guardian.withExportedNamespace" $dashboard }}{{ end }}
    {{- $dashboard | replace "SCRAPED" (printf "job='%s'" $job) | replace "UID" (sha256sum $job | trunc 16) | nindent 4 }}
{{- end }}
{{- end }}

{{- /*
Rewrites alerts or a dashboard, given as JSON, to use the label exported_namespace in place of namespace: in queries and
legends, in an alert's texts, and where a table names its columns. Prose and Grafana's variable $namespace stay.
*/ -}}
{{- define "rollout-guardian.withExportedNamespace" -}}
{{- $json := . -}}
{{- range regexFindAll `"(expr|query|definition|legendFormat)":\s*"(\\.|[^"\\])*"` . -1 -}}
{{- $json = replace . (regexReplaceAll `([^$\w{]|[^$]\{|\\n)namespace\b` . "${1}exported_namespace") $json -}}
{{- end -}}
{{- regexReplaceAll `\$labels\.namespace\b` $json "$$labels.exported_namespace" | replace `"namespace":` `"exported_namespace":` -}}
{{- end -}}
