{{- with (.Values.notifications).secretName }}
{{- /* The controller works out the same name. It writes the data, which an upgrade therefore keeps. */ -}}
{{- $ledger := printf "%s-ledger" (regexReplaceAll "[.-]+$" (trunc 200 .) "") }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- set (include "rollout-guardian.metadata" $ | fromYaml) "name" $ledger | toYaml | nindent 2 }}
{{- $rules := list
  (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list .) "verbs" (list "list" "watch"))
  (dict "apiGroups" (list "") "resources" (list "configmaps") "resourceNames" (list $ledger) "verbs" (list "get" "patch"))
  (dict "apiGroups" (list "events.k8s.io") "resources" (list "events") "verbs" (list "create" "patch")) }}
{{- include "rollout-guardian.grant" (list $ (print (include "rollout-guardian.fullname" $) "-notifications") $.Release.Namespace (toYaml $rules)) }}
{{- end }}
