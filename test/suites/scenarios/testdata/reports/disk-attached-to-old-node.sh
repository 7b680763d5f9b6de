# The new pod lands on another node, and the disk stays attached to that of the old pod.
# report: https://github.com/bitnami/charts/issues/9595
# target: deployment/app
# cause: HeldByOldPod Pod/app-*
# culprit: \[HeldResource\].*files
# The script stands in for the kubelet of a second node, and for the CSI driver.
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
apiVersion: v1
kind: PersistentVolume
metadata: {name: "$NS"}
spec:
  capacity: {storage: 1Mi}
  accessModes: [ReadWriteOnce]
  storageClassName: ""
  claimRef: {namespace: "$NS", name: files}
  csi: {driver: disks.invalid, volumeHandle: "$NS"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: files}
spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1Mi}}}
EOF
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
      nodeSelector: {far: "$NS"}
      tolerations: [{key: far, operator: Exists}]
      volumes: [{name: files, persistentVolumeClaim: {claimName: files}}]
      containers:
      - name: main
        image: fixtures.invalid/member:1
        volumeMounts: [{name: files, mountPath: /files}]
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
until attachment=$(kubectl get volumeattachments | awk -v pv="$NS" '$3 == pv {print $1}') && [ -n "$attachment" ]; do sleep 1; done
kubectl patch "volumeattachment/$attachment" --subresource=status -p '{"status":{"attached":true}}'
started app=app now
kubectl rollout status deployment/app --timeout=3m
kubectl patch deployment/app -p '{"spec":{"template":{"spec":{"nodeSelector":null,"tolerations":null}}}}'
