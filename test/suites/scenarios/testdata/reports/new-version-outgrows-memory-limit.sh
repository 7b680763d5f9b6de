# The new version needs more memory than the unchanged limit allows and is killed at every start.
# report: https://github.com/instana/instana-agent-operator/issues/170
# target: deployment/app
# cause: OutOfMemory Pod/app-*
# culprit: (?i)OOM-?\s?kill|out of memory|48Mi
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
        args: [--allocate=8]
        resources: {requests: {memory: 8Mi}, limits: {memory: 48Mi}}
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status deployment/app --timeout=3m
kubectl patch deployment/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","args":["--allocate=120"]}]}}}}'
