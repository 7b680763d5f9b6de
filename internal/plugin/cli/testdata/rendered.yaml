---
# Source: shop/templates/empty.yaml
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: "Not:A/Workload"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  updateStrategy: {type: RollingUpdate}
  template:
    metadata:
      labels: {app: db}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: db}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: db}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: uploads}
spec:
  accessModes: [ReadWriteOnce]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      hostNetwork: yes
      volumes: [{name: uploads, persistentVolumeClaim: {claimName: uploads}}]
      containers:
        - name: web
          ports: [{containerPort: 443}]
          env: [{name: OPERATOR_NAME}, {name: POD_NAME}]
          readinessProbe: {tcpSocket: {port: 443}}
---
# The same, with a strategy that frees them all.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web-without-surge}
spec:
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    spec:
      volumes: [{name: uploads, persistentVolumeClaim: {claimName: uploads}}]
      containers: [{name: web, ports: [{containerPort: 443, hostPort: 443}]}]
