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

{{- define "rollout-guardian.config" -}}
{{- $config := dict "defaults" (.Values.defaults | default dict) "profiles" (.Values.profiles | default dict) "limits" .Values.limits -}}
{{- if .Values.rbac.readOnly }}{{ $_ := set $config "readOnly" true }}{{ end -}}
{{- with .Values.watchNamespaces }}{{ $_ := set $config "watchNamespaces" . }}{{ end -}}
{{- if include "rollout-guardian.fencing" . }}{{ $_ := set $config "fencing" .Values.fencing }}{{ end -}}
{{- if .Values.helmReleases.enabled }}{{ $_ := set $config "helmReleases" .Values.helmReleases }}{{ end -}}
{{- if (.Values.podLogs).enabled }}{{ $_ := set $config "podLogs" .Values.podLogs }}{{ end -}}
{{- if (.Values.optIn).daemonSets }}{{ $_ := set $config "optIn" .Values.optIn }}{{ end -}}
{{- if (.Values.notifications).secretName }}{{ $_ := set $config "notifications" .Values.notifications }}{{ end -}}
{{- toYaml $config -}}
{{- end -}}

{{/* What the pods of the Deployment and of the uninstall hook share. */}}
{{- define "rollout-guardian.podSpec" -}}
{{- $spec := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" -}}
{{- include "rollout-guardian.nonEmpty" (set (set $spec "securityContext" .Values.podSecurityContext) "serviceAccountName" (include "rollout-guardian.fullname" .)) -}}
{{- end -}}

{{- define "rollout-guardian.container" -}}
{{- $container := dict "image" (include "rollout-guardian.image" .) "imagePullPolicy" .Values.image.pullPolicy "env" .Values.extraEnv -}}
{{- include "rollout-guardian.nonEmpty" (merge $container (pick .Values "resources" "securityContext")) -}}
{{- end -}}

{{- define "rollout-guardian.nonEmpty" -}}
{{- $kept := dict -}}
{{- range $key, $value := . }}{{ if $value }}{{ $_ := set $kept $key $value }}{{ end }}{{ end -}}
{{- toYaml $kept -}}
{{- end -}}
