# The new template mounts a host directory that does not exist on this node and cannot be created there.
# report: https://github.com/keiretsu-labs/kubernetes-manifests/issues/2731
# target: daemonset/app
# cause: StartFailed Pod/app-*
# culprit: vendor/tools
# A plain file stands in for the read-only parent directory of the report.
kubectl apply -f - <<EOF
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 2
      volumes:
      - {name: base, hostPath: {path: "/run/$NS", type: DirectoryOrCreate}}
      - {name: marker, hostPath: {path: "/run/$NS/vendor", type: FileOrCreate}}
      containers:
      - name: main
        image: fixtures.invalid/member:1
        volumeMounts: [{name: base, mountPath: /base}, {name: marker, mountPath: /marker}]
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status daemonset/app --timeout=3m
kubectl patch daemonset/app -p '{"spec":{"template":{"spec":{"volumes":[{"name":"extra","hostPath":{"path":"/run/'"$NS"'/vendor/tools"}}],"containers":[{"name":"main","volumeMounts":[{"name":"extra","mountPath":"/extra"}]}]}}}}'
