# A pre-upgrade hook keeps failing, and on OpenShift each rollback leaks Secrets. The fix will come
# with the operator's next version, and gets through at a trial. Needs fencing.enabled and
# helmReleases.enabled.
apiVersion: rollout-guardian.io/v1alpha1
kind: RolloutGuard
metadata:
  name: portal
spec:
  targetRef: {kind: Deployment, name: portal}
  releaseLoop: {action: Hold, pruneSecrets: true}
