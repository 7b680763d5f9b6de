{{- $name := include "rollout-guardian.fullname" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels:
    {{- include "rollout-guardian.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
  - {apiGroups: [rollout-guardian.io], resources: [rolloutguards], verbs: [get, list, watch]}
---
# The built-in edit role can already delete pods and change workloads, so this gives it no new power.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels:
    {{- include "rollout-guardian.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- end }}
rules:
  - {apiGroups: [rollout-guardian.io], resources: [rolloutguards], verbs: [get, list, watch, create, update, patch, delete]}
