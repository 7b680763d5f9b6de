# A member's agent is not Ready while it waits for a step of the upgrade that never comes, which only its log says.
# report: https://github.com/mongodb/mongodb-kubernetes-operator/issues/421
# target: statefulset/app
# cause: ReadinessProbeFailed Pod/app-1
# culprit: (?s)agent.*WaitCanUpdate
kubectl apply -f - <<EOF
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: app}
spec:
  serviceName: app
  replicas: 2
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
kubectl rollout status statefulset/app --timeout=3m
kubectl patch statefulset/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"agent","image":"fixtures.invalid/member:1",
  "args":["--port=8081","--unready","--say=[info] plan has 2 moves","--say=[info] running step WaitCanUpdate of move ChangeVersion"],
  "readinessProbe":{"httpGet":{"path":"/ready","port":8081},"periodSeconds":2}}]}}}}'
