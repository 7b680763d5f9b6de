---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: rolloutfences.rollout-guardian.io
spec:
  group: rollout-guardian.io
  names:
    categories:
    - rollout-guardian
    kind: RolloutFence
    listKind: RolloutFenceList
    plural: rolloutfences
    singular: rolloutfence
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.pod.name
      name: Pod
      type: string
    - jsonPath: .spec.release
      name: Release
      type: string
    - jsonPath: .spec.reason
      name: Why
      type: string
    - jsonPath: .spec.guard
      name: Guard
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          RolloutFence makes the API server deny one pod's writes, or the upgrades of one Helm release.
          The guardian keeps one for each fence in a guard's status, and deletes all others.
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
            description: Spec says what is fenced, why, and for which guard.
            properties:
              guard:
                description: Guard is the RolloutGuard that asks for the fence.
                maxLength: 253
                type: string
              namespace:
                description: Namespace is that of the guard, and of the pod or release.
                maxLength: 63
                minLength: 1
                type: string
              pod:
                description: Pod is the pod whose writes are denied.
                properties:
                  name:
                    description: Name is for people to read.
                    maxLength: 253
                    type: string
                  uid:
                    description: UID is what the pod's service account token is matched
                      by.
                    maxLength: 128
                    type: string
                required:
                - name
                - uid
                type: object
              reason:
                description: Reason is the type of the guard's finding.
                maxLength: 64
                type: string
              release:
                description: Release is the Helm release whose upgrades are denied.
                maxLength: 53
                type: string
            required:
            - guard
            - namespace
            - reason
            type: object
            x-kubernetes-validations:
            - message: a fence is for either a pod or a release
              rule: has(self.pod) != has(self.release)
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
