# All members were restarted at once. The first cannot be Ready without the others, which wait for it.
# report: https://github.com/zalando/postgres-operator/issues/2003
# target: statefulset/app
# cause: WaitingForPeers StatefulSet/app
# culprit: OrderedReady
kubectl create role members --verb=list --resource=pods
kubectl create rolebinding members --role=members --serviceaccount="$NS:default"
kubectl apply -f - <<EOF
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: app}
spec:
  serviceName: app
  replicas: 3
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
      - name: main
        image: fixtures.invalid/member:1
        env: [{name: POD_NAMESPACE, value: "$NS"}]
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status statefulset/app --timeout=3m
kubectl patch statefulset/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","args":["--quorum=2"]}]}}}}'
kubectl rollout status statefulset/app --timeout=3m
kubectl delete pods -l app=app --timeout=3m
