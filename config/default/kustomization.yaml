# The same install as the chart's with its default values; a test compares the two.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rollout-guardian
labels:
  - pairs:
      app.kubernetes.io/name: rollout-guardian
      app.kubernetes.io/instance: rollout-guardian
    includeSelectors: true
resources:
  - namespace.yaml
  - ../crd
  - ../rbac
  - ../manager
