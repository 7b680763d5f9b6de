{{/* Short enough for the longest suffix that a template adds. */}}
{{- define "rollout-guardian.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-rollout-guardian" .Release.Name) (contains "rollout-guardian" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 47 | trimSuffix "-" -}}
{{- end -}}

{{- define "rollout-guardian.selectorLabels" -}}
app.kubernetes.io/name: rollout-guardian
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "rollout-guardian.labels" -}}
{{ include "rollout-guardian.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-" }}
{{- end -}}

{{/* The metadata of a namespaced object that bears the release's name. */}}
{{- define "rollout-guardian.metadata" -}}
name: {{ include "rollout-guardian.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "rollout-guardian.labels" . | nindent 2 }}
{{- end -}}

{{- define "rollout-guardian.image" -}}
{{- with .Values.image -}}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* Not empty if fencing is asked for and the cluster can do it. */}}
{{- define "rollout-guardian.fencing" -}}
{{- if and .Values.fencing.enabled (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}true{{ end -}}
{{- end -}}

{{/* The Secret with the certificate for the metrics, if there is one. */}}
{{- define "rollout-guardian.metricsTLSSecret" -}}
{{- if include "rollout-guardian.serviceCA" . }}{{ include "rollout-guardian.fullname" . }}-metrics-tls{{ else }}{{ .Values.metrics.tlsSecretName }}{{ end -}}
{{- end -}}

{{/* Not empty if OpenShift's service CA is to issue that certificate. */}}
{{- define "rollout-guardian.serviceCA" -}}
{{- if and .Values.monitoring.openShift .Values.metrics.enabled .Values.metrics.secure (not .Values.metrics.tlsSecretName) }}true{{ end -}}
{{- end -}}

{{/* What the pods of the Deployment and of the uninstall hook share. */}}
{{- define "rollout-guardian.podSpec" -}}
{{- $spec := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" -}}
{{- include "rollout-guardian.nonEmpty" (set (set $spec "securityContext" .Values.podSecurityContext) "serviceAccountName" (include "rollout-guardian.fullname" .)) -}}
{{- end -}}

{{- define "rollout-guardian.container" -}}
{{- $container := dict "image" (include "rollout-guardian.image" .) "imagePullPolicy" .Values.image.pullPolicy "env" .Values.extraEnv -}}
{{- $_ := set (set $container "securityContext" .Values.securityContext) "resources" (include "rollout-guardian.resources" . | fromYaml) -}}
{{- include "rollout-guardian.nonEmpty" $container -}}
{{- end -}}

{{/* The resources, with the processor request lowered to its limit. Values that set only a small limit would otherwise be invalid. */}}
{{- define "rollout-guardian.resources" -}}
{{- $resources := deepCopy (.Values.resources | default dict) -}}
{{- $request := ($resources.requests).cpu -}}
{{- $limit := ($resources.limits).cpu -}}
{{- if and $request $limit (lt (include "rollout-guardian.cores" $limit | float64) (include "rollout-guardian.cores" $request | float64)) -}}
{{- $_ := set $resources.requests "cpu" $limit -}}
{{- end -}}
{{- toYaml $resources -}}
{{- end -}}

{{/* A quantity such as 50m or 2, in a form that float64 reads. */}}
{{- define "rollout-guardian.cores" -}}
{{- toString . | replace "m" "e-3" -}}
{{- end -}}

{{- define "rollout-guardian.nonEmpty" -}}
{{- $kept := dict -}}
{{- range $key, $value := . }}{{ if $value }}{{ $_ := set $kept $key $value }}{{ end }}{{ end -}}
{{- toYaml $kept -}}
{{- end -}}
