# The new database login is wrong, and the init container that waits for the database retries for ever without failing.
# report: https://github.com/kyma-project/kyma/issues/14356
# target: deployment/app
# cause: InitContainerRunning Pod/app-*
# culprit: (?i)authentication failed|reporting_rw
# The fixture only logs the refusal and keeps running; there is no database.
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
      initContainers:
      - name: await-db
        image: fixtures.invalid/member:1
        args: [--say=the database answers, --exit=0]
      containers:
      - name: main
        image: fixtures.invalid/member:1
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status deployment/app --timeout=3m
kubectl patch deployment/app -p '{"spec":{"template":{"spec":{"initContainers":[{"name":"await-db","args":["--say=waiting for the database","--say=authentication failed for user reporting_rw, trying again"]}]}}}}'
