# The template has been corrected, but the controller waits for the pod of the bad revision to be ready and never replaces it.
# report: https://github.com/kubernetes/kubernetes/issues/60164
# target: statefulset/app
# cause: ContainerCrashed Pod/app-1
# culprit: (?i)delet\w+ (the |that |this )?(\w+ )?(pod|app-1)|(older|earlier|previous|superseded|abandoned|outdated|stale|bad|broken) (revision|template)
kubectl apply -f - <<'EOF'
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: app}
spec:
  replicas: 2
  serviceName: app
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
kubectl patch statefulset/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","args":["--say=fatal: cannot parse settings","--exit=1"]}]}}}}'
i=0
until kubectl get pod app-1 -o jsonpath='{.spec.containers[0].args} {.status.containerStatuses[0].restartCount}' 2>/dev/null | grep -q 'exit=1.* [1-9]'; do
  i=$((i + 1)); [ "$i" -lt 150 ]; sleep 1
done
kubectl patch statefulset/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","args":["--release=three"]}]}}}}'
