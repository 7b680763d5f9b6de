apiVersion: v1
kind: ServiceAccount
metadata:
  name: rollout-guardian
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rollout-guardian
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rollout-guardian}
subjects:
  - {kind: ServiceAccount, name: rollout-guardian}
---
# For leader election, which still writes core Events, and for the uninstall.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rollout-guardian
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [rollout-guardian], verbs: [get, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [rollout-guardian], verbs: [delete]}
  - {apiGroups: [apps], resources: [deployments], resourceNames: [rollout-guardian], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments/scale], resourceNames: [rollout-guardian], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rollout-guardian
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rollout-guardian}
subjects:
  - {kind: ServiceAccount, name: rollout-guardian}
