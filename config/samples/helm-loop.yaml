# helm-operator retries an upgrade that changes an immutable field. The guard is on a workload of
# the release, not on the operator. Needs fencing.enabled and helmReleases.enabled.
apiVersion: rollout-guardian.io/v1alpha1
kind: RolloutGuard
metadata:
  name: database
spec:
  targetRef: {kind: StatefulSet, name: database}
  releaseLoop: {action: Hold}
