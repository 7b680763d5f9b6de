# The controller was upgraded without its CustomResourceDefinition, so it runs but never gets ready while it waits for an API version that is not served.
# report: https://github.com/GoogleCloudPlatform/k8s-aibom/pull/44
# target: deployment/app
# cause: ReadinessProbeFailed Pod/app-*
# culprit: InventoryPolicy|no matches for kind|\bCRD\b|CustomResourceDefinition
# The fixture only logs the error and stays unready; it does not ask the API server.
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
kubectl patch deployment/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","args":["--say=starting the watches","--say=error: cannot start a watch, will retry: no matches for kind \"InventoryPolicy\" in version \"example.com/v2\"","--unready"]}]}}}}'
