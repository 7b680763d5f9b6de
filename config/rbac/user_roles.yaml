apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rollout-guardian-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [rollout-guardian.io], resources: [rolloutguards], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rollout-guardian-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [rollout-guardian.io], resources: [rolloutguards], verbs: [get, list, watch, create, update, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rollout-guardian-metrics-reader
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
# Lets kubectl guard tell anybody when the guardian is not running.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rollout-guardian-lease-reader
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [rollout-guardian], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rollout-guardian-lease-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rollout-guardian-lease-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
