# A new init container fails until the database is migrated, and the migration is only run after the rollout succeeds.
# report: https://github.com/DefectDojo/django-DefectDojo/issues/10727
# target: deployment/app
# cause: ContainerCrashed Pod/app-*
# culprit: (?i)(^|[^a-z-])migrat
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
kubectl patch deployment/app -p '{"spec":{"template":{"spec":{"initContainers":[{"name":"precheck","image":"fixtures.invalid/member:1","args":["--say=connected to the database","--say=schema is at 41, this release needs 42: migration has not been run","--exit=1","--after=8s"]}]}}}}'
