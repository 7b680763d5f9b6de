# The set was made again with other labels, and a pod left from before, which it cannot adopt, occupies the name of its first pod.
# report: https://github.com/kubernetes/kubernetes/issues/46901
# target: statefulset/app
# cause: NameTaken Pod/app-0
# culprit: (?i)already exists|orphan([^-]|$)|adopt|not (owned|controlled)|no owner|(not|n.t) match\w* .*(selector|label)
kubectl apply -f - <<'EOF'
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: app}
spec:
  replicas: 1
  serviceName: app
  selector: {matchLabels: {app: app, role: primary}}
  template:
    metadata: {labels: {app: app, role: primary}}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
      - name: main
        image: fixtures.invalid/member:1
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status statefulset/app --timeout=3m
kubectl delete statefulset/app --cascade=orphan
kubectl apply -f - <<'EOF'
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: app}
spec:
  replicas: 2
  serviceName: app
  selector: {matchLabels: {app: app, role: member}}
  template:
    metadata: {labels: {app: app, role: member}}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
      - name: main
        image: fixtures.invalid/member:1
        args: [--release=two]
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
