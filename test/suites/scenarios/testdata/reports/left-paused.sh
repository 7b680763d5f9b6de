# Somebody left the Deployment paused, so the new template is never rolled out.
# report: https://github.com/spinnaker/spinnaker/issues/5101
# target: deployment/app
# culprit: (?i)(^|[^a-z-])(paused)
kubectl apply -f - <<'EOF'
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  replicas: 2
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
kubectl rollout status deployment/app --timeout=3m
kubectl rollout pause deployment/app
kubectl patch deployment/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","args":["--release=two"]}]}}}}'
