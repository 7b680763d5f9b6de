# The namespace's quota has no room for the extra pod, so the new ReplicaSet cannot create it.
# report: https://github.com/argoproj/argo-cd/issues/16720
# target: deployment/app
# cause: HeldByOldPod Pod/app-*
# culprit: (?i)team-allowance|exceeded quota|resource\s?quota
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
        resources: {requests: {memory: 16Mi}}
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status deployment/app --timeout=3m
kubectl apply -f - <<'EOF'
apiVersion: v1
kind: ResourceQuota
metadata: {name: team-allowance}
spec:
  hard: {pods: "10", requests.memory: 24Mi}
EOF
kubectl wait resourcequota/team-allowance --for=jsonpath='{.status.used.pods}'=1 --timeout=3m
kubectl patch deployment/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","args":["--release=two"]}]}}}}'
