# A delivery tool holds new pods back from the scheduler until its checks pass, and one of those does not exist.
# report: https://github.com/keptn/lifecycle-toolkit/issues/2161
# target: deployment/app
# cause: SchedulingGated Pod/app-*
# culprit: delivery.invalid/checks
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
kubectl patch deployment/app -p '{"spec":{"template":{"spec":{"schedulingGates":[{"name":"delivery.invalid/checks"}]}}}}'
