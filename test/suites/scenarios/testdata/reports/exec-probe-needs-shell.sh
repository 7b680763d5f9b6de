# The readiness probe runs through a shell, and the image has none.
# report: https://github.com/prometheus-community/helm-charts/issues/6957
# target: statefulset/app
# cause: ReadinessProbeFailed Pod/app-1
# culprit: (?i)executable file not found|"sh\\?"|no shell
kubectl apply -f - <<'EOF'
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: app}
spec:
  replicas: 2
  serviceName: app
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
kubectl rollout status statefulset/app --timeout=3m
kubectl patch statefulset/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","readinessProbe":{"httpGet":null,"exec":{"command":["sh","-c","wget -q --spider http://127.0.0.1:8080/ready"]}}}]}}}}'
