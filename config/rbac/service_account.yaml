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
# For leader election, which still writes core Events.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rollout-guardian
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [rollout-guardian], verbs: [get, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [rollout-guardian], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rollout-guardian
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rollout-guardian}
subjects:
  - {kind: ServiceAccount, name: rollout-guardian}
