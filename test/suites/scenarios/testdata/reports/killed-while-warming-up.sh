# The liveness probe was tightened so much that it kills the slow-starting server before it can answer.
# report: https://github.com/helm/helm/issues/5939
# target: deployment/app
# cause: LivenessProbeFailed Pod/app-*
# culprit: (?i)liveness
kubectl apply -f - <<'EOF'
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  replicas: 1
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
      - name: main
        image: fixtures.invalid/member:1
        args: [--ready-after=25s]
        livenessProbe: {httpGet: {path: /ready, port: 8080}, initialDelaySeconds: 90, periodSeconds: 2, failureThreshold: 3}
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status deployment/app --timeout=3m
kubectl patch deployment/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","livenessProbe":{"initialDelaySeconds":3,"failureThreshold":1}}]}}}}'
