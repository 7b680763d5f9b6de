---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: rolloutguards.rollout-guardian.io
spec:
  group: rollout-guardian.io
  names:
    categories:
    - rollout-guardian
    kind: RolloutGuard
    listKind: RolloutGuardList
    plural: rolloutguards
    shortNames:
    - rg
    singular: rolloutguard
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.kind
      name: Kind
      priority: 1
      type: string
    - jsonPath: .spec.targetRef.name
      name: Target
      type: string
    - jsonPath: .status.effectivePolicy.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Stuck")].status
      name: Stuck
      type: string
    - jsonPath: .status.conditions[?(@.type=="Stuck")].reason
      name: Why
      type: string
    - jsonPath: .status.next
      name: Next
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.impact
      name: Impact
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Stuck")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: RolloutGuard watches the rollouts of one workload and repairs
          those that deadlock.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec names the workload and says what the guardian may do
              to it.
            properties:
              allowedWindows:
                description: |-
                  AllowedWindows are the times at which a pod or Secret may be removed. Empty means always.
                  Fences, holds and undos do not wait for them.
                items:
                  description: Window is a stretch of time that recurs.
                  properties:
                    duration:
                      description: Duration is how long it stays open.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration of zero or more in the units ms,
                          s, m and h, such as 90s, 10m or 1h30m
                        rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                    schedule:
                      description: |-
                        Schedule says when it opens, in cron's five fields, such as "0 22 * * MON-FRI", or as one of
                        @hourly, @daily, @midnight, @weekly, @monthly, @yearly and @annually.
                      maxLength: 128
                      type: string
                      x-kubernetes-validations:
                      - message: 'must have cron''s five fields: minute, hour, day
                          of month, month and day of week, such as ''0 22 * * MON-FRI'''
                        rule: self.startsWith('@') || self.matches('^[0-9A-Za-z*?,/-]+(
                          +[0-9A-Za-z*?,/-]+){4}$')
                      - message: must be @hourly, @daily, @midnight, @weekly, @monthly,
                          @yearly or @annually; @every names no time of day, so write
                          cron's five fields, such as '0 */6 * * *'
                        rule: '!self.startsWith(''@'') || self.matches(''^@(hourly|daily|midnight|weekly|monthly|yearly|annually)$'')'
                    timeZone:
                      description: TimeZone is a name such as Europe/Berlin. The default
                        is UTC.
                      maxLength: 64
                      type: string
                  required:
                  - duration
                  - schedule
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              evidence:
                description: |-
                  Evidence is Standard (the default) or Extended, and says what may count in favour of a removal. Extended adds
                  what the chart's podLogs.enabled and helmReleases.enabled show, and two inferences: that a first install has
                  never worked, and that a failing pod keeps nothing in scratch space.
                enum:
                - Standard
                - Extended
                type: string
              failingRevision:
                description: FailingRevision covers a latest template that does not
                  work.
                properties:
                  action:
                    description: |-
                      Action is Report (the default) or Fail, which says in the workload's status that the rollout has failed, so that
                      the tool which waits for it stops. Fail needs the chart's failRollouts.enabled.
                    enum:
                    - Report
                    - Fail
                    maxLength: 64
                    type: string
                type: object
              heldResource:
                description: |-
                  HeldResource covers a new pod that needs something which an old pod holds: a volume, a port, a
                  device, a file lock, a share of a quota, or a place on a node.
                properties:
                  action:
                    description: Action is Report (the default) or, for a Deployment,
                      Recreate.
                    enum:
                    - Report
                    - Recreate
                    maxLength: 64
                    type: string
                type: object
              leaderLock:
                description: LeaderLock covers a new pod that waits for a lock which
                  an old or terminated pod holds.
                properties:
                  action:
                    description: |-
                      Action is Recreate (the default) or Report for a Deployment, and Report (the default),
                      Evict or Delete for a StatefulSet. Any but Report also deletes a terminated holder.
                    enum:
                    - Report
                    - Recreate
                    - Evict
                    - Delete
                    maxLength: 64
                    type: string
                  lockRef:
                    description: |-
                      LockRef names the lock, and so vouches that a pod cannot be Ready without it. By default
                      locks are discovered. Only a guard can set it, not a profile.
                    properties:
                      kind:
                        description: Kind is Lease or ConfigMap.
                        enum:
                        - Lease
                        - ConfigMap
                        type: string
                      name:
                        description: Name is the lock's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of one lock: lower-case letters,
                            digits, ''-'' and ''.'''
                          rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                      namespace:
                        description: Namespace defaults to the guard's own. A lock
                          in another namespace is only read.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of a namespace: lower-case letters,
                            digits and ''-'''
                          rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$')
                    required:
                    - kind
                    - name
                    type: object
                type: object
              leftoverPod:
                description: LeftoverPod covers an ended or surplus pod that blocks
                  the workload's controller.
                properties:
                  action:
                    description: Action is Report (the default) or Delete.
                    enum:
                    - Report
                    - Delete
                    maxLength: 64
                    type: string
                type: object
              maxAttempts:
                description: |-
                  MaxAttempts is how many remedies may fail for one target revision, and how many broken
                  templates in a row get a pod replaced, before the guardian holds back. The default is 3.
                format: int32
                maximum: 100
                minimum: 0
                type: integer
              mode:
                description: |-
                  Mode is Enforce (act; the default), Approve (act once a person approves the finding)
                  or Observe (only report what would be done). A guard that leaves it out is no bolder than
                  the labels of its workload and Namespace, or the chart's optIn.namespaceSelector.
                enum:
                - Enforce
                - Approve
                - Observe
                type: string
              outdatedPod:
                description: OutdatedPod covers a failing pod whose ConfigMap, Secret
                  or pull Secrets have changed since it took its copy.
                properties:
                  action:
                    description: Action is Report (the default), Evict or Delete (which
                      ignores PodDisruptionBudgets).
                    enum:
                    - Report
                    - Evict
                    - Delete
                    maxLength: 64
                    type: string
                type: object
              profile:
                description: |-
                  Profile names a set of defaults: proactive, which is built in, or one from the installation.
                  Fields of this spec override it.
                maxLength: 63
                type: string
              releaseLoop:
                description: ReleaseLoop covers the Helm release that the workload
                  belongs to.
                properties:
                  action:
                    description: Action is Report (the default) or Hold, which denies
                      further upgrades.
                    enum:
                    - Report
                    - Hold
                    maxLength: 64
                    type: string
                  leakedAfter:
                    description: LeakedAfter is how old a Secret must be to count
                      as leaked. The default is 1h.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of zero or more in the units ms,
                        s, m and h, such as 90s, 10m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                  pendingAfter:
                    description: PendingAfter is how long one Helm operation may take.
                      The default is 15m.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of zero or more in the units ms,
                        s, m and h, such as 90s, 10m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                  pruneSecrets:
                    description: PruneSecrets deletes leaked Secrets. Only a guard
                      can set it, not a profile.
                    type: boolean
                  releaseName:
                    description: |-
                      ReleaseName names a release of this namespace. The default is the one in the workload's
                      Helm annotations. Only a guard can set it, not a profile.
                    maxLength: 53
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be the name of one Helm release: lower-case letters,
                        digits, ''-'' and ''.'''
                      rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$')
                  trialAfter:
                    description: |-
                      TrialAfter is how long a hold lasts before one upgrade is admitted. It doubles after each
                      trial, up to 6h. The default is 10m.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of zero or more in the units ms,
                        s, m and h, such as 90s, 10m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                type: object
              splitBrain:
                description: SplitBrain covers an old and a new pod that both lead,
                  under different locks.
                properties:
                  action:
                    description: Action is Report (the default) or Fence, which denies
                      the old pod's API writes.
                    enum:
                    - Report
                    - Fence
                    maxLength: 64
                    type: string
                type: object
              staleRevision:
                description: StaleRevision covers a StatefulSet that waits for a broken
                  pod of an earlier template.
                properties:
                  action:
                    description: Action is Evict (the default), Delete (which ignores
                      PodDisruptionBudgets) or Report.
                    enum:
                    - Report
                    - Evict
                    - Delete
                    maxLength: 64
                    type: string
                  deleteIfNeverReady:
                    description: |-
                      DeleteIfNeverReady deletes a pod whose eviction a PodDisruptionBudget refuses, if the pod is on an
                      abandoned revision and has never been Ready. The default is false.
                    type: boolean
                  unreadyAfter:
                    description: UnreadyAfter is the longest that a stale pod which
                      runs, but is not Ready, is given. The default is the guard's
                      unreadyAfter.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of zero or more in the units ms,
                        s, m and h, such as 90s, 10m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                type: object
              stuckAfter:
                description: |-
                  StuckAfter is how long a pod must have been failing or waiting. The default is 1m, and a few seconds
                  for an error that the latest change explains. A value that you set applies to every error.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration of zero or more in the units ms, s,
                    m and h, such as 90s, 10m or 1h30m
                  rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
              suspend:
                description: Suspend keeps the guardian from starting a remedy. It
                  still reports findings.
                type: boolean
              targetRef:
                description: TargetRef names the workload, in the guard's own namespace.
                properties:
                  apiVersion:
                    description: APIVersion may be left out. Only apps/v1 is supported.
                    enum:
                    - apps/v1
                    type: string
                  kind:
                    description: Kind is StatefulSet, Deployment or DaemonSet. It
                      cannot be changed.
                    enum:
                    - StatefulSet
                    - Deployment
                    - DaemonSet
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: the target cannot be changed; create another RolloutGuard
                        for the other workload
                      rule: self == oldSelf
                  name:
                    description: Name is the workload's name. It cannot be changed.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be the name of one workload in this namespace:
                        lower-case letters, digits, ''-'' and ''.'''
                      rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                    - message: the target cannot be changed; create another RolloutGuard
                        for the other workload
                      rule: self == oldSelf
                required:
                - kind
                - name
                type: object
              unreadyAfter:
                description: |-
                  UnreadyAfter is how long a pod that may only be slow is given, for every finding. The default is
                  staleRevision.unreadyAfter, or 10m.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration of zero or more in the units ms, s,
                    m and h, such as 90s, 10m or 1h30m
                  rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
              verifyTimeout:
                description: |-
                  VerifyTimeout is how long a successor has to become Ready, once what it waited for is
                  free, and how long it must then stay Ready. The first is stretched to cover init containers
                  and startup probes. The default is 2m.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration of zero or more in the units ms, s,
                    m and h, such as 90s, 10m or 1h30m
                  rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
            required:
            - targetRef
            type: object
            x-kubernetes-validations:
            - message: staleRevision.action Evict and Delete apply only to a StatefulSet;
                for another kind use Report or leave it out
              rule: self.targetRef.kind == 'StatefulSet' || !has(self.staleRevision)
                || !has(self.staleRevision.action) || self.staleRevision.action ==
                'Report'
            - message: 'for a Deployment, leaderLock.action is Report or Recreate:
                a deleted pod''s replacement would take the lock again'
              rule: self.targetRef.kind == 'StatefulSet' || !has(self.leaderLock)
                || !has(self.leaderLock.action) || self.leaderLock.action in ['Report',
                'Recreate']
            - message: for a StatefulSet, leaderLock.action is Report, Evict or Delete
              rule: self.targetRef.kind == 'Deployment' || !has(self.leaderLock) ||
                !has(self.leaderLock.action) || self.leaderLock.action != 'Recreate'
            - message: heldResource.action Recreate applies only to a Deployment;
                for another kind use Report or leave it out
              rule: self.targetRef.kind == 'Deployment' || !has(self.heldResource)
                || !has(self.heldResource.action) || self.heldResource.action == 'Report'
            - message: a DaemonSet is only reported on; use the action Report, or
                leave actions and pruneSecrets out
              rule: self.targetRef.kind != 'DaemonSet' || (!has(self.leaderLock) ||
                !has(self.leaderLock.action) || self.leaderLock.action == 'Report')
                && (!has(self.splitBrain) || !has(self.splitBrain.action) || self.splitBrain.action
                == 'Report') && (!has(self.releaseLoop) || (!has(self.releaseLoop.action)
                || self.releaseLoop.action == 'Report') && (!has(self.releaseLoop.pruneSecrets)
                || !self.releaseLoop.pruneSecrets))
            - message: a DaemonSet is only reported on; set outdatedPod.action and
                leftoverPod.action to Report, or leave them out
              rule: self.targetRef.kind != 'DaemonSet' || (!has(self.outdatedPod)
                || !has(self.outdatedPod.action) || self.outdatedPod.action == 'Report')
                && (!has(self.leftoverPod) || !has(self.leftoverPod.action) || self.leftoverPod.action
                == 'Report')
            - message: a DaemonSet is only reported on; set failingRevision.action
                to Report, or leave it out
              rule: self.targetRef.kind != 'DaemonSet' || !has(self.failingRevision)
                || !has(self.failingRevision.action) || self.failingRevision.action
                == 'Report'
          status:
            default:
              observedGeneration: -1
            description: Status says what the guardian sees, does and has done.
            properties:
              archive:
                description: Archive has past incidents, and what removed pods showed.
                  kubectl guard history prints it.
                properties:
                  droppedUntil:
                    description: DroppedUntil is when the newest of the incidents
                      that had to go ended.
                    format: date-time
                    type: string
                  incidents:
                    description: Incidents are those that have ended, newest first.
                      The oldest go when there are too many.
                    items:
                      description: Incident is the time from a workload's first finding
                        until it works again.
                      properties:
                        endedAt:
                          description: EndedAt is when the workload recovered, or
                            else when the last finding closed.
                          format: date-time
                          type: string
                        ending:
                          description: Ending is how it ended.
                          maxLength: 64
                          type: string
                        findings:
                          description: Findings are those that it has had, oldest
                            first.
                          items:
                            description: FindingRecord is one finding of an incident.
                            properties:
                              blockedBy:
                                description: BlockedBy lists what last held the remedy
                                  back.
                                items:
                                  description: VetoReason names a veto. The name is
                                    the same in status, Events and metrics.
                                  maxLength: 64
                                  type: string
                                maxItems: 32
                                type: array
                                x-kubernetes-list-type: atomic
                              cause:
                                description: Cause is the last that was known.
                                properties:
                                  certain:
                                    description: Certain is true if Kubernetes reports
                                      the cause, and false if it is an inference or
                                      not known.
                                    type: boolean
                                  changed:
                                    description: |-
                                      Changed lists what differs from the last state that worked: the fields that explain the cause or, if none does,
                                      all that concerns the failing container. Variables and arguments are listed without their values.
                                    items:
                                      maxLength: 512
                                      type: string
                                    maxItems: 8
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  log:
                                    description: Log is the sentence of Message that
                                      quotes a container's log, if there is one.
                                    maxLength: 4096
                                    type: string
                                  mayBeSlow:
                                    description: MayBeSlow is true if a healthy but
                                      slow start would look the same.
                                    type: boolean
                                  message:
                                    description: Message quotes the evidence, and
                                      gives the next step.
                                    maxLength: 4096
                                    type: string
                                  next:
                                    description: Next is that step in a few words.
                                    maxLength: 512
                                    type: string
                                  object:
                                    description: Object is the one to look at, as
                                      in Secret/db-password.
                                    maxLength: 512
                                    type: string
                                  observedAt:
                                    description: |-
                                      ObservedAt is the time of the Event, the exit or the state that the cause rests on. It stays when the same
                                      evidence comes again.
                                    format: date-time
                                    type: string
                                  reason:
                                    description: Reason is the kind of cause, such
                                      as MissingSecret. The runbook lists them.
                                    maxLength: 64
                                    type: string
                                  rollback:
                                    description: Rollback is the command that takes
                                      the release back, if a command can.
                                    maxLength: 1024
                                    type: string
                                  summary:
                                    description: |-
                                      Summary is Message without anything that a program wrote, such as a log line or the answer to a probe.
                                      Events, the controller's log and notifications have only this.
                                    maxLength: 4096
                                    type: string
                                required:
                                - message
                                - reason
                                type: object
                              closedAt:
                                description: ClosedAt is when the guardian saw that
                                  it was gone.
                                format: date-time
                                type: string
                              openedAt:
                                description: OpenedAt is when the guardian found it.
                                format: date-time
                                type: string
                              pod:
                                description: Pod is the pod that it was about.
                                maxLength: 253
                                type: string
                              proposal:
                                description: Proposal is its remedy in words, such
                                  as "evict zk-2", if it has one.
                                maxLength: 4096
                                type: string
                              summary:
                                description: Summary says what happened.
                                maxLength: 4096
                                type: string
                              type:
                                description: Type is the finding's type.
                                maxLength: 64
                                type: string
                              wouldActAt:
                                description: WouldActAt is when nothing but the mode
                                  Observe first held the remedy back.
                                format: date-time
                                type: string
                            required:
                            - openedAt
                            - summary
                            - type
                            type: object
                          maxItems: 12
                          type: array
                          x-kubernetes-list-type: atomic
                        id:
                          description: ID names it for kubectl guard history.
                          maxLength: 64
                          type: string
                        mode:
                          description: Mode is the guard's mode at that time.
                          enum:
                          - Enforce
                          - Approve
                          - Observe
                          type: string
                        moreFindings:
                          description: MoreFindings is true if it has had more than
                            there is room for.
                          type: boolean
                        noticedAt:
                          description: NoticedAt is when the guardian first had a
                            finding.
                          format: date-time
                          type: string
                        remedies:
                          description: Remedies are its last ten, oldest first. Until
                            it ends, they are only in the guard's history.
                          items:
                            description: RemedyRecord is a remedy that has ended.
                            properties:
                              action:
                                description: Action is what the guardian does.
                                maxLength: 64
                                type: string
                              approval:
                                description: Approval says who approved, as far as
                                  the guard showed it.
                                properties:
                                  at:
                                    description: At is when that manager last changed
                                      the guard, by the API server's clock.
                                    format: date-time
                                    type: string
                                  manager:
                                    description: Manager is the field manager that
                                      wrote the annotation, such as kubectl-annotate.
                                    maxLength: 253
                                    type: string
                                  user:
                                    description: User is the name in the annotation
                                      rollout-guardian.io/approved-by, which kubectl
                                      guard approve writes.
                                    maxLength: 253
                                    type: string
                                type: object
                              evidence:
                                description: Evidence is what the guardian saw.
                                properties:
                                  changedAt:
                                    description: ChangedAt is when the change came
                                      that an outdated pod had missed.
                                    format: date-time
                                    type: string
                                  container:
                                    description: Container is the container at fault.
                                    maxLength: 253
                                    type: string
                                  currentRevision:
                                    description: CurrentRevision is the revision that
                                      the workload was moving from.
                                    maxLength: 253
                                    type: string
                                  exitCode:
                                    description: ExitCode is that container's last
                                      exit code.
                                    format: int32
                                    type: integer
                                  held:
                                    description: Held names the lock or resource that
                                      the finding's pod held.
                                    maxLength: 4096
                                    type: string
                                  operatorError:
                                    description: OperatorError is what the release's
                                      custom resource said of its failure.
                                    maxLength: 4096
                                    type: string
                                  podRevision:
                                    description: PodRevision is the revision that
                                      the pod was on.
                                    maxLength: 253
                                    type: string
                                  reason:
                                    description: |-
                                      Reason is the container's waiting reason, such as ImagePullBackOff, or else
                                      Unschedulable or NotReady.
                                    maxLength: 253
                                    type: string
                                  release:
                                    description: Release is the Helm release that
                                      the finding is about.
                                    maxLength: 53
                                    type: string
                                  resumed:
                                    description: Resumed is true if the remedy carries
                                      on one that was cut short, as by the forced
                                      removal of its guard.
                                    type: boolean
                                  targetRevision:
                                    description: TargetRevision is the revision that
                                      the workload was moving to.
                                    maxLength: 253
                                    type: string
                                  unwatched:
                                    description: |-
                                      Unwatched is true if the finding rests on Events, logs or other objects that the guardian does not
                                      watch. They are read again before each pod goes.
                                    type: boolean
                                  waiter:
                                    description: Waiter is the new pod that waited,
                                      and the one that the fields above describe.
                                    maxLength: 253
                                    type: string
                                type: object
                              findingID:
                                description: FindingID is the ID that the finding
                                  had when the remedy started.
                                maxLength: 253
                                type: string
                              finishedAt:
                                description: FinishedAt is when the remedy ended.
                                format: date-time
                                type: string
                              message:
                                description: Message explains the outcome.
                                maxLength: 4096
                                type: string
                              outcome:
                                description: Outcome is how it ended.
                                maxLength: 64
                                type: string
                              pod:
                                description: Pod is the pod that the finding is about.
                                maxLength: 253
                                type: string
                              podUID:
                                description: PodUID tells the pod from its replacement.
                                maxLength: 128
                                type: string
                              recoveredAt:
                                description: RecoveredAt is when it did.
                                format: date-time
                                type: string
                              recovery:
                                description: |-
                                  Recovery says whether the workload came to work after a remedy that succeeded. Replacing a pod
                                  succeeds even if the new template is broken too.
                                maxLength: 64
                                type: string
                              since:
                                description: Since is when the trouble began.
                                format: date-time
                                type: string
                              startedAt:
                                description: StartedAt is when the remedy started.
                                format: date-time
                                type: string
                              targetUID:
                                description: TargetUID tells the workload from a later
                                  one of the same name.
                                maxLength: 128
                                type: string
                              type:
                                description: Type is the finding's type.
                                maxLength: 64
                                type: string
                              waived:
                                description: Waived lists the vetoes that an approval
                                  set aside.
                                items:
                                  description: VetoReason names a veto. The name is
                                    the same in status, Events and metrics.
                                  maxLength: 64
                                  type: string
                                maxItems: 32
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - action
                            - evidence
                            - findingID
                            - finishedAt
                            - message
                            - outcome
                            - since
                            - startedAt
                            - targetUID
                            - type
                            type: object
                          maxItems: 10
                          type: array
                          x-kubernetes-list-type: atomic
                        rolledBack:
                          description: RolledBack is true if the workload recovered
                            on WorkingRevision.
                          type: boolean
                        since:
                          description: Since is when the trouble began.
                          format: date-time
                          type: string
                        workingRevision:
                          description: WorkingRevision is the revision that worked
                            before the one that failed, if that is known.
                          maxLength: 253
                          type: string
                      required:
                      - id
                      - noticedAt
                      - since
                      type: object
                    maxItems: 30
                    type: array
                    x-kubernetes-list-type: atomic
                  pods:
                    description: Pods are what pods showed before a remedy removed
                      them, newest first. The oldest go when there are too many.
                    items:
                      description: PodRecord is what a pod showed before it was removed.
                        What looks like a credential is masked.
                      properties:
                        cause:
                          description: Cause is why it did not work. A pod that worked
                            has none.
                          properties:
                            certain:
                              description: Certain is true if Kubernetes reports the
                                cause, and false if it is an inference or not known.
                              type: boolean
                            changed:
                              description: |-
                                Changed lists what differs from the last state that worked: the fields that explain the cause or, if none does,
                                all that concerns the failing container. Variables and arguments are listed without their values.
                              items:
                                maxLength: 512
                                type: string
                              maxItems: 8
                              type: array
                              x-kubernetes-list-type: atomic
                            log:
                              description: Log is the sentence of Message that quotes
                                a container's log, if there is one.
                              maxLength: 4096
                              type: string
                            mayBeSlow:
                              description: MayBeSlow is true if a healthy but slow
                                start would look the same.
                              type: boolean
                            message:
                              description: Message quotes the evidence, and gives
                                the next step.
                              maxLength: 4096
                              type: string
                            next:
                              description: Next is that step in a few words.
                              maxLength: 512
                              type: string
                            object:
                              description: Object is the one to look at, as in Secret/db-password.
                              maxLength: 512
                              type: string
                            observedAt:
                              description: |-
                                ObservedAt is the time of the Event, the exit or the state that the cause rests on. It stays when the same
                                evidence comes again.
                              format: date-time
                              type: string
                            reason:
                              description: Reason is the kind of cause, such as MissingSecret.
                                The runbook lists them.
                              maxLength: 64
                              type: string
                            rollback:
                              description: Rollback is the command that takes the
                                release back, if a command can.
                              maxLength: 1024
                              type: string
                            summary:
                              description: |-
                                Summary is Message without anything that a program wrote, such as a log line or the answer to a probe.
                                Events, the controller's log and notifications have only this.
                              maxLength: 4096
                              type: string
                          required:
                          - message
                          - reason
                          type: object
                        containers:
                          description: Containers has the failing container first,
                            and then others that were not Ready or had restarted.
                          items:
                            description: ContainerRecord is what one container showed.
                            properties:
                              exitCode:
                                description: ExitCode is that of its last exit.
                                format: int32
                                type: integer
                              exitReason:
                                description: ExitReason is the kubelet's reason for
                                  that exit, such as OOMKilled.
                                maxLength: 253
                                type: string
                              image:
                                description: Image is its image.
                                maxLength: 512
                                type: string
                              log:
                                description: Log is the end of its current log. Only
                                  the first container has logs, and only with podLogs.enabled.
                                maxLength: 4096
                                type: string
                              name:
                                description: Name is the container's name.
                                maxLength: 253
                                type: string
                              previousLog:
                                description: PreviousLog is the end of the log of
                                  the run before, if that is another.
                                maxLength: 4096
                                type: string
                              restarts:
                                description: Restarts is its restart count.
                                format: int32
                                type: integer
                              terminationMessage:
                                description: TerminationMessage is the end of what
                                  it left in its terminationMessagePath.
                                maxLength: 4096
                                type: string
                            required:
                            - name
                            type: object
                          maxItems: 3
                          type: array
                          x-kubernetes-list-type: atomic
                        events:
                          description: Events are its last ones, oldest first.
                          items:
                            description: EventRecord is one Event about a pod.
                            properties:
                              at:
                                description: At is when it last happened.
                                format: date-time
                                type: string
                              count:
                                description: Count is how often it happened.
                                format: int32
                                type: integer
                              message:
                                description: Message is the Event's message.
                                maxLength: 4096
                                type: string
                              reason:
                                description: Reason is the Event's reason.
                                maxLength: 253
                                type: string
                            required:
                            - message
                            - reason
                            type: object
                          maxItems: 8
                          type: array
                          x-kubernetes-list-type: atomic
                        findingID:
                          description: FindingID is that of the remedy that removed
                            it.
                          maxLength: 253
                          type: string
                        incident:
                          description: Incident is the ID of its incident.
                          maxLength: 64
                          type: string
                        name:
                          description: Name is the pod's name.
                          maxLength: 253
                          type: string
                        node:
                          description: Node is where it ran.
                          maxLength: 253
                          type: string
                        recordedAt:
                          description: RecordedAt is when it showed this.
                          format: date-time
                          type: string
                        revision:
                          description: Revision is the revision that it was on.
                          maxLength: 253
                          type: string
                        uid:
                          description: UID tells the pod from its replacement.
                          maxLength: 128
                          type: string
                        undo:
                          description: Undo is true if it was removed to bring the
                            old revision back.
                          type: boolean
                        unread:
                          description: Unread names what could not be read, or not
                            in time.
                          items:
                            maxLength: 64
                            type: string
                          maxItems: 4
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - findingID
                      - incident
                      - name
                      - recordedAt
                      - uid
                      type: object
                    maxItems: 12
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              attempts:
                description: Attempts counts remedies.
                properties:
                  failed:
                    description: Failed counts the remedies that failed for Revision.
                    format: int32
                    type: integer
                  revision:
                    description: Revision is the target revision that Failed refers
                      to.
                    maxLength: 253
                    type: string
                  total:
                    description: |-
                      Total counts every remedy that this guard has started. It never resets, which is what
                      makes an approval good for one use only.
                    format: int64
                    type: integer
                type: object
              awaitedLease:
                description: AwaitedLease is the Lease that an old pod held during
                  the rollout, until a new pod leads.
                maxLength: 253
                type: string
              brokenRevision:
                description: |-
                  BrokenRevision is a StatefulSet's target revision, once a pod has failed on it during the
                  rollout. The evidence must outlast that pod.
                maxLength: 253
                type: string
              conditions:
                description: |-
                  Conditions are Ready (the guard works), Stuck (there is a finding), NeedsAttention
                  (a person must act) and, only while the guard cannot work, Stalled.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              controller:
                description: Controller says how to tell whether the controller that
                  wrote this status still runs.
                properties:
                  lease:
                    description: Lease is its name.
                    maxLength: 253
                    type: string
                  namespace:
                    description: Namespace is the Lease's namespace.
                    maxLength: 63
                    type: string
                type: object
              crashLoops:
                description: |-
                  CrashLoops remembers when pods began to crash. A pod's own status forgets that each
                  time it is Ready for a moment.
                items:
                  description: CrashLoop records when a pod began to crash.
                  properties:
                    pod:
                      description: Pod is the pod's name.
                      maxLength: 253
                      type: string
                    podUID:
                      description: PodUID tells the pod from a later one of the same
                        name.
                      maxLength: 128
                      type: string
                    since:
                      description: Since is when it began to fail.
                      format: date-time
                      type: string
                  required:
                  - pod
                  - podUID
                  - since
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-list-type: atomic
              effectivePolicy:
                description: EffectivePolicy is the spec with every default filled
                  in.
                properties:
                  allowedWindows:
                    description: |-
                      AllowedWindows are the times at which a pod or Secret may be removed. Empty means always.
                      Fences, holds and undos do not wait for them.
                    items:
                      description: Window is a stretch of time that recurs.
                      properties:
                        duration:
                          description: Duration is how long it stays open.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration of zero or more in the units
                              ms, s, m and h, such as 90s, 10m or 1h30m
                            rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                        schedule:
                          description: |-
                            Schedule says when it opens, in cron's five fields, such as "0 22 * * MON-FRI", or as one of
                            @hourly, @daily, @midnight, @weekly, @monthly, @yearly and @annually.
                          maxLength: 128
                          type: string
                          x-kubernetes-validations:
                          - message: 'must have cron''s five fields: minute, hour,
                              day of month, month and day of week, such as ''0 22
                              * * MON-FRI'''
                            rule: self.startsWith('@') || self.matches('^[0-9A-Za-z*?,/-]+(
                              +[0-9A-Za-z*?,/-]+){4}$')
                          - message: must be @hourly, @daily, @midnight, @weekly,
                              @monthly, @yearly or @annually; @every names no time
                              of day, so write cron's five fields, such as '0 */6
                              * * *'
                            rule: '!self.startsWith(''@'') || self.matches(''^@(hourly|daily|midnight|weekly|monthly|yearly|annually)$'')'
                        timeZone:
                          description: TimeZone is a name such as Europe/Berlin. The
                            default is UTC.
                          maxLength: 64
                          type: string
                      required:
                      - duration
                      - schedule
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  earlyVerdicts:
                    description: EarlyVerdicts is true if nothing sets stuckAfter,
                      so that an error which the latest change explains counts within
                      seconds.
                    type: boolean
                  evidence:
                    description: |-
                      Evidence is Standard (the default) or Extended, and says what may count in favour of a removal. Extended adds
                      what the chart's podLogs.enabled and helmReleases.enabled show, and two inferences: that a first install has
                      never worked, and that a failing pod keeps nothing in scratch space.
                    enum:
                    - Standard
                    - Extended
                    type: string
                  failingRevision:
                    description: FailingRevision covers a latest template that does
                      not work.
                    properties:
                      action:
                        description: |-
                          Action is Report (the default) or Fail, which says in the workload's status that the rollout has failed, so that
                          the tool which waits for it stops. Fail needs the chart's failRollouts.enabled.
                        enum:
                        - Report
                        - Fail
                        maxLength: 64
                        type: string
                    type: object
                  heldResource:
                    description: |-
                      HeldResource covers a new pod that needs something which an old pod holds: a volume, a port, a
                      device, a file lock, a share of a quota, or a place on a node.
                    properties:
                      action:
                        description: Action is Report (the default) or, for a Deployment,
                          Recreate.
                        enum:
                        - Report
                        - Recreate
                        maxLength: 64
                        type: string
                    type: object
                  leaderLock:
                    description: LeaderLock covers a new pod that waits for a lock
                      which an old or terminated pod holds.
                    properties:
                      action:
                        description: |-
                          Action is Recreate (the default) or Report for a Deployment, and Report (the default),
                          Evict or Delete for a StatefulSet. Any but Report also deletes a terminated holder.
                        enum:
                        - Report
                        - Recreate
                        - Evict
                        - Delete
                        maxLength: 64
                        type: string
                      lockRef:
                        description: |-
                          LockRef names the lock, and so vouches that a pod cannot be Ready without it. By default
                          locks are discovered. Only a guard can set it, not a profile.
                        properties:
                          kind:
                            description: Kind is Lease or ConfigMap.
                            enum:
                            - Lease
                            - ConfigMap
                            type: string
                          name:
                            description: Name is the lock's name.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be the name of one lock: lower-case letters,
                                digits, ''-'' and ''.'''
                              rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                          namespace:
                            description: Namespace defaults to the guard's own. A
                              lock in another namespace is only read.
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be the name of a namespace: lower-case
                                letters, digits and ''-'''
                              rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$')
                        required:
                        - kind
                        - name
                        type: object
                    type: object
                  leftoverPod:
                    description: LeftoverPod covers an ended or surplus pod that blocks
                      the workload's controller.
                    properties:
                      action:
                        description: Action is Report (the default) or Delete.
                        enum:
                        - Report
                        - Delete
                        maxLength: 64
                        type: string
                    type: object
                  maxAttempts:
                    description: |-
                      MaxAttempts is how many remedies may fail for one target revision, and how many broken
                      templates in a row get a pod replaced, before the guardian holds back. The default is 3.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  mode:
                    description: |-
                      Mode is Enforce (act; the default), Approve (act once a person approves the finding)
                      or Observe (only report what would be done). A guard that leaves it out is no bolder than
                      the labels of its workload and Namespace, or the chart's optIn.namespaceSelector.
                    enum:
                    - Enforce
                    - Approve
                    - Observe
                    type: string
                  outdatedPod:
                    description: OutdatedPod covers a failing pod whose ConfigMap,
                      Secret or pull Secrets have changed since it took its copy.
                    properties:
                      action:
                        description: Action is Report (the default), Evict or Delete
                          (which ignores PodDisruptionBudgets).
                        enum:
                        - Report
                        - Evict
                        - Delete
                        maxLength: 64
                        type: string
                    type: object
                  releaseLoop:
                    description: ReleaseLoop covers the Helm release that the workload
                      belongs to.
                    properties:
                      action:
                        description: Action is Report (the default) or Hold, which
                          denies further upgrades.
                        enum:
                        - Report
                        - Hold
                        maxLength: 64
                        type: string
                      leakedAfter:
                        description: LeakedAfter is how old a Secret must be to count
                          as leaked. The default is 1h.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration of zero or more in the units
                            ms, s, m and h, such as 90s, 10m or 1h30m
                          rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                      pendingAfter:
                        description: PendingAfter is how long one Helm operation may
                          take. The default is 15m.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration of zero or more in the units
                            ms, s, m and h, such as 90s, 10m or 1h30m
                          rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                      pruneSecrets:
                        description: PruneSecrets deletes leaked Secrets. Only a guard
                          can set it, not a profile.
                        type: boolean
                      releaseName:
                        description: |-
                          ReleaseName names a release of this namespace. The default is the one in the workload's
                          Helm annotations. Only a guard can set it, not a profile.
                        maxLength: 53
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of one Helm release: lower-case
                            letters, digits, ''-'' and ''.'''
                          rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$')
                      trialAfter:
                        description: |-
                          TrialAfter is how long a hold lasts before one upgrade is admitted. It doubles after each
                          trial, up to 6h. The default is 10m.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration of zero or more in the units
                            ms, s, m and h, such as 90s, 10m or 1h30m
                          rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                    type: object
                  splitBrain:
                    description: SplitBrain covers an old and a new pod that both
                      lead, under different locks.
                    properties:
                      action:
                        description: Action is Report (the default) or Fence, which
                          denies the old pod's API writes.
                        enum:
                        - Report
                        - Fence
                        maxLength: 64
                        type: string
                    type: object
                  staleRevision:
                    description: StaleRevision covers a StatefulSet that waits for
                      a broken pod of an earlier template.
                    properties:
                      action:
                        description: Action is Evict (the default), Delete (which
                          ignores PodDisruptionBudgets) or Report.
                        enum:
                        - Report
                        - Evict
                        - Delete
                        maxLength: 64
                        type: string
                      deleteIfNeverReady:
                        description: |-
                          DeleteIfNeverReady deletes a pod whose eviction a PodDisruptionBudget refuses, if the pod is on an
                          abandoned revision and has never been Ready. The default is false.
                        type: boolean
                      unreadyAfter:
                        description: UnreadyAfter is the longest that a stale pod
                          which runs, but is not Ready, is given. The default is the
                          guard's unreadyAfter.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration of zero or more in the units
                            ms, s, m and h, such as 90s, 10m or 1h30m
                          rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                    type: object
                  stuckAfter:
                    description: |-
                      StuckAfter is how long a pod must have been failing or waiting. The default is 1m, and a few seconds
                      for an error that the latest change explains. A value that you set applies to every error.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of zero or more in the units ms,
                        s, m and h, such as 90s, 10m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                  suspend:
                    description: Suspend is true when this guard, or a second guard
                      of its target, is suspended.
                    type: boolean
                  unreadyAfter:
                    description: |-
                      UnreadyAfter is how long a pod that may only be slow is given, for every finding. The default is
                      staleRevision.unreadyAfter, or 10m.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of zero or more in the units ms,
                        s, m and h, such as 90s, 10m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                  verifyTimeout:
                    description: |-
                      VerifyTimeout is how long a successor has to become Ready, once what it waited for is
                      free, and how long it must then stay Ready. The first is stretched to cover init containers
                      and startup probes. The default is 2m.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of zero or more in the units ms,
                        s, m and h, such as 90s, 10m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                type: object
              failedFixes:
                description: FailedFixes counts the templates for which a stale pod
                  was replaced since a pod last worked.
                properties:
                  broken:
                    description: Broken are the revisions of the pods that were removed,
                      newest first.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  count:
                    description: Count is the number of those templates.
                    format: int32
                    type: integer
                  target:
                    description: Target is the present target revision.
                    maxLength: 253
                    type: string
                  targetCounted:
                    description: TargetCounted is true if Count includes that target.
                    type: boolean
                  targetSince:
                    description: TargetSince is when the guardian first saw that target.
                    format: date-time
                    type: string
                required:
                - count
                - target
                - targetSince
                type: object
              failedRollout:
                description: FailedRollout is set while the guardian tells the workload's
                  delivery tool that the rollout has failed.
                properties:
                  error:
                    description: Error is the API server's answer, if it refused that
                      write.
                    maxLength: 4096
                    type: string
                  generation:
                    description: Generation is the workload's generation that has
                      failed. It is left out while the guardian removes its conditions.
                    format: int64
                    type: integer
                  since:
                    description: Since is when the guardian first said so.
                    format: date-time
                    type: string
                  writtenAt:
                    description: WrittenAt is when it last tried to write that.
                    format: date-time
                    type: string
                required:
                - since
                - writtenAt
                type: object
              failedUpgrades:
                description: |-
                  FailedUpgrades are some of the present run of failed Helm upgrades, oldest first. An operator deletes
                  their records, so a restart would otherwise lose the count.
                items:
                  description: FailedUpgrade is one failed upgrade of a Helm release.
                  properties:
                    at:
                      description: At is when it failed.
                      format: date-time
                      type: string
                    byOwner:
                      description: ByOwner is true if the release's operator made
                        it.
                      type: boolean
                    ownerGeneration:
                      description: OwnerGeneration is the generation that the release's
                        custom resource had.
                      format: int64
                      type: integer
                    release:
                      description: Release is the release's name.
                      maxLength: 53
                      type: string
                    uid:
                      description: UID is that of its record.
                      maxLength: 128
                      type: string
                    version:
                      description: Version is the version that it tried to make.
                      format: int64
                      type: integer
                  required:
                  - at
                  - release
                  - uid
                  - version
                  type: object
                maxItems: 3
                type: array
                x-kubernetes-list-type: atomic
              fencedPods:
                description: FencedPods are the old leaders for which the guard asks
                  for a RolloutFence.
                items:
                  description: PodFence is an old leader whose API writes are to be
                    denied.
                  properties:
                    action:
                      description: Action is what the guardian does.
                      maxLength: 64
                      type: string
                    approval:
                      description: Approval says who approved, as far as the guard
                        showed it.
                      properties:
                        at:
                          description: At is when that manager last changed the guard,
                            by the API server's clock.
                          format: date-time
                          type: string
                        manager:
                          description: Manager is the field manager that wrote the
                            annotation, such as kubectl-annotate.
                          maxLength: 253
                          type: string
                        user:
                          description: User is the name in the annotation rollout-guardian.io/approved-by,
                            which kubectl guard approve writes.
                          maxLength: 253
                          type: string
                      type: object
                    evidence:
                      description: Evidence is what the guardian saw.
                      properties:
                        changedAt:
                          description: ChangedAt is when the change came that an outdated
                            pod had missed.
                          format: date-time
                          type: string
                        container:
                          description: Container is the container at fault.
                          maxLength: 253
                          type: string
                        currentRevision:
                          description: CurrentRevision is the revision that the workload
                            was moving from.
                          maxLength: 253
                          type: string
                        exitCode:
                          description: ExitCode is that container's last exit code.
                          format: int32
                          type: integer
                        held:
                          description: Held names the lock or resource that the finding's
                            pod held.
                          maxLength: 4096
                          type: string
                        operatorError:
                          description: OperatorError is what the release's custom
                            resource said of its failure.
                          maxLength: 4096
                          type: string
                        podRevision:
                          description: PodRevision is the revision that the pod was
                            on.
                          maxLength: 253
                          type: string
                        reason:
                          description: |-
                            Reason is the container's waiting reason, such as ImagePullBackOff, or else
                            Unschedulable or NotReady.
                          maxLength: 253
                          type: string
                        release:
                          description: Release is the Helm release that the finding
                            is about.
                          maxLength: 53
                          type: string
                        resumed:
                          description: Resumed is true if the remedy carries on one
                            that was cut short, as by the forced removal of its guard.
                          type: boolean
                        targetRevision:
                          description: TargetRevision is the revision that the workload
                            was moving to.
                          maxLength: 253
                          type: string
                        unwatched:
                          description: |-
                            Unwatched is true if the finding rests on Events, logs or other objects that the guardian does not
                            watch. They are read again before each pod goes.
                          type: boolean
                        waiter:
                          description: Waiter is the new pod that waited, and the
                            one that the fields above describe.
                          maxLength: 253
                          type: string
                      type: object
                    findingID:
                      description: FindingID is the ID that the finding had when the
                        remedy started.
                      maxLength: 253
                      type: string
                    pod:
                      description: Pod is the pod that the finding is about.
                      maxLength: 253
                      type: string
                    podUID:
                      description: PodUID tells the pod from its replacement.
                      maxLength: 128
                      type: string
                    since:
                      description: Since is when the trouble began.
                      format: date-time
                      type: string
                    startedAt:
                      description: StartedAt is when the remedy started.
                      format: date-time
                      type: string
                    successorLock:
                      description: SuccessorLock is the lock under which the new revision
                        leads.
                      properties:
                        kind:
                          description: Kind is Lease or ConfigMap.
                          enum:
                          - Lease
                          - ConfigMap
                          type: string
                        name:
                          description: Name is the lock's name.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be the name of one lock: lower-case letters,
                              digits, ''-'' and ''.'''
                            rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                        namespace:
                          description: Namespace defaults to the guard's own. A lock
                            in another namespace is only read.
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be the name of a namespace: lower-case
                              letters, digits and ''-'''
                            rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$')
                      required:
                      - kind
                      - name
                      type: object
                    targetUID:
                      description: TargetUID tells the workload from a later one of
                        the same name.
                      maxLength: 128
                      type: string
                    type:
                      description: Type is the finding's type.
                      maxLength: 64
                      type: string
                    waived:
                      description: Waived lists the vetoes that an approval set aside.
                      items:
                        description: VetoReason names a veto. The name is the same
                          in status, Events and metrics.
                        maxLength: 64
                        type: string
                      maxItems: 32
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - action
                  - evidence
                  - findingID
                  - since
                  - startedAt
                  - successorLock
                  - targetUID
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              findings:
                description: Findings are the reasons for which the workload is stuck
                  now.
                items:
                  description: Finding is one reason for which a workload is stuck.
                  properties:
                    approvable:
                      description: Approvable is true if an approval would waive all
                        of BlockedBy.
                      type: boolean
                    blockedBy:
                      description: BlockedBy lists every reason for which the guardian
                        holds back.
                      items:
                        description: VetoReason names a veto. The name is the same
                          in status, Events and metrics.
                        maxLength: 64
                        type: string
                      maxItems: 32
                      type: array
                      x-kubernetes-list-type: atomic
                    cause:
                      description: Cause is what is behind the finding, where that
                        is known.
                      properties:
                        certain:
                          description: Certain is true if Kubernetes reports the cause,
                            and false if it is an inference or not known.
                          type: boolean
                        changed:
                          description: |-
                            Changed lists what differs from the last state that worked: the fields that explain the cause or, if none does,
                            all that concerns the failing container. Variables and arguments are listed without their values.
                          items:
                            maxLength: 512
                            type: string
                          maxItems: 8
                          type: array
                          x-kubernetes-list-type: atomic
                        log:
                          description: Log is the sentence of Message that quotes
                            a container's log, if there is one.
                          maxLength: 4096
                          type: string
                        mayBeSlow:
                          description: MayBeSlow is true if a healthy but slow start
                            would look the same.
                          type: boolean
                        message:
                          description: Message quotes the evidence, and gives the
                            next step.
                          maxLength: 4096
                          type: string
                        next:
                          description: Next is that step in a few words.
                          maxLength: 512
                          type: string
                        object:
                          description: Object is the one to look at, as in Secret/db-password.
                          maxLength: 512
                          type: string
                        observedAt:
                          description: |-
                            ObservedAt is the time of the Event, the exit or the state that the cause rests on. It stays when the same
                            evidence comes again.
                          format: date-time
                          type: string
                        reason:
                          description: Reason is the kind of cause, such as MissingSecret.
                            The runbook lists them.
                          maxLength: 64
                          type: string
                        rollback:
                          description: Rollback is the command that takes the release
                            back, if a command can.
                          maxLength: 1024
                          type: string
                        summary:
                          description: |-
                            Summary is Message without anything that a program wrote, such as a log line or the answer to a probe.
                            Events, the controller's log and notifications have only this.
                          maxLength: 4096
                          type: string
                      required:
                      - message
                      - reason
                      type: object
                    id:
                      description: |-
                        ID is the value for the rollout-guardian.io/approve annotation. It changes with the
                        pod, the target revision, the attempt and blockedBy.
                      maxLength: 253
                      type: string
                    mayBeSlowUntil:
                      description: MayBeSlowUntil is set while a healthy but slow
                        start would look the same. From then on the rollout counts
                        as failed.
                      format: date-time
                      type: string
                    message:
                      description: Message says what happened and what to do next.
                      maxLength: 4096
                      type: string
                    pod:
                      description: Pod is the pod that the finding is about.
                      maxLength: 253
                      type: string
                    removes:
                      description: Removes names the pods that an approval would let
                        the guardian remove or restart.
                      items:
                        maxLength: 253
                        type: string
                      maxItems: 64
                      type: array
                      x-kubernetes-list-type: atomic
                    since:
                      description: Since is when the trouble began.
                      format: date-time
                      type: string
                    type:
                      description: Type is the kind of deadlock.
                      maxLength: 64
                      type: string
                  required:
                  - id
                  - message
                  - since
                  - type
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
              history:
                description: History holds the last ten remedies, newest first.
                items:
                  description: RemedyRecord is a remedy that has ended.
                  properties:
                    action:
                      description: Action is what the guardian does.
                      maxLength: 64
                      type: string
                    approval:
                      description: Approval says who approved, as far as the guard
                        showed it.
                      properties:
                        at:
                          description: At is when that manager last changed the guard,
                            by the API server's clock.
                          format: date-time
                          type: string
                        manager:
                          description: Manager is the field manager that wrote the
                            annotation, such as kubectl-annotate.
                          maxLength: 253
                          type: string
                        user:
                          description: User is the name in the annotation rollout-guardian.io/approved-by,
                            which kubectl guard approve writes.
                          maxLength: 253
                          type: string
                      type: object
                    evidence:
                      description: Evidence is what the guardian saw.
                      properties:
                        changedAt:
                          description: ChangedAt is when the change came that an outdated
                            pod had missed.
                          format: date-time
                          type: string
                        container:
                          description: Container is the container at fault.
                          maxLength: 253
                          type: string
                        currentRevision:
                          description: CurrentRevision is the revision that the workload
                            was moving from.
                          maxLength: 253
                          type: string
                        exitCode:
                          description: ExitCode is that container's last exit code.
                          format: int32
                          type: integer
                        held:
                          description: Held names the lock or resource that the finding's
                            pod held.
                          maxLength: 4096
                          type: string
                        operatorError:
                          description: OperatorError is what the release's custom
                            resource said of its failure.
                          maxLength: 4096
                          type: string
                        podRevision:
                          description: PodRevision is the revision that the pod was
                            on.
                          maxLength: 253
                          type: string
                        reason:
                          description: |-
                            Reason is the container's waiting reason, such as ImagePullBackOff, or else
                            Unschedulable or NotReady.
                          maxLength: 253
                          type: string
                        release:
                          description: Release is the Helm release that the finding
                            is about.
                          maxLength: 53
                          type: string
                        resumed:
                          description: Resumed is true if the remedy carries on one
                            that was cut short, as by the forced removal of its guard.
                          type: boolean
                        targetRevision:
                          description: TargetRevision is the revision that the workload
                            was moving to.
                          maxLength: 253
                          type: string
                        unwatched:
                          description: |-
                            Unwatched is true if the finding rests on Events, logs or other objects that the guardian does not
                            watch. They are read again before each pod goes.
                          type: boolean
                        waiter:
                          description: Waiter is the new pod that waited, and the
                            one that the fields above describe.
                          maxLength: 253
                          type: string
                      type: object
                    findingID:
                      description: FindingID is the ID that the finding had when the
                        remedy started.
                      maxLength: 253
                      type: string
                    finishedAt:
                      description: FinishedAt is when the remedy ended.
                      format: date-time
                      type: string
                    message:
                      description: Message explains the outcome.
                      maxLength: 4096
                      type: string
                    outcome:
                      description: Outcome is how it ended.
                      maxLength: 64
                      type: string
                    pod:
                      description: Pod is the pod that the finding is about.
                      maxLength: 253
                      type: string
                    podUID:
                      description: PodUID tells the pod from its replacement.
                      maxLength: 128
                      type: string
                    recoveredAt:
                      description: RecoveredAt is when it did.
                      format: date-time
                      type: string
                    recovery:
                      description: |-
                        Recovery says whether the workload came to work after a remedy that succeeded. Replacing a pod
                        succeeds even if the new template is broken too.
                      maxLength: 64
                      type: string
                    since:
                      description: Since is when the trouble began.
                      format: date-time
                      type: string
                    startedAt:
                      description: StartedAt is when the remedy started.
                      format: date-time
                      type: string
                    targetUID:
                      description: TargetUID tells the workload from a later one of
                        the same name.
                      maxLength: 128
                      type: string
                    type:
                      description: Type is the finding's type.
                      maxLength: 64
                      type: string
                    waived:
                      description: Waived lists the vetoes that an approval set aside.
                      items:
                        description: VetoReason names a veto. The name is the same
                          in status, Events and metrics.
                        maxLength: 64
                        type: string
                      maxItems: 32
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - action
                  - evidence
                  - findingID
                  - finishedAt
                  - message
                  - outcome
                  - since
                  - startedAt
                  - targetUID
                  - type
                  type: object
                maxItems: 10
                type: array
                x-kubernetes-list-type: atomic
              hold:
                description: Hold is the hold on the target's Helm release.
                properties:
                  action:
                    description: Action is what the guardian does.
                    maxLength: 64
                    type: string
                  approval:
                    description: Approval says who approved, as far as the guard showed
                      it.
                    properties:
                      at:
                        description: At is when that manager last changed the guard,
                          by the API server's clock.
                        format: date-time
                        type: string
                      manager:
                        description: Manager is the field manager that wrote the annotation,
                          such as kubectl-annotate.
                        maxLength: 253
                        type: string
                      user:
                        description: User is the name in the annotation rollout-guardian.io/approved-by,
                          which kubectl guard approve writes.
                        maxLength: 253
                        type: string
                    type: object
                  evidence:
                    description: Evidence is what the guardian saw.
                    properties:
                      changedAt:
                        description: ChangedAt is when the change came that an outdated
                          pod had missed.
                        format: date-time
                        type: string
                      container:
                        description: Container is the container at fault.
                        maxLength: 253
                        type: string
                      currentRevision:
                        description: CurrentRevision is the revision that the workload
                          was moving from.
                        maxLength: 253
                        type: string
                      exitCode:
                        description: ExitCode is that container's last exit code.
                        format: int32
                        type: integer
                      held:
                        description: Held names the lock or resource that the finding's
                          pod held.
                        maxLength: 4096
                        type: string
                      operatorError:
                        description: OperatorError is what the release's custom resource
                          said of its failure.
                        maxLength: 4096
                        type: string
                      podRevision:
                        description: PodRevision is the revision that the pod was
                          on.
                        maxLength: 253
                        type: string
                      reason:
                        description: |-
                          Reason is the container's waiting reason, such as ImagePullBackOff, or else
                          Unschedulable or NotReady.
                        maxLength: 253
                        type: string
                      release:
                        description: Release is the Helm release that the finding
                          is about.
                        maxLength: 53
                        type: string
                      resumed:
                        description: Resumed is true if the remedy carries on one
                          that was cut short, as by the forced removal of its guard.
                        type: boolean
                      targetRevision:
                        description: TargetRevision is the revision that the workload
                          was moving to.
                        maxLength: 253
                        type: string
                      unwatched:
                        description: |-
                          Unwatched is true if the finding rests on Events, logs or other objects that the guardian does not
                          watch. They are read again before each pod goes.
                        type: boolean
                      waiter:
                        description: Waiter is the new pod that waited, and the one
                          that the fields above describe.
                        maxLength: 253
                        type: string
                    type: object
                  findingID:
                    description: FindingID is the ID that the finding had when the
                      remedy started.
                    maxLength: 253
                    type: string
                  message:
                    description: Message explains the outcome.
                    maxLength: 4096
                    type: string
                  nextTrial:
                    description: NextTrial is when the next one is.
                    format: date-time
                    type: string
                  openAt:
                    description: OpenAt is when every API server will know that the
                      fence is gone, and the operator is nudged.
                    format: date-time
                    type: string
                  outcome:
                    description: Outcome is set in the Lifting phase.
                    maxLength: 64
                    type: string
                  owner:
                    description: Owner is the release's custom resource as it was
                      when the hold began.
                    properties:
                      generation:
                        description: Generation is unset if the guardian may not read
                          it.
                        format: int64
                        type: integer
                      kind:
                        description: Kind is its kind.
                        maxLength: 63
                        type: string
                      name:
                        description: Name is its name.
                        maxLength: 253
                        type: string
                      uid:
                        description: UID tells it from a later one of the same name.
                        maxLength: 128
                        type: string
                    required:
                    - kind
                    - name
                    - uid
                    type: object
                  phase:
                    description: Phase is Holding, Trial (one upgrade is admitted)
                      or Lifting.
                    maxLength: 64
                    type: string
                  phaseSince:
                    description: PhaseSince is when the phase began.
                    format: date-time
                    type: string
                  pod:
                    description: Pod is the pod that the finding is about.
                    maxLength: 253
                    type: string
                  podUID:
                    description: PodUID tells the pod from its replacement.
                    maxLength: 128
                    type: string
                  since:
                    description: Since is when the trouble began.
                    format: date-time
                    type: string
                  startedAt:
                    description: StartedAt is when the remedy started.
                    format: date-time
                    type: string
                  targetUID:
                    description: TargetUID tells the workload from a later one of
                      the same name.
                    maxLength: 128
                    type: string
                  trials:
                    description: Trials counts the upgrades that have been admitted.
                    format: int32
                    type: integer
                  type:
                    description: Type is the finding's type.
                    maxLength: 64
                    type: string
                  waived:
                    description: Waived lists the vetoes that an approval set aside.
                    items:
                      description: VetoReason names a veto. The name is the same in
                        status, Events and metrics.
                      maxLength: 64
                      type: string
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - action
                - evidence
                - findingID
                - owner
                - phase
                - phaseSince
                - since
                - startedAt
                - targetUID
                - type
                type: object
              impact:
                description: |-
                  Impact is Down if no pod serves, Degraded if too few do, and otherwise None. It is left out while a rollout
                  moves on and there is no finding.
                maxLength: 64
                type: string
              incident:
                description: Incident is the one that has not ended yet.
                properties:
                  endedAt:
                    description: EndedAt is when the workload recovered, or else when
                      the last finding closed.
                    format: date-time
                    type: string
                  ending:
                    description: Ending is how it ended.
                    maxLength: 64
                    type: string
                  findings:
                    description: Findings are those that it has had, oldest first.
                    items:
                      description: FindingRecord is one finding of an incident.
                      properties:
                        blockedBy:
                          description: BlockedBy lists what last held the remedy back.
                          items:
                            description: VetoReason names a veto. The name is the
                              same in status, Events and metrics.
                            maxLength: 64
                            type: string
                          maxItems: 32
                          type: array
                          x-kubernetes-list-type: atomic
                        cause:
                          description: Cause is the last that was known.
                          properties:
                            certain:
                              description: Certain is true if Kubernetes reports the
                                cause, and false if it is an inference or not known.
                              type: boolean
                            changed:
                              description: |-
                                Changed lists what differs from the last state that worked: the fields that explain the cause or, if none does,
                                all that concerns the failing container. Variables and arguments are listed without their values.
                              items:
                                maxLength: 512
                                type: string
                              maxItems: 8
                              type: array
                              x-kubernetes-list-type: atomic
                            log:
                              description: Log is the sentence of Message that quotes
                                a container's log, if there is one.
                              maxLength: 4096
                              type: string
                            mayBeSlow:
                              description: MayBeSlow is true if a healthy but slow
                                start would look the same.
                              type: boolean
                            message:
                              description: Message quotes the evidence, and gives
                                the next step.
                              maxLength: 4096
                              type: string
                            next:
                              description: Next is that step in a few words.
                              maxLength: 512
                              type: string
                            object:
                              description: Object is the one to look at, as in Secret/db-password.
                              maxLength: 512
                              type: string
                            observedAt:
                              description: |-
                                ObservedAt is the time of the Event, the exit or the state that the cause rests on. It stays when the same
                                evidence comes again.
                              format: date-time
                              type: string
                            reason:
                              description: Reason is the kind of cause, such as MissingSecret.
                                The runbook lists them.
                              maxLength: 64
                              type: string
                            rollback:
                              description: Rollback is the command that takes the
                                release back, if a command can.
                              maxLength: 1024
                              type: string
                            summary:
                              description: |-
                                Summary is Message without anything that a program wrote, such as a log line or the answer to a probe.
                                Events, the controller's log and notifications have only this.
                              maxLength: 4096
                              type: string
                          required:
                          - message
                          - reason
                          type: object
                        closedAt:
                          description: ClosedAt is when the guardian saw that it was
                            gone.
                          format: date-time
                          type: string
                        openedAt:
                          description: OpenedAt is when the guardian found it.
                          format: date-time
                          type: string
                        pod:
                          description: Pod is the pod that it was about.
                          maxLength: 253
                          type: string
                        proposal:
                          description: Proposal is its remedy in words, such as "evict
                            zk-2", if it has one.
                          maxLength: 4096
                          type: string
                        summary:
                          description: Summary says what happened.
                          maxLength: 4096
                          type: string
                        type:
                          description: Type is the finding's type.
                          maxLength: 64
                          type: string
                        wouldActAt:
                          description: WouldActAt is when nothing but the mode Observe
                            first held the remedy back.
                          format: date-time
                          type: string
                      required:
                      - openedAt
                      - summary
                      - type
                      type: object
                    maxItems: 12
                    type: array
                    x-kubernetes-list-type: atomic
                  id:
                    description: ID names it for kubectl guard history.
                    maxLength: 64
                    type: string
                  mode:
                    description: Mode is the guard's mode at that time.
                    enum:
                    - Enforce
                    - Approve
                    - Observe
                    type: string
                  moreFindings:
                    description: MoreFindings is true if it has had more than there
                      is room for.
                    type: boolean
                  noticedAt:
                    description: NoticedAt is when the guardian first had a finding.
                    format: date-time
                    type: string
                  remedies:
                    description: Remedies are its last ten, oldest first. Until it
                      ends, they are only in the guard's history.
                    items:
                      description: RemedyRecord is a remedy that has ended.
                      properties:
                        action:
                          description: Action is what the guardian does.
                          maxLength: 64
                          type: string
                        approval:
                          description: Approval says who approved, as far as the guard
                            showed it.
                          properties:
                            at:
                              description: At is when that manager last changed the
                                guard, by the API server's clock.
                              format: date-time
                              type: string
                            manager:
                              description: Manager is the field manager that wrote
                                the annotation, such as kubectl-annotate.
                              maxLength: 253
                              type: string
                            user:
                              description: User is the name in the annotation rollout-guardian.io/approved-by,
                                which kubectl guard approve writes.
                              maxLength: 253
                              type: string
                          type: object
                        evidence:
                          description: Evidence is what the guardian saw.
                          properties:
                            changedAt:
                              description: ChangedAt is when the change came that
                                an outdated pod had missed.
                              format: date-time
                              type: string
                            container:
                              description: Container is the container at fault.
                              maxLength: 253
                              type: string
                            currentRevision:
                              description: CurrentRevision is the revision that the
                                workload was moving from.
                              maxLength: 253
                              type: string
                            exitCode:
                              description: ExitCode is that container's last exit
                                code.
                              format: int32
                              type: integer
                            held:
                              description: Held names the lock or resource that the
                                finding's pod held.
                              maxLength: 4096
                              type: string
                            operatorError:
                              description: OperatorError is what the release's custom
                                resource said of its failure.
                              maxLength: 4096
                              type: string
                            podRevision:
                              description: PodRevision is the revision that the pod
                                was on.
                              maxLength: 253
                              type: string
                            reason:
                              description: |-
                                Reason is the container's waiting reason, such as ImagePullBackOff, or else
                                Unschedulable or NotReady.
                              maxLength: 253
                              type: string
                            release:
                              description: Release is the Helm release that the finding
                                is about.
                              maxLength: 53
                              type: string
                            resumed:
                              description: Resumed is true if the remedy carries on
                                one that was cut short, as by the forced removal of
                                its guard.
                              type: boolean
                            targetRevision:
                              description: TargetRevision is the revision that the
                                workload was moving to.
                              maxLength: 253
                              type: string
                            unwatched:
                              description: |-
                                Unwatched is true if the finding rests on Events, logs or other objects that the guardian does not
                                watch. They are read again before each pod goes.
                              type: boolean
                            waiter:
                              description: Waiter is the new pod that waited, and
                                the one that the fields above describe.
                              maxLength: 253
                              type: string
                          type: object
                        findingID:
                          description: FindingID is the ID that the finding had when
                            the remedy started.
                          maxLength: 253
                          type: string
                        finishedAt:
                          description: FinishedAt is when the remedy ended.
                          format: date-time
                          type: string
                        message:
                          description: Message explains the outcome.
                          maxLength: 4096
                          type: string
                        outcome:
                          description: Outcome is how it ended.
                          maxLength: 64
                          type: string
                        pod:
                          description: Pod is the pod that the finding is about.
                          maxLength: 253
                          type: string
                        podUID:
                          description: PodUID tells the pod from its replacement.
                          maxLength: 128
                          type: string
                        recoveredAt:
                          description: RecoveredAt is when it did.
                          format: date-time
                          type: string
                        recovery:
                          description: |-
                            Recovery says whether the workload came to work after a remedy that succeeded. Replacing a pod
                            succeeds even if the new template is broken too.
                          maxLength: 64
                          type: string
                        since:
                          description: Since is when the trouble began.
                          format: date-time
                          type: string
                        startedAt:
                          description: StartedAt is when the remedy started.
                          format: date-time
                          type: string
                        targetUID:
                          description: TargetUID tells the workload from a later one
                            of the same name.
                          maxLength: 128
                          type: string
                        type:
                          description: Type is the finding's type.
                          maxLength: 64
                          type: string
                        waived:
                          description: Waived lists the vetoes that an approval set
                            aside.
                          items:
                            description: VetoReason names a veto. The name is the
                              same in status, Events and metrics.
                            maxLength: 64
                            type: string
                          maxItems: 32
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - action
                      - evidence
                      - findingID
                      - finishedAt
                      - message
                      - outcome
                      - since
                      - startedAt
                      - targetUID
                      - type
                      type: object
                    maxItems: 10
                    type: array
                    x-kubernetes-list-type: atomic
                  rolledBack:
                    description: RolledBack is true if the workload recovered on WorkingRevision.
                    type: boolean
                  since:
                    description: Since is when the trouble began.
                    format: date-time
                    type: string
                  workingRevision:
                    description: WorkingRevision is the revision that worked before
                      the one that failed, if that is known.
                    maxLength: 253
                    type: string
                required:
                - id
                - noticedAt
                - since
                type: object
              inheritedFrom:
                description: InheritedFrom is the UID of the generated guard whose
                  history this guard has taken over.
                maxLength: 128
                type: string
              lastWorkingRevision:
                description: |-
                  LastWorkingRevision is the revision that a Recreate retired, until another has stayed Ready
                  for verifyTimeout. The undo of a later Recreate goes back to it.
                maxLength: 253
                type: string
              next:
                description: Next says in a few words what happens next, or what a
                  person should do.
                maxLength: 4096
                type: string
              observedGeneration:
                description: |-
                  ObservedGeneration is the generation that this status describes, or -1 before the
                  controller has seen the guard.
                format: int64
                type: integer
              pruning:
                description: Pruning is set while leaked Secrets are being deleted.
                properties:
                  action:
                    description: Action is what the guardian does.
                    maxLength: 64
                    type: string
                  approval:
                    description: Approval says who approved, as far as the guard showed
                      it.
                    properties:
                      at:
                        description: At is when that manager last changed the guard,
                          by the API server's clock.
                        format: date-time
                        type: string
                      manager:
                        description: Manager is the field manager that wrote the annotation,
                          such as kubectl-annotate.
                        maxLength: 253
                        type: string
                      user:
                        description: User is the name in the annotation rollout-guardian.io/approved-by,
                          which kubectl guard approve writes.
                        maxLength: 253
                        type: string
                    type: object
                  deadline:
                    description: Deadline is when the step is given up.
                    format: date-time
                    type: string
                  denied:
                    description: Denied is true if that answer would only be repeated.
                    type: boolean
                  evidence:
                    description: Evidence is what the guardian saw.
                    properties:
                      changedAt:
                        description: ChangedAt is when the change came that an outdated
                          pod had missed.
                        format: date-time
                        type: string
                      container:
                        description: Container is the container at fault.
                        maxLength: 253
                        type: string
                      currentRevision:
                        description: CurrentRevision is the revision that the workload
                          was moving from.
                        maxLength: 253
                        type: string
                      exitCode:
                        description: ExitCode is that container's last exit code.
                        format: int32
                        type: integer
                      held:
                        description: Held names the lock or resource that the finding's
                          pod held.
                        maxLength: 4096
                        type: string
                      operatorError:
                        description: OperatorError is what the release's custom resource
                          said of its failure.
                        maxLength: 4096
                        type: string
                      podRevision:
                        description: PodRevision is the revision that the pod was
                          on.
                        maxLength: 253
                        type: string
                      reason:
                        description: |-
                          Reason is the container's waiting reason, such as ImagePullBackOff, or else
                          Unschedulable or NotReady.
                        maxLength: 253
                        type: string
                      release:
                        description: Release is the Helm release that the finding
                          is about.
                        maxLength: 53
                        type: string
                      resumed:
                        description: Resumed is true if the remedy carries on one
                          that was cut short, as by the forced removal of its guard.
                        type: boolean
                      targetRevision:
                        description: TargetRevision is the revision that the workload
                          was moving to.
                        maxLength: 253
                        type: string
                      unwatched:
                        description: |-
                          Unwatched is true if the finding rests on Events, logs or other objects that the guardian does not
                          watch. They are read again before each pod goes.
                        type: boolean
                      waiter:
                        description: Waiter is the new pod that waited, and the one
                          that the fields above describe.
                        maxLength: 253
                        type: string
                    type: object
                  findingID:
                    description: FindingID is the ID that the finding had when the
                      remedy started.
                    maxLength: 253
                    type: string
                  handover:
                    description: Handover is the state of a remedy that passes a lock
                      or a resource on.
                    properties:
                      borrowed:
                        description: |-
                          Borrowed holds the owner's values of the Deployment's fields that version 0.1.0 changed for an
                          undo. The guard's condition NeedsAttention gives the command that restores them.
                        properties:
                          generation:
                            description: Generation is the Deployment's generation
                              before the latest borrowing.
                            format: int64
                            type: integer
                          paused:
                            description: Paused is spec.paused.
                            type: boolean
                          revisionHistoryLimit:
                            description: RevisionHistoryLimit is spec.revisionHistoryLimit.
                            format: int32
                            type: integer
                          rollingUpdate:
                            description: RollingUpdate is spec.strategy.rollingUpdate,
                              for which the undo puts type Recreate.
                            properties:
                              maxSurge:
                                anyOf:
                                - type: integer
                                - type: string
                                description: MaxSurge is as in the Deployment.
                                x-kubernetes-int-or-string: true
                              maxUnavailable:
                                anyOf:
                                - type: integer
                                - type: string
                                description: MaxUnavailable is as in the Deployment.
                                x-kubernetes-int-or-string: true
                            type: object
                        type: object
                      crashes:
                        description: Crashes counts the successors that crashed while
                          they held the lock, and have since lost it.
                        format: int32
                        type: integer
                      failedHolder:
                        description: FailedHolder is the pod that held the lock when
                          the undo began.
                        maxLength: 128
                        type: string
                      fallback:
                        description: Fallback is the revision that an undo brings
                          back.
                        maxLength: 253
                        type: string
                      initSeconds:
                        description: InitSeconds is the longest that a pod of the
                          workload was seen to spend in init containers.
                        format: int32
                        type: integer
                      initializedRevision:
                        description: |-
                          InitializedRevision is the new revision, if one of its pods had finished its init containers when the remedy began.
                          Any migration is then done, so an undo may interrupt those containers.
                        maxLength: 253
                        type: string
                      lock:
                        description: Lock is the lock, if that is what is passed on.
                        properties:
                          kind:
                            description: Kind is Lease or ConfigMap.
                            enum:
                            - Lease
                            - ConfigMap
                            type: string
                          name:
                            description: Name is the lock's name.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be the name of one lock: lower-case letters,
                                digits, ''-'' and ''.'''
                              rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                          namespace:
                            description: Namespace defaults to the guard's own. A
                              lock in another namespace is only read.
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be the name of a namespace: lower-case
                                letters, digits and ''-'''
                              rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$')
                        required:
                        - kind
                        - name
                        type: object
                      message:
                        description: Message explains the outcome.
                        maxLength: 16384
                        type: string
                      otherFallback:
                        description: |-
                          OtherFallback is a second revision that has served, but was replaced before it had passed its probation. It takes
                          the place of Fallback when an undo fails, because it may have migrated the data.
                        maxLength: 253
                        type: string
                      outcome:
                        description: Outcome is set at the Finish step, or before
                          the probation of a remedy that has stopped between two old
                          pods.
                        maxLength: 64
                        type: string
                      ownerless:
                        description: Ownerless names the ReplicaSets that had to go
                          while some of their pods must stay.
                        items:
                          maxLength: 253
                          type: string
                        maxItems: 8
                        type: array
                        x-kubernetes-list-type: atomic
                      pods:
                        description: Pods are the workload's pods, and those that
                          have gone while a Lease still names them.
                        items:
                          description: WatchedPod is a pod that a remedy has seen.
                            Only the Lease of such a pod is ever freed.
                          properties:
                            exitsAtTakeover:
                              description: |-
                                ExitsAtTakeover is how often its containers had ended when it took the lock. It is set
                                only on a successor that holds the lock.
                              format: int32
                              type: integer
                            identity:
                              description: Identity is the holder identity under which
                                it was seen to hold the lock.
                              maxLength: 512
                              type: string
                            lost:
                              description: Lost is true if its node was unreachable
                                when it was last seen, so it may still run.
                              type: boolean
                            name:
                              description: Name is the pod's name.
                              maxLength: 253
                              type: string
                            orderly:
                              description: Orderly is true if it was ending in the
                                ordinary way when it was last seen.
                              type: boolean
                            restart:
                              description: Restart marks a waiter that is to be deleted,
                                so that it asks for the lock afresh.
                              type: boolean
                            uid:
                              description: UID tells the pod from a later one of the
                                same name.
                              maxLength: 128
                              type: string
                          required:
                          - name
                          - uid
                          type: object
                        maxItems: 64
                        type: array
                        x-kubernetes-list-type: atomic
                      preflight:
                        description: Preflight is the check of the fallback that comes
                          before the rehearsal.
                        properties:
                          check:
                            description: Check is NewImages if no pod has pulled those
                              yet, then Admission, and then Images.
                            maxLength: 64
                            type: string
                          done:
                            description: Done is true once that check has shown no
                              obstacle.
                            type: boolean
                          replicaSet:
                            description: ReplicaSet is the ReplicaSet that the guardian
                              creates for each check, and then deletes.
                            maxLength: 63
                            type: string
                          rewrittenImages:
                            description: |-
                              RewrittenImages has the old template's images as admission would give them to a pod now, with init containers first. It is
                              empty if admission leaves them as the old pod has them.
                            items:
                              maxLength: 512
                              type: string
                            maxItems: 32
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - check
                        - replicaSet
                        type: object
                      rehearsal:
                        description: Rehearsal is the restart of one new pod that
                          comes before any old pod is retired.
                        properties:
                          podUID:
                            description: PodUID is the pod that is restarted.
                            maxLength: 128
                            type: string
                          pods:
                            description: Pods is how many new pods there were. Once
                              there are as many again, the newest is the replacement.
                            format: int32
                            type: integer
                        required:
                        - podUID
                        - pods
                        type: object
                      relapses:
                        description: Relapses counts the times that the successor
                          stopped serving during its probation.
                        format: int32
                        type: integer
                      rescales:
                        description: Rescales counts the undo's changes to the size
                          of a ReplicaSet.
                        format: int32
                        type: integer
                      retargets:
                        description: Retargets counts the new templates that arrived
                          while no revision served.
                        format: int32
                        type: integer
                      returns:
                        description: Returns counts the undos that failed, after each
                          of which the remedy went back to the target revision.
                        format: int32
                        type: integer
                      setback:
                        description: Setback is set once neither revision has come
                          to serve as planned. It says what went wrong last.
                        maxLength: 16384
                        type: string
                      turn:
                        description: Turn is the present turn, when old pods are retired
                          one at a time.
                        properties:
                          replicaSet:
                            description: ReplicaSet is the set that gives up a pod.
                              It is empty between two turns.
                            maxLength: 253
                            type: string
                          replicas:
                            description: Replicas is its size afterwards.
                            format: int32
                            type: integer
                          successors:
                            description: Successors is how many new pods must then
                              prove themselves, those of earlier turns included.
                            format: int32
                            type: integer
                        required:
                        - replicas
                        - successors
                        type: object
                      undoReason:
                        description: UndoReason is set once the remedy is being undone.
                        maxLength: 4096
                        type: string
                    type: object
                  lastError:
                    description: LastError is the API server's answer to that request.
                    maxLength: 4096
                    type: string
                  pod:
                    description: Pod is the pod that the finding is about.
                    maxLength: 253
                    type: string
                  podUID:
                    description: PodUID tells the pod from its replacement.
                    maxLength: 128
                    type: string
                  retryAt:
                    description: RetryAt is when a request that failed is sent again.
                    format: date-time
                    type: string
                  since:
                    description: Since is when the trouble began.
                    format: date-time
                    type: string
                  startedAt:
                    description: StartedAt is when the remedy started.
                    format: date-time
                    type: string
                  step:
                    description: Step is how far the remedy has come.
                    maxLength: 64
                    type: string
                  targetUID:
                    description: TargetUID tells the workload from a later one of
                      the same name.
                    maxLength: 128
                    type: string
                  type:
                    description: Type is the finding's type.
                    maxLength: 64
                    type: string
                  waived:
                    description: Waived lists the vetoes that an approval set aside.
                    items:
                      description: VetoReason names a veto. The name is the same in
                        status, Events and metrics.
                      maxLength: 64
                      type: string
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - action
                - deadline
                - evidence
                - findingID
                - since
                - startedAt
                - step
                - targetUID
                - type
                type: object
              remedy:
                description: Remedy is the remedy in flight.
                properties:
                  action:
                    description: Action is what the guardian does.
                    maxLength: 64
                    type: string
                  approval:
                    description: Approval says who approved, as far as the guard showed
                      it.
                    properties:
                      at:
                        description: At is when that manager last changed the guard,
                          by the API server's clock.
                        format: date-time
                        type: string
                      manager:
                        description: Manager is the field manager that wrote the annotation,
                          such as kubectl-annotate.
                        maxLength: 253
                        type: string
                      user:
                        description: User is the name in the annotation rollout-guardian.io/approved-by,
                          which kubectl guard approve writes.
                        maxLength: 253
                        type: string
                    type: object
                  deadline:
                    description: Deadline is when the step is given up.
                    format: date-time
                    type: string
                  denied:
                    description: Denied is true if that answer would only be repeated.
                    type: boolean
                  evidence:
                    description: Evidence is what the guardian saw.
                    properties:
                      changedAt:
                        description: ChangedAt is when the change came that an outdated
                          pod had missed.
                        format: date-time
                        type: string
                      container:
                        description: Container is the container at fault.
                        maxLength: 253
                        type: string
                      currentRevision:
                        description: CurrentRevision is the revision that the workload
                          was moving from.
                        maxLength: 253
                        type: string
                      exitCode:
                        description: ExitCode is that container's last exit code.
                        format: int32
                        type: integer
                      held:
                        description: Held names the lock or resource that the finding's
                          pod held.
                        maxLength: 4096
                        type: string
                      operatorError:
                        description: OperatorError is what the release's custom resource
                          said of its failure.
                        maxLength: 4096
                        type: string
                      podRevision:
                        description: PodRevision is the revision that the pod was
                          on.
                        maxLength: 253
                        type: string
                      reason:
                        description: |-
                          Reason is the container's waiting reason, such as ImagePullBackOff, or else
                          Unschedulable or NotReady.
                        maxLength: 253
                        type: string
                      release:
                        description: Release is the Helm release that the finding
                          is about.
                        maxLength: 53
                        type: string
                      resumed:
                        description: Resumed is true if the remedy carries on one
                          that was cut short, as by the forced removal of its guard.
                        type: boolean
                      targetRevision:
                        description: TargetRevision is the revision that the workload
                          was moving to.
                        maxLength: 253
                        type: string
                      unwatched:
                        description: |-
                          Unwatched is true if the finding rests on Events, logs or other objects that the guardian does not
                          watch. They are read again before each pod goes.
                        type: boolean
                      waiter:
                        description: Waiter is the new pod that waited, and the one
                          that the fields above describe.
                        maxLength: 253
                        type: string
                    type: object
                  findingID:
                    description: FindingID is the ID that the finding had when the
                      remedy started.
                    maxLength: 253
                    type: string
                  handover:
                    description: Handover is the state of a remedy that passes a lock
                      or a resource on.
                    properties:
                      borrowed:
                        description: |-
                          Borrowed holds the owner's values of the Deployment's fields that version 0.1.0 changed for an
                          undo. The guard's condition NeedsAttention gives the command that restores them.
                        properties:
                          generation:
                            description: Generation is the Deployment's generation
                              before the latest borrowing.
                            format: int64
                            type: integer
                          paused:
                            description: Paused is spec.paused.
                            type: boolean
                          revisionHistoryLimit:
                            description: RevisionHistoryLimit is spec.revisionHistoryLimit.
                            format: int32
                            type: integer
                          rollingUpdate:
                            description: RollingUpdate is spec.strategy.rollingUpdate,
                              for which the undo puts type Recreate.
                            properties:
                              maxSurge:
                                anyOf:
                                - type: integer
                                - type: string
                                description: MaxSurge is as in the Deployment.
                                x-kubernetes-int-or-string: true
                              maxUnavailable:
                                anyOf:
                                - type: integer
                                - type: string
                                description: MaxUnavailable is as in the Deployment.
                                x-kubernetes-int-or-string: true
                            type: object
                        type: object
                      crashes:
                        description: Crashes counts the successors that crashed while
                          they held the lock, and have since lost it.
                        format: int32
                        type: integer
                      failedHolder:
                        description: FailedHolder is the pod that held the lock when
                          the undo began.
                        maxLength: 128
                        type: string
                      fallback:
                        description: Fallback is the revision that an undo brings
                          back.
                        maxLength: 253
                        type: string
                      initSeconds:
                        description: InitSeconds is the longest that a pod of the
                          workload was seen to spend in init containers.
                        format: int32
                        type: integer
                      initializedRevision:
                        description: |-
                          InitializedRevision is the new revision, if one of its pods had finished its init containers when the remedy began.
                          Any migration is then done, so an undo may interrupt those containers.
                        maxLength: 253
                        type: string
                      lock:
                        description: Lock is the lock, if that is what is passed on.
                        properties:
                          kind:
                            description: Kind is Lease or ConfigMap.
                            enum:
                            - Lease
                            - ConfigMap
                            type: string
                          name:
                            description: Name is the lock's name.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be the name of one lock: lower-case letters,
                                digits, ''-'' and ''.'''
                              rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                          namespace:
                            description: Namespace defaults to the guard's own. A
                              lock in another namespace is only read.
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be the name of a namespace: lower-case
                                letters, digits and ''-'''
                              rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$')
                        required:
                        - kind
                        - name
                        type: object
                      message:
                        description: Message explains the outcome.
                        maxLength: 16384
                        type: string
                      otherFallback:
                        description: |-
                          OtherFallback is a second revision that has served, but was replaced before it had passed its probation. It takes
                          the place of Fallback when an undo fails, because it may have migrated the data.
                        maxLength: 253
                        type: string
                      outcome:
                        description: Outcome is set at the Finish step, or before
                          the probation of a remedy that has stopped between two old
                          pods.
                        maxLength: 64
                        type: string
                      ownerless:
                        description: Ownerless names the ReplicaSets that had to go
                          while some of their pods must stay.
                        items:
                          maxLength: 253
                          type: string
                        maxItems: 8
                        type: array
                        x-kubernetes-list-type: atomic
                      pods:
                        description: Pods are the workload's pods, and those that
                          have gone while a Lease still names them.
                        items:
                          description: WatchedPod is a pod that a remedy has seen.
                            Only the Lease of such a pod is ever freed.
                          properties:
                            exitsAtTakeover:
                              description: |-
                                ExitsAtTakeover is how often its containers had ended when it took the lock. It is set
                                only on a successor that holds the lock.
                              format: int32
                              type: integer
                            identity:
                              description: Identity is the holder identity under which
                                it was seen to hold the lock.
                              maxLength: 512
                              type: string
                            lost:
                              description: Lost is true if its node was unreachable
                                when it was last seen, so it may still run.
                              type: boolean
                            name:
                              description: Name is the pod's name.
                              maxLength: 253
                              type: string
                            orderly:
                              description: Orderly is true if it was ending in the
                                ordinary way when it was last seen.
                              type: boolean
                            restart:
                              description: Restart marks a waiter that is to be deleted,
                                so that it asks for the lock afresh.
                              type: boolean
                            uid:
                              description: UID tells the pod from a later one of the
                                same name.
                              maxLength: 128
                              type: string
                          required:
                          - name
                          - uid
                          type: object
                        maxItems: 64
                        type: array
                        x-kubernetes-list-type: atomic
                      preflight:
                        description: Preflight is the check of the fallback that comes
                          before the rehearsal.
                        properties:
                          check:
                            description: Check is NewImages if no pod has pulled those
                              yet, then Admission, and then Images.
                            maxLength: 64
                            type: string
                          done:
                            description: Done is true once that check has shown no
                              obstacle.
                            type: boolean
                          replicaSet:
                            description: ReplicaSet is the ReplicaSet that the guardian
                              creates for each check, and then deletes.
                            maxLength: 63
                            type: string
                          rewrittenImages:
                            description: |-
                              RewrittenImages has the old template's images as admission would give them to a pod now, with init containers first. It is
                              empty if admission leaves them as the old pod has them.
                            items:
                              maxLength: 512
                              type: string
                            maxItems: 32
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - check
                        - replicaSet
                        type: object
                      rehearsal:
                        description: Rehearsal is the restart of one new pod that
                          comes before any old pod is retired.
                        properties:
                          podUID:
                            description: PodUID is the pod that is restarted.
                            maxLength: 128
                            type: string
                          pods:
                            description: Pods is how many new pods there were. Once
                              there are as many again, the newest is the replacement.
                            format: int32
                            type: integer
                        required:
                        - podUID
                        - pods
                        type: object
                      relapses:
                        description: Relapses counts the times that the successor
                          stopped serving during its probation.
                        format: int32
                        type: integer
                      rescales:
                        description: Rescales counts the undo's changes to the size
                          of a ReplicaSet.
                        format: int32
                        type: integer
                      retargets:
                        description: Retargets counts the new templates that arrived
                          while no revision served.
                        format: int32
                        type: integer
                      returns:
                        description: Returns counts the undos that failed, after each
                          of which the remedy went back to the target revision.
                        format: int32
                        type: integer
                      setback:
                        description: Setback is set once neither revision has come
                          to serve as planned. It says what went wrong last.
                        maxLength: 16384
                        type: string
                      turn:
                        description: Turn is the present turn, when old pods are retired
                          one at a time.
                        properties:
                          replicaSet:
                            description: ReplicaSet is the set that gives up a pod.
                              It is empty between two turns.
                            maxLength: 253
                            type: string
                          replicas:
                            description: Replicas is its size afterwards.
                            format: int32
                            type: integer
                          successors:
                            description: Successors is how many new pods must then
                              prove themselves, those of earlier turns included.
                            format: int32
                            type: integer
                        required:
                        - replicas
                        - successors
                        type: object
                      undoReason:
                        description: UndoReason is set once the remedy is being undone.
                        maxLength: 4096
                        type: string
                    type: object
                  lastError:
                    description: LastError is the API server's answer to that request.
                    maxLength: 4096
                    type: string
                  pod:
                    description: Pod is the pod that the finding is about.
                    maxLength: 253
                    type: string
                  podUID:
                    description: PodUID tells the pod from its replacement.
                    maxLength: 128
                    type: string
                  retryAt:
                    description: RetryAt is when a request that failed is sent again.
                    format: date-time
                    type: string
                  since:
                    description: Since is when the trouble began.
                    format: date-time
                    type: string
                  startedAt:
                    description: StartedAt is when the remedy started.
                    format: date-time
                    type: string
                  step:
                    description: Step is how far the remedy has come.
                    maxLength: 64
                    type: string
                  targetUID:
                    description: TargetUID tells the workload from a later one of
                      the same name.
                    maxLength: 128
                    type: string
                  type:
                    description: Type is the finding's type.
                    maxLength: 64
                    type: string
                  waived:
                    description: Waived lists the vetoes that an approval set aside.
                    items:
                      description: VetoReason names a veto. The name is the same in
                        status, Events and metrics.
                      maxLength: 64
                      type: string
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - action
                - deadline
                - evidence
                - findingID
                - since
                - startedAt
                - step
                - targetUID
                - type
                type: object
              serving:
                description: Serving counts the pods that serve, while there is a
                  finding or a remedy.
                properties:
                  old:
                    description: Old is how many of the pods that serve are from an
                      earlier template.
                    format: int32
                    type: integer
                  pods:
                    description: Pods is how many serve.
                    format: int32
                    type: integer
                  wanted:
                    description: Wanted is how many the spec asks for.
                    format: int32
                    type: integer
                required:
                - pods
                - wanted
                type: object
              shortOfSpec:
                description: ShortOfSpec is set while the workload is not where its
                  spec says.
                properties:
                  behindSince:
                    description: BehindSince is set while the workload's controller
                      has not processed the latest spec.
                    format: date-time
                    type: string
                  configMaps:
                    description: ConfigMaps are those that its failing pods read.
                    items:
                      description: SeenConfigMap tells a change to what the pods read
                        from any other write to a ConfigMap.
                      properties:
                        changedAt:
                          description: ChangedAt is when those last changed.
                          format: date-time
                          type: string
                        digest:
                          description: Digest is a hash of the keys that they read.
                          maxLength: 64
                          type: string
                        name:
                          description: Name is the ConfigMap's name.
                          maxLength: 253
                          type: string
                        revision:
                          description: Revision is that of the pods.
                          maxLength: 253
                          type: string
                      required:
                      - changedAt
                      - digest
                      - name
                      - revision
                      type: object
                    maxItems: 8
                    type: array
                    x-kubernetes-list-type: atomic
                  generation:
                    description: Generation is the workload's generation at that time.
                    format: int64
                    type: integer
                  retargetedAt:
                    description: RetargetedAt is when Revision last changed.
                    format: date-time
                    type: string
                  revision:
                    description: Revision is the latest target revision.
                    maxLength: 253
                    type: string
                  shutDownAt:
                    description: ShutDownAt is when the last such pod went. That is
                      progress, and leaves no other trace.
                    format: date-time
                    type: string
                  shuttingDown:
                    description: ShuttingDown is true while one of its pods takes
                      long to stop.
                    type: boolean
                  since:
                    description: Since is when that was.
                    format: date-time
                    type: string
                  startSeconds:
                    description: StartSeconds is the longest that one of its pods
                      had taken to become Ready, or zero if none was.
                    format: int32
                    type: integer
                required:
                - since
                type: object
              suspectedMigration:
                description: SuspectedMigration is set while a Deployment's old revision
                  may be unable to start with its data.
                properties:
                  at:
                    description: At is when the guardian noticed. A pod of the revision
                      that starts later and becomes Ready ends the suspicion.
                    format: date-time
                    type: string
                  message:
                    description: Message says what has run.
                    maxLength: 1024
                    type: string
                  revision:
                    description: Revision is the old ReplicaSet.
                    maxLength: 253
                    type: string
                required:
                - at
                - message
                - revision
                type: object
              undone:
                description: Undone remembers a target revision whose Recreate had
                  to be undone.
                properties:
                  fallback:
                    description: Fallback is the revision that was brought back.
                    maxLength: 253
                    type: string
                  lock:
                    description: Lock is the lock, if there was one.
                    properties:
                      kind:
                        description: Kind is Lease or ConfigMap.
                        enum:
                        - Lease
                        - ConfigMap
                        type: string
                      name:
                        description: Name is the lock's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of one lock: lower-case letters,
                            digits, ''-'' and ''.'''
                          rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                      namespace:
                        description: Namespace defaults to the guard's own. A lock
                          in another namespace is only read.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of a namespace: lower-case letters,
                            digits and ''-'''
                          rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$')
                    required:
                    - kind
                    - name
                    type: object
                  revision:
                    description: Revision is the target revision.
                    maxLength: 253
                    type: string
                  since:
                    description: Since is when the trouble began.
                    format: date-time
                    type: string
                required:
                - fallback
                - revision
                - since
                type: object
              workingInputs:
                description: WorkingInputs has hashes of the ConfigMaps with which
                  a Deployment's pod started and became Ready.
                properties:
                  at:
                    description: At is when the hashes were taken.
                    format: date-time
                    type: string
                  configMaps:
                    description: ConfigMaps leaves out any that was written after
                      the pod started.
                    items:
                      description: ConfigMapDigest is a hash of the keys that a revision
                        reads of a ConfigMap.
                      properties:
                        digest:
                          description: Digest is the hash.
                          maxLength: 64
                          type: string
                        name:
                          description: Name is the ConfigMap's name.
                          maxLength: 253
                          type: string
                      required:
                      - digest
                      - name
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                  podUID:
                    description: PodUID is the pod that was Ready. The hashes are
                      taken again once it is gone.
                    maxLength: 128
                    type: string
                  revision:
                    description: Revision is the ReplicaSet.
                    maxLength: 253
                    type: string
                required:
                - at
                - podUID
                - revision
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
