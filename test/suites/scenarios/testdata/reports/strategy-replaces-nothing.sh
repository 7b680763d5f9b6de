# The set's update strategy is OnDelete, so the changed template reaches no pod until somebody deletes one.
# report: https://github.com/helm/helm/issues/3359
# target: statefulset/app
# culprit: OnDelete
kubectl apply -f - <<'EOF'
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: app}
spec:
  replicas: 2
  serviceName: app
  updateStrategy: {type: OnDelete}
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
kubectl wait statefulset/app --for=jsonpath='{.status.readyReplicas}'=2 --timeout=3m
kubectl patch statefulset/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","args":["--release=two"]}]}}}}'
