# The storage behind a member's claim failed while the old pod ran, so the replacement cannot mount it although the template is sound.
# report: https://github.com/minio/directpv/issues/578
# target: statefulset/app
# cause: MountFailed Pod/app-0
# culprit: drive7|data-app-0
# A helper pod's emptyDir stands in for the drive, and deleting that pod for the drive's failure.
# Cleanup: the PersistentVolume outlives the namespace.
kubectl apply -f - <<'EOF'
apiVersion: v1
kind: Pod
metadata: {name: shelf}
spec:
  terminationGracePeriodSeconds: 2
  volumes: [{name: drive7, emptyDir: {}}]
  containers:
  - name: main
    image: fixtures.invalid/member:1
    volumeMounts: [{name: drive7, mountPath: /drive}]
EOF
kubectl wait pod/shelf --for=condition=Ready --timeout=3m
shelf=$(kubectl get pod/shelf -o jsonpath='{.metadata.uid}')
kubectl apply -f - <<EOF
apiVersion: v1
kind: PersistentVolume
metadata: {name: "$NS-drive7"}
spec:
  capacity: {storage: 1Mi}
  accessModes: [ReadWriteOnce]
  storageClassName: ""
  claimRef: {namespace: "$NS", name: data-app-0}
  hostPath: {path: "/var/lib/kubelet/pods/$shelf/volumes/kubernetes.io~empty-dir/drive7", type: Directory}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: app}
spec:
  replicas: 1
  serviceName: app
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1Mi}}}
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
      - name: main
        image: fixtures.invalid/member:1
        volumeMounts: [{name: data, mountPath: /data}]
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status statefulset/app --timeout=3m
kubectl delete pod/shelf --timeout=3m
sleep 3
kubectl patch statefulset/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","args":["--release=two"]}]}}}}'
