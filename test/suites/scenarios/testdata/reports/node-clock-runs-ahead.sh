# A node's clock is ahead of the controller's, so its new pod is Ready but has not been so for minReadySeconds.
# report: https://github.com/kubernetes/kubernetes/issues/77203
# target: daemonset/app
# cause: NodeClockAhead Node/*-far
# culprit: (?i)clock
# The script stands in for the kubelet of a second node.
kubectl apply -f - <<EOF
apiVersion: v1
kind: Node
metadata:
  name: "$NS-far"
  labels: {far: "$NS"}
  annotations: {volumes.kubernetes.io/controller-managed-attach-detach: "true"}
spec:
  taints: [{key: far, effect: NoSchedule}]
EOF
beat() {
  kubectl patch "node/$NS-far" --subresource=status -p '{"status":{"allocatable":{"pods":"9"},"capacity":{"pods":"9"},
    "conditions":[{"type":"Ready","status":"True","lastHeartbeatTime":"'"$(date -u +%FT%TZ)"'"}]}}'
}
beat
for _ in $(seq 30); do sleep 10; beat; done >/dev/null 2>&1 &
# started gives the status of a Ready pod to the one that matches a selector, as of a time.
started() {
  until pod=$(kubectl get pods -l "$1" --field-selector="spec.nodeName=$NS-far,status.phase=Pending" -o name) && [ -n "$pod" ]; do sleep 1; done
  at=$(date -u -d "$2" +%FT%TZ)
  kubectl patch "$pod" --subresource=status -p '{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True","lastTransitionTime":"'"$at"'"}],
    "containerStatuses":[{"name":"main","image":"fixtures.invalid/member:1","ready":true,"started":true,"state":{"running":{"startedAt":"'"$at"'"}}}]}}'
}
kubectl apply -f - <<EOF
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: app}
spec:
  minReadySeconds: 3
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 0
      nodeSelector: {far: "$NS"}
      tolerations: [{key: far, operator: Exists}]
      containers:
      - name: main
        image: fixtures.invalid/member:1
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
started app=app now
kubectl rollout status daemonset/app --timeout=3m
kubectl patch daemonset/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","args":["--release=two"]}]}}}}'
started app=app '1 hour'
