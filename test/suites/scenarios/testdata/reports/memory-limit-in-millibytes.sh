# The memory limit was written with a small m, which makes it less than one byte, so the pod cannot be set up.
# report: https://github.com/stackrox/kube-linter/issues/189
# target: deployment/app
# cause: OutOfMemory Pod/app-*
# culprit: \b300m\b|(?i: milli-?bytes?|memory limit.*too (low|small))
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
kubectl patch deployment/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","resources":{"limits":{"memory":"300m"}}}]}}}}'
