# The kubelet rejects the new daemon pod, and the controller replaces it again and again.
# report: https://github.com/kubernetes/kubernetes/pull/78170
# target: daemonset/app
# cause: KubeletRejected Node/node-1
# culprit: (?i)OS (field|does)|OSNotSupported
# The report does not say why the kubelet rejects it. Here the pod names another operating system.
kubectl apply -f - <<EOF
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
kubectl patch daemonset/app -p '{"spec":{"template":{"spec":{"os":{"name":"windows"}}}}}'
