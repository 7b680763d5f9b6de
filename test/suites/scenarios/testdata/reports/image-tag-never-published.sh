# The upgrade points at an image tag that was never published.
# report: https://github.com/rwlove/home-ops/pull/13840
# target: deployment/app
# cause: ImagePullFailed Image/fixtures.invalid/member:1.8.0
# culprit: member:1\.8\.0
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
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status deployment/app --timeout=3m
kubectl set image deployment/app main=fixtures.invalid/member:1.8.0
