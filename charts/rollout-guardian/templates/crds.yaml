{{- /* Templates, because Helm never upgrades what is in a chart's crds folder. */ -}}
{{- if .Values.crds.enabled }}
{{- range $plural := compact (list "rolloutguards" (ternary "" "rolloutfences" (empty (include "rollout-guardian.fencing" .)))) }}
{{- $crd := printf "generated/rollout-guardian.io_%s.yaml" $plural | $.Files.Get | fromYaml }}
{{- $_ := set $crd.metadata "labels" (include "rollout-guardian.labels" $ | fromYaml) }}
{{- /* Fences are rebuilt from the guards, and must not outlast an uninstall. */ -}}
{{- if and $.Values.crds.keep (eq $plural "rolloutguards") }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- end }}
{{- /* With this the controller lists only one workload's guards. Older clusters refuse or drop the field. */ -}}
{{- if and (eq $plural "rolloutguards") (semverCompare ">=1.31.0-0" $.Capabilities.KubeVersion.Version) }}
{{- range $crd.spec.versions }}{{ $_ := set . "selectableFields" (list (dict "jsonPath" ".spec.targetRef.name")) }}{{ end }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
