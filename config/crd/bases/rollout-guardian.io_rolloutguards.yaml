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
              maxAttempts:
                description: |-
                  MaxAttempts is how many remedies may fail for one target revision before each further
                  one needs approval. The default is 3.
                format: int32
                maximum: 100
                minimum: 0
                type: integer
              mode:
                description: |-
                  Mode is Enforce (act; the default), Approve (act once a person approves the finding)
                  or Observe (only report what would be done).
                enum:
                - Enforce
                - Approve
                - Observe
                type: string
              profile:
                description: Profile names a set of defaults from the installation.
                  Fields of this spec override it.
                maxLength: 63
                type: string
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
                    type: string
                  unreadyAfter:
                    description: UnreadyAfter is how long a pod that runs, but is
                      not Ready, is given. The default is 10m.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of zero or more in the units ms,
                        s, m and h, such as 90s, 10m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                type: object
              stuckAfter:
                description: StuckAfter is how long a pod must have been failing or
                  waiting. The default is 1m.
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
                    description: Kind is StatefulSet or Deployment. It cannot be changed.
                    enum:
                    - StatefulSet
                    - Deployment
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
            required:
            - targetRef
            type: object
            x-kubernetes-validations:
            - message: staleRevision.action Evict and Delete apply only to a StatefulSet;
                for a Deployment use Report or leave it out
              rule: self.targetRef.kind == 'StatefulSet' || !has(self.staleRevision)
                || !has(self.staleRevision.action) || self.staleRevision.action ==
                'Report'
          status:
            default:
              observedGeneration: -1
            description: Status says what the guardian sees, does and has done.
            properties:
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
                    type: string
                  total:
                    description: |-
                      Total counts every remedy that this guard has started. It never resets, which is what
                      makes an approval good for one use only.
                    format: int64
                    type: integer
                type: object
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
              crashLoops:
                description: |-
                  CrashLoops remembers when pods began to crash. A pod's own status forgets that each
                  time it is Ready for a moment.
                items:
                  description: CrashLoop records when a pod began to crash.
                  properties:
                    pod:
                      description: Pod is the pod's name.
                      type: string
                    podUID:
                      description: PodUID tells the pod from a later one of the same
                        name.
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
                  maxAttempts:
                    description: |-
                      MaxAttempts is how many remedies may fail for one target revision before each further
                      one needs approval. The default is 3.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  mode:
                    description: |-
                      Mode is Enforce (act; the default), Approve (act once a person approves the finding)
                      or Observe (only report what would be done).
                    enum:
                    - Enforce
                    - Approve
                    - Observe
                    type: string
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
                        type: string
                      unreadyAfter:
                        description: UnreadyAfter is how long a pod that runs, but
                          is not Ready, is given. The default is 10m.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration of zero or more in the units
                            ms, s, m and h, such as 90s, 10m or 1h30m
                          rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                    type: object
                  stuckAfter:
                    description: StuckAfter is how long a pod must have been failing
                      or waiting. The default is 1m.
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
                type: object
              findings:
                description: Findings are the reasons for which the workload is stuck
                  now.
                items:
                  description: Finding is one reason for which a workload is stuck.
                  properties:
                    blockedBy:
                      description: BlockedBy lists every reason for which the guardian
                        holds back.
                      items:
                        description: BlockReason names a veto. The name is the same
                          in status, Events and metrics.
                        type: string
                      maxItems: 32
                      type: array
                      x-kubernetes-list-type: atomic
                    id:
                      description: |-
                        ID is the value for the rollout-guardian.io/approve annotation. It changes with the
                        pod, the target revision, the attempt and blockedBy.
                      type: string
                    message:
                      description: Message says what happened and what to do next.
                      maxLength: 4096
                      type: string
                    pod:
                      description: Pod is the pod that the finding is about.
                      type: string
                    since:
                      description: Since is when the trouble began.
                      format: date-time
                      type: string
                    type:
                      description: Type is the kind of deadlock.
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
                      type: string
                    evidence:
                      description: Evidence is what the guardian saw.
                      properties:
                        container:
                          description: Container is the container at fault.
                          type: string
                        currentRevision:
                          description: CurrentRevision is the revision that the workload
                            was moving from.
                          type: string
                        exitCode:
                          description: ExitCode is that container's last exit code.
                          format: int32
                          type: integer
                        podRevision:
                          description: PodRevision is the revision that the pod was
                            on.
                          type: string
                        reason:
                          description: |-
                            Reason is the container's waiting reason, such as ImagePullBackOff, or else
                            Unschedulable or NotReady.
                          type: string
                        targetRevision:
                          description: TargetRevision is the revision that the workload
                            was moving to.
                          type: string
                      type: object
                    findingID:
                      description: FindingID is the ID that the finding had when the
                        remedy started.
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
                      type: string
                    pod:
                      description: Pod is the pod that the finding is about.
                      type: string
                    podUID:
                      description: PodUID tells the pod from its replacement.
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
                      type: string
                    type:
                      description: Type is the finding's type.
                      type: string
                    waived:
                      description: Waived lists the vetoes that an approval set aside.
                      items:
                        description: BlockReason names a veto. The name is the same
                          in status, Events and metrics.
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
                  - pod
                  - podUID
                  - since
                  - startedAt
                  - targetUID
                  - type
                  type: object
                maxItems: 10
                type: array
                x-kubernetes-list-type: atomic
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
              remedy:
                description: Remedy is the remedy in flight.
                properties:
                  action:
                    description: Action is what the guardian does.
                    type: string
                  deadline:
                    description: Deadline is when the step is given up.
                    format: date-time
                    type: string
                  evidence:
                    description: Evidence is what the guardian saw.
                    properties:
                      container:
                        description: Container is the container at fault.
                        type: string
                      currentRevision:
                        description: CurrentRevision is the revision that the workload
                          was moving from.
                        type: string
                      exitCode:
                        description: ExitCode is that container's last exit code.
                        format: int32
                        type: integer
                      podRevision:
                        description: PodRevision is the revision that the pod was
                          on.
                        type: string
                      reason:
                        description: |-
                          Reason is the container's waiting reason, such as ImagePullBackOff, or else
                          Unschedulable or NotReady.
                        type: string
                      targetRevision:
                        description: TargetRevision is the revision that the workload
                          was moving to.
                        type: string
                    type: object
                  findingID:
                    description: FindingID is the ID that the finding had when the
                      remedy started.
                    type: string
                  lastError:
                    description: LastError is the API server's answer to that request.
                    maxLength: 4096
                    type: string
                  pod:
                    description: Pod is the pod that the finding is about.
                    type: string
                  podUID:
                    description: PodUID tells the pod from its replacement.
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
                    type: string
                  targetUID:
                    description: TargetUID tells the workload from a later one of
                      the same name.
                    type: string
                  type:
                    description: Type is the finding's type.
                    type: string
                  waived:
                    description: Waived lists the vetoes that an approval set aside.
                    items:
                      description: BlockReason names a veto. The name is the same
                        in status, Events and metrics.
                      type: string
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - action
                - deadline
                - evidence
                - findingID
                - pod
                - podUID
                - since
                - startedAt
                - step
                - targetUID
                - type
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
