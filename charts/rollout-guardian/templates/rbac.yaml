{{- $name := include "rollout-guardian.fullname" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "rollout-guardian.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "rollout-guardian.labels" . | nindent 4 }}
rules:
  {{- include "rollout-guardian.rules" (list . "rollout-guardian") | nindent 2 }}
  {{- if include "rollout-guardian.fencing" . }}
  {{- include "rollout-guardian.rules" (list . "with-fencing") | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "rollout-guardian.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
# For leader election, which still writes core Events.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "rollout-guardian.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "rollout-guardian.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
