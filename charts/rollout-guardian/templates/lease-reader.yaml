{{- /* The Lease shows only which replica leads, and when it last renewed. */ -}}
{{- if .Values.rbac.publicLease }}
{{- $name := include "rollout-guardian.fullname" . }}
{{- $metadata := set (include "rollout-guardian.metadata" . | fromYaml) "name" (print $name "-lease-reader") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $metadata.name }}}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- end }}
