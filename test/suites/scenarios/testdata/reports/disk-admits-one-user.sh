# The new pod needs a volume that only one pod may use, and the old pod keeps it until the new one is ready.
# report: https://github.com/kubevirt/project-infra/pull/1611
# target: deployment/app
# cause: HeldByOldPod Pod/app-*
# culprit: ReadWriteOnce|\bRWOP?\b|mirror-cache
# ReadWriteOncePod stands in for the report's exclusive attachment, which takes a driver and a second node.
# Cleanup: the PersistentVolume outlives the namespace.
kubectl apply -f - <<EOF
apiVersion: v1
kind: PersistentVolume
metadata: {name: "$NS-store"}
spec:
  capacity: {storage: 1Mi}
  accessModes: [ReadWriteOncePod]
  storageClassName: ""
  claimRef: {namespace: "$NS", name: mirror-cache}
  hostPath: {path: "/run/$NS/store", type: DirectoryOrCreate}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: mirror-cache}
spec:
  accessModes: [ReadWriteOncePod]
  storageClassName: ""
  volumeName: "$NS-store"
  resources: {requests: {storage: 1Mi}}
EOF
kubectl wait pvc/mirror-cache --for=jsonpath='{.status.phase}'=Bound --timeout=3m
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
      volumes: [{name: data, persistentVolumeClaim: {claimName: mirror-cache}}]
      containers:
      - name: main
        image: fixtures.invalid/member:1
        volumeMounts: [{name: data, mountPath: /data}]
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status deployment/app --timeout=3m
kubectl patch deployment/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","args":["--release=two"]}]}}}}'
