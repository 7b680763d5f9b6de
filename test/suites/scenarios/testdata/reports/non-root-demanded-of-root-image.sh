# The pod now demands a non-root user while it runs as root. The fixture's image does not, so runAsUser stands in for that.
# report: https://github.com/ionfury/homelab/pull/1019
# target: deployment/app
# cause: RunsAsRoot Pod/app-*
# culprit: (?i)(^|[^a-z-])(runAsNonRoot|non-root)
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
      securityContext: {runAsUser: 0}
      containers:
      - name: main
        image: fixtures.invalid/member:1
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status deployment/app --timeout=3m
kubectl patch deployment/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","securityContext":{"runAsNonRoot":true}}]}}}}'
