# The template carries a readiness gate meant for another kind of workload, and no controller sets it on these pods.
# report: https://github.com/openkruise/kruise/issues/114
# target: deployment/app
# cause: ReadinessGate Pod/app-*
# culprit: (?i)swap-finished|readiness\s?gate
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
kubectl patch deployment/app -p '{"spec":{"template":{"spec":{"readinessGates":[{"conditionType":"example.com/swap-finished"}]}}}}'
