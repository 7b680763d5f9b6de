apiVersion: v1
kind: ConfigMap
metadata: {name: queue}
data: {mode: godo}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: queue}
spec:
  serviceName: queue
  selector: {matchLabels: {app: queue}}
  template:
    metadata: {labels: {app: queue}}
    spec:
      volumes: [{name: shared, emptyDir: {}}]
      initContainers:
        - name: copy
          image: fixtures.invalid/member:1
          args: [--keep=MODE, --exit=0]
          env: [{name: MODE, valueFrom: {configMapKeyRef: {name: queue, key: mode}}}]
          volumeMounts: [{name: shared, mountPath: /shared}]
      containers:
        - name: queue
          image: fixtures.invalid/member:1
          args: [--need=MODE]
          volumeMounts: [{name: shared, mountPath: /shared}]
          readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 1}
