# A partition left in the update strategy keeps the lowest pod on the old revision after all the others are updated.
# report: https://github.com/kubernetes/kubernetes/issues/70442
# target: statefulset/app
# culprit: (?i)partition
kubectl apply -f - <<'EOF'
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: app}
spec:
  replicas: 3
  serviceName: app
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
      - name: main
        image: fixtures.invalid/member:1
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl wait statefulset/app --for=jsonpath='{.status.readyReplicas}'=3 --timeout=3m
kubectl patch statefulset/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","args":["--release=two"]}]}}}}'
kubectl wait statefulset/app --for=jsonpath='{.status.observedGeneration}'=2 --timeout=3m
kubectl wait statefulset/app --for=jsonpath='{.status.updatedReplicas}'=2 --timeout=3m
kubectl wait statefulset/app --for=jsonpath='{.status.readyReplicas}'=3 --timeout=3m
