# One workload as kubectl get prints it, without managed fields.
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: NAME, namespace: shop, uid: NAME-deployment, resourceVersion: "1", generation: 1, creationTimestamp: &born "2026-03-01T10:00:00Z",
    labels: &labels {app.kubernetes.io/name: NAME, app.kubernetes.io/instance: shop}}
  spec:
    replicas: 1
    selector: &selector {matchLabels: *labels}
    strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}
    template: &template
      metadata: {labels: *labels}
      spec: &spec
        dnsPolicy: ClusterFirst
        restartPolicy: Always
        schedulerName: default-scheduler
        terminationGracePeriodSeconds: 30
        volumes: [{name: settings, configMap: {name: NAME, defaultMode: 420}}]
        containers:
          - name: app
            image: registry.example.com/shop/NAME:1.0.0
            imagePullPolicy: IfNotPresent
            args: [--listen=:8080, --settings=/etc/app/settings.yaml]
            env: [{name: LOG_LEVEL, value: info}, {name: POD_IP, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}}]
            ports: [{name: http, containerPort: 8080, protocol: TCP}]
            readinessProbe: {httpGet: {path: /ready, port: http, scheme: HTTP}, periodSeconds: 10, failureThreshold: 3, timeoutSeconds: 1}
            resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 128Mi}}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            volumeMounts: [{name: settings, mountPath: /etc/app}]
  status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: NAME-5d4f8, namespace: shop, uid: NAME-set, resourceVersion: "1", creationTimestamp: *born, labels: *labels,
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: NAME, uid: NAME-deployment, controller: true}]}
  spec: {replicas: 1, selector: *selector, template: *template}
  status: {replicas: 1}
- apiVersion: v1
  kind: Pod
  metadata: {name: NAME-5d4f8-x7k2p, namespace: shop, uid: NAME-pod, resourceVersion: "1", creationTimestamp: *born, labels: *labels,
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: NAME-5d4f8, uid: NAME-set, controller: true}]}
  spec: {<<: *spec, nodeName: node-1}
  status:
    phase: Running
    startTime: *born
    conditions: [{type: PodScheduled, status: "True", lastTransitionTime: *born}, {type: Ready, status: READY, lastTransitionTime: *born}]
    containerStatuses: [{name: app, image: "registry.example.com/shop/NAME:1.0.0", restartCount: 0, state: {running: {startedAt: *born}}}]
- apiVersion: v1
  kind: Event
  metadata: {name: NAME.1, namespace: shop, uid: NAME-event}
  involvedObject: {kind: Pod, namespace: shop, name: NAME-5d4f8-x7k2p, uid: NAME-pod}
  reason: Started
  message: Started container app
  lastTimestamp: *born
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: NAME, namespace: shop, uid: NAME-settings, creationTimestamp: *born}
  data: {settings.yaml: "workers: 4"}
- apiVersion: coordination.k8s.io/v1
  kind: Lease
  metadata: {name: NAME, namespace: shop, uid: NAME-lease}
  spec: {holderIdentity: NAME-5d4f8-x7k2p_0b1f5c1e-8a52-4c0c-9d0e-3f4a5b6c7d8e, leaseDurationSeconds: 15}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: NAME, namespace: shop, uid: NAME-budget}
  spec: {maxUnavailable: 1, selector: *selector}
