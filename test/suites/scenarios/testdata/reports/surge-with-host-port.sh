# The update starts the new pod before stopping the old one, but both need the same host port.
# report: https://github.com/kubernetes/kubernetes/issues/106417
# target: daemonset/app
# cause: HeldByOldPod Pod/app-*
# culprit: (?i)24617|host\s?port|free ports
kubectl apply -f - <<'EOF'
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: app}
spec:
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
      - name: main
        image: fixtures.invalid/member:1
        ports: [{containerPort: 8080, hostPort: 24617}]
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status daemonset/app --timeout=3m
kubectl patch daemonset/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","args":["--release=two"]}]}}}}'
