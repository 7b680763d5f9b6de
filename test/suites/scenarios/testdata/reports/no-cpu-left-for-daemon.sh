# Other pods have reserved part of the node's CPU, and what is left is less than the replacement daemon pod requests.
# report: https://github.com/cilium/cilium/issues/6603
# target: daemonset/app
# cause: InsufficientResources Pod/app-*
# culprit: (?i)(insufficient|not enough|too little) cpu|requests? .*\bcpus?\b|cpu request
# The request is raised instead of filling the node, which other cases share.
kubectl apply -f - <<'EOF'
apiVersion: apps/v1
kind: Deployment
metadata: {name: neighbour}
spec:
  replicas: 1
  selector: {matchLabels: {app: neighbour}}
  template:
    metadata: {labels: {app: neighbour}}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
      - name: main
        image: fixtures.invalid/member:1
        resources: {requests: {cpu: 10m}}
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
---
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
        resources: {requests: {cpu: 5m}}
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status deployment/neighbour --timeout=3m
kubectl rollout status daemonset/app --timeout=3m
kubectl patch daemonset/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","resources":{"requests":{"cpu":"2"}}}]}}}}'
