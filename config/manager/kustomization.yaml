apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - manager.yaml
# Each configuration gets a ConfigMap of its own, so a bad one never reaches a replica that works.
configMapGenerator:
  # Not named like the Lease: kustomize would add the hash to the Role's resourceNames too.
  - name: rollout-guardian-config
    files: [config.yaml]
