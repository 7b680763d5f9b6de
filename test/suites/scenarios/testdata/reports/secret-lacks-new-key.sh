# The new version reads a key that the Secret kept from the earlier version does not have.
# report: https://github.com/epinio/epinio/issues/2085
# target: deployment/app
# cause: MissingKey Secret/login
# culprit: portalToken
kubectl apply -f - <<'EOF'
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {issuer: example}
---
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
        env: [{name: ISSUER, valueFrom: {secretKeyRef: {name: login, key: issuer}}}]
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status deployment/app --timeout=3m
kubectl patch deployment/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","env":[{"name":"TOKEN","valueFrom":{"secretKeyRef":{"name":"login","key":"portalToken"}}}]}]}}}}'
