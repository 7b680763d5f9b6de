defaults: {}
limits:
  excludeNamespaces:
  - kube-system
  - openshift-*
  maxMode: Enforce
  remediesPerMinute: 10
profiles: {}
