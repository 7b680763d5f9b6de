checked: 3
notes:
- Workloads or pods without a status get only warnings. To find stuck rollouts, scan
  a cluster, or a dump with status.
workloads:
- file: testdata/rendered.yaml
  kind: StatefulSet
  line: 8
  name: db
  namespace: shop
  warnings:
  - message: The update strategy has type RollingUpdate and no rollingUpdate block,
      so a broken pod that is deleted can come back on its old revision. Set spec.updateStrategy.rollingUpdate.partition
      to 0.
    severity: note
    type: MissingRollingUpdateBlock
  - message: PodDisruptionBudget db would refuse to evict a crash-looping pod. Set
      its unhealthyPodEvictionPolicy to AlwaysAllow.
    severity: note
    type: BudgetRefusesRepair
- file: testdata/rendered.yaml
  kind: Deployment
  line: 31
  name: web
  namespace: shop
  warnings:
  - message: The variables OPERATOR_NAME and POD_NAME suggest operator-sdk's leader-for-life
      lock. A new pod that cannot pass its probes without the lock would wait for
      it forever. Set maxSurge to 0 and maxUnavailable to 100% in the Deployment's
      spec.strategy.rollingUpdate.
    severity: warning
    type: LeaderForLifeLock
  - message: A new pod needs host port 443/TCP while an old one still has it, and
      would wait forever unless a node is spare. Set maxSurge to 0 and maxUnavailable
      to 1 in the Deployment's spec.strategy.rollingUpdate.
    severity: warning
    type: HostPort
  - message: Claim uploads is ReadWriteOnce, so a new pod that cannot share it with
      the old one would wait forever. Set maxSurge to 0 and maxUnavailable to 100%
      in the Deployment's spec.strategy.rollingUpdate.
    severity: warning
    type: ReadWriteOnceClaim
