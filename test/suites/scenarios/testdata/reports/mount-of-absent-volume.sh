# The daemon's pods get a mount of a volume that they do not have, so the API server finds each one invalid.
# report: https://github.com/DataDog/helm-charts/issues/986
# target: daemonset/app
# cause: CreationRefused DaemonSet/app
# kubernetes: 1.36
# culprit: Not found.*sockets
# A policy adds the mount, since the API server refuses a template that has it. It needs Kubernetes 1.36.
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
      containers:
      - name: main
        image: fixtures.invalid/member:1
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
EOF
kubectl rollout status daemonset/app --timeout=3m
kubectl apply -f - <<EOF
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: "$NS"}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "$NS"}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{spec: Object.spec{containers: [Object.spec.containers{name: "main",
        volumeMounts: [Object.spec.containers.volumeMounts{name: "sockets", mountPath: "/sockets"}]}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: "$NS"}
spec: {policyName: "$NS"}
EOF
while kubectl run main --image=fixtures.invalid/member:1 --dry-run=server; do sleep 1; done
kubectl patch daemonset/app -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","args":["--release=two"]}]}}}}'
