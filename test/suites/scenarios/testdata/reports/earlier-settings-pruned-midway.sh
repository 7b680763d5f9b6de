# The upgrade removes the previous ConfigMap at once, so a member that restarts before its turn comes back on the old revision, cannot mount it, and holds up the rest.
# report: https://github.com/pingcap/tidb-operator/issues/2202
# target: statefulset/app
# cause: MissingConfigMap ConfigMap/peer-conf-4f1a9c
# culprit: peer-conf-4f1a9c
# The script steps the partition down, as the report's operator does.
kubectl apply -f - <<'EOF'
apiVersion: v1
kind: ConfigMap
metadata: {name: peer-conf-4f1a9c}
data: {peer.conf: one}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: app}
spec:
  replicas: 3
  serviceName: app
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 2
      volumes: [{name: conf, configMap: {name: peer-conf-4f1a9c}}]
      containers:
      - name: main
        image: fixtures.invalid/member:1
        volumeMounts: [{name: conf, mountPath: /conf}]
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status statefulset/app --timeout=3m
kubectl apply -f - <<'EOF'
apiVersion: v1
kind: ConfigMap
metadata: {name: peer-conf-b72e05}
data: {peer.conf: two}
EOF
kubectl patch statefulset/app -p '{"spec":{"updateStrategy":{"rollingUpdate":{"partition":2}},"template":{"spec":{"volumes":[{"name":"conf","configMap":{"name":"peer-conf-b72e05"}}]}}}}'
kubectl delete configmap/peer-conf-4f1a9c
kubectl rollout status statefulset/app --timeout=3m
kubectl delete pod/app-0 --timeout=3m
kubectl patch statefulset/app -p '{"spec":{"updateStrategy":{"rollingUpdate":{"partition":1}}}}'
