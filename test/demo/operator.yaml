# An operator on operator-lib's leader.Become, which serves its probes only once it leads.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: operator
spec:
  selector:
    matchLabels: {app: operator}
  template:
    metadata:
      labels: {app: operator}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
        - name: operator
          image: fixtures.invalid/operator:1
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          readinessProbe:
            httpGet: {path: /ready, port: 8080}
            periodSeconds: 1
          livenessProbe:
            httpGet: {path: /live, port: 8080}
            periodSeconds: 1
            failureThreshold: 5
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: operator
rules:
  - {apiGroups: [""], resources: [pods, configmaps], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator}
subjects:
  - {kind: ServiceAccount, name: default}
