# The new pod exits because the old pod, which stays until the new one is ready, holds an exclusive lock.
# report: https://github.com/RADAR-base/radar-helm-charts/pull/23
# target: deployment/app
# cause: HeldByOldPod Pod/app-*
# culprit: (?i)(^|[^a-z-])f?lock(ed|s)?\b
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
      securityContext: {runAsUser: 0}
      volumes: [{name: state, hostPath: {path: "/run/$NS/state", type: DirectoryOrCreate}}]
      containers:
      - name: main
        image: fixtures.invalid/member:1
        args: [--lock-file=/state/owner]
        volumeMounts: [{name: state, mountPath: /state}]
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status deployment/app --timeout=3m
kubectl patch deployment/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","args":["--lock-file=/state/owner","--release=two"]}]}}}}'
