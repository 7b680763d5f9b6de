# The container's command is wrapped in a shell that the image does not contain.
# report: https://github.com/NatLabRockies/openstudio-server-helm/issues/97
# target: daemonset/app
# cause: StartFailed Pod/app-*
# culprit: /bin/sh
kubectl apply -f - <<'EOF'
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: app}
spec:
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
kubectl rollout status daemonset/app --timeout=3m
kubectl patch daemonset/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","command":["/bin/sh","-c","echo warmed; sleep 86400"]}]}}}}'
