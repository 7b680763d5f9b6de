{{- /* Templates, because Helm never upgrades what is in a chart's crds folder. */ -}}
{{- if .Values.crds.enabled }}
{{- range $path, $_ := .Files.Glob "generated/rollout-guardian.io_*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata "labels" (include "rollout-guardian.labels" $ | fromYaml) }}
{{- if $.Values.crds.keep }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
