apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - manager.yaml
configMapGenerator:
  # Not named like the Lease: kustomize would add the hash to the Role's resourceNames too.
  - name: rollout-guardian-config
    files: [config.yaml]
