# A proxy's postStart hook waits for the proxy to be ready, which it never is, so the pod stays in ContainerCreating.
# report: https://github.com/linkerd/linkerd2/issues/9310
# target: deployment/app
# cause: StartFailed Pod/app-*
# culprit: (?i)postStart
kubectl apply -f - <<EOF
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
kubectl patch deployment/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"proxy","image":"fixtures.invalid/member:1","args":["--port=8081","--unready"],
  "lifecycle":{"postStart":{"sleep":{"seconds":600}}}},{"name":"main"}],"terminationGracePeriodSeconds":600}}}}'
