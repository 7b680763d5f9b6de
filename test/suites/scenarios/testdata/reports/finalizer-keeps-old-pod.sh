# A queueing controller's finalizer is never taken off the stopped pod, so its name is not freed for the replacement.
# report: https://github.com/kubernetes-sigs/kueue/issues/3690
# target: statefulset/app
# cause: Finalizer Pod/app-1
# culprit: (?i)example\.com/queued|finalizer([^-]|$)
# Cleanup: the finalizer must be taken off both pods before the namespace can go.
kubectl apply -f - <<'EOF'
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: app}
spec:
  replicas: 2
  serviceName: app
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}, finalizers: [example.com/queued]}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
      - name: main
        image: fixtures.invalid/member:1
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status statefulset/app --timeout=3m
kubectl patch statefulset/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","args":["--release=two"]}]}}}}'
