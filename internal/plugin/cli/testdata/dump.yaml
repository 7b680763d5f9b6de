# Two stuck rollouts, as kubectl get -o yaml gives them, less the fields that play no part.
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: zk, namespace: prod, uid: uid-zk, generation: 3}
  spec:
    replicas: 2
    selector:
      matchLabels: {app: zk}
    updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 0}}
  status: {observedGeneration: 3, currentRevision: zk-6d9c5f7b8, updateRevision: zk-6d9c5f7b8}
- apiVersion: apps/v1
  kind: ControllerRevision
  metadata: {name: zk-6d9c5f7b8, namespace: prod}
  revision: 1
  data:
    spec:
      template:
        spec:
          containers: [{name: app, image: "zookeeper:3.9", env: [{name: HEAP, value: 1G}]}]
- apiVersion: apps/v1
  kind: ControllerRevision
  metadata: {name: zk-7f4b68c9d, namespace: prod}
  revision: 1
  data:
    spec:
      template:
        spec:
          containers: [{name: app, image: "zookeeper:3.9-typo", env: [{name: BANNER, value: "\e[2J\x9b\u202ehello"}, {name: HEAP, value: 1G}]}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: zk-0
    namespace: prod
    uid: uid-zk-0
    creationTimestamp: "2026-02-20T09:00:00Z"
    labels: {app: zk, controller-revision-hash: zk-6d9c5f7b8}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: zk, uid: uid-zk, controller: true}]
  spec:
    nodeName: node-1
    containers: [{name: app, image: "zookeeper:3.9"}]
  status:
    phase: Running
    startTime: "2026-02-20T09:00:00Z"
    conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-02-20T09:00:00Z"}]
    containerStatuses: [{name: app, state: {running: {startedAt: "2026-02-20T09:00:00Z"}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: zk-1
    namespace: prod
    uid: uid-zk-1
    creationTimestamp: "2026-03-01T11:35:00Z"
    labels: {app: zk, controller-revision-hash: zk-7f4b68c9d}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: zk, uid: uid-zk, controller: true}]
  spec:
    nodeName: node-1
    containers: [{name: app, image: "zookeeper:3.9-typo"}]
  status:
    phase: Pending
    startTime: "2026-03-01T11:35:00Z"
    conditions: [{type: Ready, status: "False", lastTransitionTime: "2026-03-01T11:35:00Z"}]
    containerStatuses: [{name: app, state: {waiting: {reason: ImagePullBackOff}}}]
- apiVersion: rollout-guardian.io/v1alpha1
  kind: RolloutGuard
  metadata: {name: zk, namespace: prod}
  spec:
    targetRef: {kind: StatefulSet, name: zk}
    mode: Approve
  status:
    next: Approve 3f9a1c07b2de
    findings: [{id: 3f9a1c07b2de, type: StaleRevision, pod: zk-1, approvable: true, blockedBy: [AwaitingApproval]}]
    history:
    - type: StaleRevision
      action: Evict
      outcome: Failed
      finishedAt: "2026-02-27T08:00:00Z"
      message: "Could not evict zk-1. The API server said: \e]0;title\a\x9bfrozen\nby policy"
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: operator, namespace: prod, uid: uid-operator, generation: 2}
  spec:
    selector:
      matchLabels: {app: operator}
    strategy: {type: RollingUpdate}
    template:
      metadata:
        labels: {app: operator}
      spec:
        containers: [{name: app, image: "operator:2", readinessProbe: {httpGet: {port: 8081}}}]
  status: {observedGeneration: 2}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: operator-5c8d7b6f4
    namespace: prod
    uid: uid-5c8d7b6f4
    labels: {app: operator}
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: operator, uid: uid-operator, controller: true}]
  spec:
    replicas: 1
    template:
      metadata:
        labels: {app: operator, pod-template-hash: 5c8d7b6f4}
      spec:
        containers: [{name: app, image: "operator:1", readinessProbe: {httpGet: {port: 8081}}}]
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: operator-84f6d9c7b
    namespace: prod
    uid: uid-84f6d9c7b
    labels: {app: operator}
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: operator, uid: uid-operator, controller: true}]
  spec:
    replicas: 1
    template:
      metadata:
        labels: {app: operator, pod-template-hash: 84f6d9c7b}
      spec:
        containers: [{name: app, image: "operator:2", readinessProbe: {httpGet: {port: 8081}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: operator-5c8d7b6f4-x2k9p
    namespace: prod
    uid: uid-operator-5c8d7b6f4-x2k9p
    creationTimestamp: "2026-02-20T09:00:00Z"
    labels: {app: operator}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: operator-5c8d7b6f4, uid: uid-5c8d7b6f4, controller: true}]
  spec:
    nodeName: node-1
    containers: [{name: app, image: "operator:1"}]
  status:
    phase: Running
    startTime: "2026-02-20T09:00:00Z"
    conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-02-20T09:00:00Z"}]
    containerStatuses: [{name: app, state: {running: {startedAt: "2026-02-20T09:00:00Z"}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: operator-84f6d9c7b-m4q7z
    namespace: prod
    uid: uid-operator-84f6d9c7b-m4q7z
    creationTimestamp: "2026-03-01T11:35:00Z"
    labels: {app: operator}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: operator-84f6d9c7b, uid: uid-84f6d9c7b, controller: true}]
  spec:
    nodeName: node-1
    containers: [{name: app, image: "operator:2"}]
  status:
    phase: Running
    startTime: "2026-03-01T11:35:00Z"
    conditions: [{type: Ready, status: "False", lastTransitionTime: "2026-03-01T11:35:00Z"}]
    containerStatuses: [{name: app, state: {running: {startedAt: "2026-03-01T11:35:00Z"}}}]
- apiVersion: v1
  kind: ConfigMap
  metadata:
    name: operator-lock
    namespace: prod
    ownerReferences: [{apiVersion: v1, kind: Pod, name: operator-5c8d7b6f4-x2k9p, uid: uid-operator-5c8d7b6f4-x2k9p}]
- apiVersion: v1
  kind: Node
  metadata: {name: node-1}
  status:
    conditions: [{type: Ready, status: "True"}]
