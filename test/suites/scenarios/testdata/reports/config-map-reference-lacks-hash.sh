# The generated ConfigMap has a hash in its name, but the new template mounts it under the bare name, which does not exist.
# report: https://github.com/argoproj/argo-cd/issues/27789
# target: deployment/app
# cause: MissingConfigMap ConfigMap/site-settings
# culprit: site-settings([^-]|$)
kubectl apply -f - <<'EOF'
apiVersion: v1
kind: ConfigMap
metadata: {name: site-settings-7c2f9bk4md}
data: {site.conf: one}
---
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
      volumes: [{name: conf, configMap: {name: site-settings-7c2f9bk4md}}]
      containers:
      - name: main
        image: fixtures.invalid/member:1
        volumeMounts: [{name: conf, mountPath: /conf}]
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status deployment/app --timeout=3m
kubectl apply -f - <<'EOF'
apiVersion: v1
kind: ConfigMap
metadata: {name: site-settings-g58h6tt2bf}
data: {site.conf: two}
EOF
kubectl patch deployment/app -p '{"spec":{"template":{"spec":{"volumes":[{"name":"conf","configMap":{"name":"site-settings"}}]}}}}'
